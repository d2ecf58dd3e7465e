# shellcheck shell=bash
# Set-up for Debian 12 and Ubuntu 24.04, shared by deploy/quickstart, tests/run and .ci/lint.
# Source it from the top of the repository.

readonly BUILD_PACKAGES=(
  cmake g++ ninja-build pkg-config
  libabsl-dev libfmt-dev libspdlog-dev libcli11-dev nlohmann-json3-dev
  libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  libcivetweb-dev prometheus-cpp-dev
  libgemmlowp-dev libhwy-dev
  libegl-dev libgles-dev ocl-icd-opencl-dev opencl-clhpp-headers
)

# Arm NN is an oracle for the tests. Its package has another name on each distribution.
armnn_backend=libarmnn-cpuref-backend22
if grep --quiet '^ID=ubuntu' /etc/os-release; then armnn_backend=armnn-latest-ref; fi

# With software drivers, so that the GPU back ends are tested on any machine.
readonly TEST_PACKAGES=(
  libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev
  libegl-mesa0 libgl1-mesa-dri pocl-opencl-icd oclgrind
  libarmnn-dev "$armnn_backend" python3-venv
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

# build TARGET
build() {
  step "Building"
  cmake --build --preset release --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$1"
}
