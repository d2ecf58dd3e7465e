# shellcheck shell=bash
# Set-up for Debian 12 and Ubuntu 24.04, shared by the scripts in deploy/, tests/ and .ci/.
# Source it from the top of the repository.

readonly BUILD_PACKAGES=(
  cmake g++ ninja-build pkg-config
  libabsl-dev libfmt-dev libspdlog-dev libcli11-dev nlohmann-json3-dev libssl-dev libzip-dev
  libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  libcivetweb-dev libssl-dev prometheus-cpp-dev
  libgemmlowp-dev libhwy-dev
  libegl-dev libgles-dev ocl-icd-opencl-dev opencl-clhpp-headers
)

# Arm NN is an oracle for the tests. Its package has another name on each distribution.
armnn_backend=libarmnn-cpuref-backend22
if grep --quiet '^ID=ubuntu' /etc/os-release; then armnn_backend=armnn-latest-ref; fi

# With software drivers, so that the GPU back ends are tested on any machine.
readonly TEST_PACKAGES=(
  libgmock-dev libgtest-dev librapidcheck-dev openssl
  libegl-mesa0 libgl1-mesa-dri pocl-opencl-icd oclgrind
  libarmnn-dev "$armnn_backend" libb64-0d python3-venv
)

step() {
  printf '\n==> %s\n' "$*"
}

# install_packages PACKAGE...: installs those that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
      grep --line-regexp installed >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  step "Installing missing packages: ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install --no-install-recommends "${missing[@]}"
}

# install_python_packages REQUIREMENTS_FILE: installs them in build/venv.
install_python_packages() {
  step "Installing $1 in build/venv"
  [[ -x build/venv/bin/pip ]] || /usr/bin/python3 -m venv build/venv
  build/venv/bin/pip install --quiet --disable-pip-version-check --requirement "$1"
}

# Installs perf_analyzer in build/perf_analyzer. It comes with an old tritonclient, which has to stay
# out of build/venv.
install_perf_analyzer() {
  [[ ! -x build/perf_analyzer/bin/perf_analyzer ]] || return 0
  step "Installing perf_analyzer in build/perf_analyzer"
  build/venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --target build/perf_analyzer --requirement tests/interop/perf_analyzer.txt
}

# Installs grpcurl in build/grpcurl. Neither distribution packages it, so without micromamba it is
# built from source.
install_grpcurl() {
  [[ ! -x build/grpcurl/bin/grpcurl ]] || return 0
  step "Installing grpcurl in build/grpcurl"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/build/grpcurl" --channel conda-forge grpcurl=1.9.3
  else
    install_packages ca-certificates golang-go
    # A release that Debian 12's Go can build.
    GOBIN=$PWD/build/grpcurl/bin go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.8.7
  fi
}

# Installs the pinned gRPC in build-current/grpc, for the `current` preset.
install_current_grpc() {
  local prefix=$PWD/build-current/grpc pins=deploy/current-grpc.txt
  ! cmp --quiet "$pins" "$prefix/pins" || return 0
  if ! command -v micromamba >/dev/null; then
    echo "A current gRPC comes from conda-forge: install micromamba, and put it on the PATH." >&2
    return 1
  fi
  step "Installing gRPC in build-current/grpc"
  # Headers keep their packages' dates, so nothing that was built on other versions can be trusted.
  rm --recursive --force build-current
  # OpenSSL reads its settings and modules from under the prefix that is written into it. So that
  # must be a place where only root can write, on any machine that the packages reach.
  micromamba create --quiet --yes --prefix "$prefix" --relocate-prefix /usr/lib/opserve \
    --override-channels --channel conda-forge --file "$pins"
  cp "$pins" "$prefix/pins"
}

# Configures build/ for the programs alone.
configure_product() {
  install_packages "${BUILD_PACKAGES[@]}"
  step "Configuring"
  cmake --preset release --log-level=WARNING -DOPSERVE_BUILD_TESTS=OFF
}

# Configures build/ with the tests, and with warnings as errors.
configure_everything() {
  install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  step "Configuring"
  cmake --preset release --log-level=WARNING -DOPSERVE_BUILD_TESTS=ON -DOPSERVE_WERROR=ON
}

# build TARGET [PRESET]
build() {
  step "Building"
  cmake --build --preset "${2:-release}" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "$1"
}
