# shellcheck shell=bash
# Shared by the packaging checks. Source it from the top of the repository.
source deploy/setup.sh

# What is kept between runs: a bare Debian 12, and the images' layers.
readonly PACKAGING_CACHE=${PACKAGING_CACHE:-$PWD/build/packaging}
readonly BARE_ROOT=$PACKAGING_CACHE/bare-debian

scratch=$(mktemp --directory)
readonly scratch
mkdir --mode=755 "$scratch/shared"
trap 'rm --recursive --force --one-file-system "$scratch"' EXIT

fail() {
  echo "Failed: $*" >&2
  exit 1
}

make_bare_root() {
  ((EUID == 0)) || fail "this check changes root, so it needs sudo"
  [[ ! -d $BARE_ROOT ]] || return 0
  install_packages debootstrap
  step "Making a bare Debian in $BARE_ROOT"
  mkdir --parents "$BARE_ROOT.partial"
  debootstrap --variant=minbase bookworm "$BARE_ROOT.partial" >/dev/null
  # As Debian's slim images do.
  find "$BARE_ROOT.partial"/{usr/share/{doc,info,locale,man},var/cache/apt,var/lib/apt/lists} \
    -type f ! -name copyright -delete
  mv "$BARE_ROOT.partial" "$BARE_ROOT"
}

# in_root ROOT rw|ro USER [NAME=VALUE...] COMMAND...
# Runs COMMAND in ROOT, with an empty /tmp and no GPU. Nothing that it starts outlives it.
# The folder $scratch/shared is at /mnt, and these checks are at /opt.
in_root() {
  # shellcheck disable=SC2016
  unshare --mount --pid --kill-child bash -euc '
    root=$1 mode=$2 user=$3 shared=$4
    shift 4
    mount --bind -o "$mode" "$root" "$root"
    mount --bind -o ro "$shared" "$root/mnt"
    mount --bind -o ro tests/packaging "$root/opt"
    mount --types proc proc "$root/proc"
    mount --types tmpfs tmpfs "$root/tmp"
    exec chroot --userspec="$user" "$root" env --ignore-environment \
      PATH=/usr/local/bin:/usr/sbin:/usr/bin timeout 120 "$@"
  ' bash "$1" "$2" "$3" "$scratch/shared" env "${@:4}"
}
