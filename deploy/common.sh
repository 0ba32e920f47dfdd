# shellcheck shell=bash
# Shared by the scripts that install, build and test. Source it from the repository's root.

# Of libonnx-dev and libflatbuffers-dev only text is used, so a cross build takes the host's.
BUILD_PACKAGES=(g++ cmake ninja-build ccache pkg-config protobuf-compiler protobuf-compiler-grpc
  libonnx-dev flatbuffers-compiler libflatbuffers-dev)
LIBRARY_PACKAGES=(libgrpc++-dev libprotobuf-dev libabsl-dev libhwy-dev libcli11-dev libssl-dev
  libpng-dev libjpeg-dev libexif-dev nlohmann-json3-dev ocl-icd-opencl-dev opencl-c-headers
  libsystemd-dev prometheus-cpp-dev libcivetweb-dev libmicrohttpd-dev libzmq3-dev cppzmq-dev)
# Sysroots and other things that are slow to make, and that checkouts share.
TENSORD_CACHE=$HOME/.cache/tensord
TENSORD_SYSROOT=${TENSORD_SYSROOT:-$TENSORD_CACHE/sysroot-arm64}

# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=$PWD

say() { printf '\n== %s\n' "$*"; }

die() {
  echo "$0: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "this needs root, and there is no sudo: $*"
  fi
}

# For example "bookworm".
release_name() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

triplet_of() {
  case $1 in
    amd64) echo x86_64-linux-gnu ;;
    arm64) echo aarch64-linux-gnu ;;
    *) die "the architecture is $1; it must be amd64 or arm64" ;;
  esac
}

# Installs those of the given Debian packages that are missing.
install_packages() {
  local package missing=()
  command -v dpkg-query >/dev/null || {
    echo "Not a Debian system. Make sure that the equivalents of these are installed: $*" >&2
    return
  }
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing ${missing[*]}"
  # Scripts that run at once take turns. A broken third-party source must not stop the others.
  as_root flock /var/lib/apt apt-get update -qq || true
  as_root flock /var/lib/apt env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# changed_since COMMIT PATHSPEC... lists the files that are new or have changed, committed or not.
changed_since() {
  git diff --name-only --diff-filter=d "$1" -- "${@:2}"
  git ls-files --others --exclude-standard -- "${@:2}"
}

# A job for each core, but no more than one for each gigabyte: a board has little memory.
build_jobs() {
  local gigabytes
  gigabytes=$(awk '/^MemTotal/ { print int($2 / 900000) }' /proc/meminfo)
  echo $((gigabytes < 1 ? 1 : gigabytes < $(nproc) ? gigabytes : $(nproc)))
}

# build PRESET [TARGET]..., configured with the array CMAKE_FLAGS.
CMAKE_FLAGS=()
build() {
  local preset=$1 folder=build/$1
  shift
  [[ $preset != release ]] || folder=build
  install_packages "${BUILD_PACKAGES[@]}" "${LIBRARY_PACKAGES[@]}" libgtest-dev libgmock-dev \
    python3-dev pybind11-dev
  cmake --preset "$preset" --log-level=WARNING --no-warn-unused-cli \
    -DTENSORD_PRECOMPILE="${TENSORD_PRECOMPILE:-ON}" "${CMAKE_FLAGS[@]}" >/dev/null
  cmake --build "$folder" -j "$(build_jobs)" --target "${@:-all}" | sed -u '/^\[[0-9]*\/[0-9]*\] /d'
}

# Puts the packages that hold published models in build/published.
unpack_published() {
  local list=tests/models/published.txt folder=build/published
  ! cmp -s "$list" "$folder/list" || return 0
  install_packages python3-pip
  rm -rf "$folder"
  # The last mediapipe that holds its models has no wheel for a later Python. Only its files are read.
  /usr/bin/python3 -m pip install -q --no-deps --no-compile --python-version 3.11 --only-binary :all: \
    --target "$folder" -r "$list"
  cp "$list" "$folder/list"
}

# make_root RELEASE ARCHITECTURE FOLDER [MMDEBSTRAP_FLAG]...
make_root() {
  local release=$1 architecture=$2 folder=$3 sources=()
  shift 3
  install_packages mmdebstrap
  # Ubuntu keeps gRPC and most of the rest in universe, and arm64 on another server.
  if [[ $release == noble ]]; then
    local mirror=http://ports.ubuntu.com/ubuntu-ports keyring=/usr/share/keyrings/ubuntu-archive-keyring.gpg
    [[ $architecture != amd64 ]] || mirror=http://archive.ubuntu.com/ubuntu
    # Debian 12 has no package of Ubuntu's keys, but Debian 13 does.
    if [[ ! -f $keyring ]]; then
      keyring=$TENSORD_CACHE/ubuntu-keys$keyring
      [[ -f $keyring ]] ||
        mmdebstrap --quiet --variant=extract --include=ubuntu-archive-keyring trixie "$TENSORD_CACHE/ubuntu-keys"
    fi
    sources=("deb $mirror $release"{,-updates}" main universe")
    # apt's own user may not be able to read the keys there.
    set -- --keyring="$keyring" --aptopt='APT::Sandbox::User "root"' "$@"
  fi
  mmdebstrap --quiet --arch="$architecture" "$@" "$release" "$folder" "${sources[@]}"
}

# Lets this machine run arm64 programs as its own, so that packages can be installed in an arm64 root.
enable_arm64() {
  [[ $(uname -m) != aarch64 ]] || return 0
  install_packages qemu-user-static binfmt-support arch-test
  arch-test arm64 >/dev/null || as_root update-binfmts --enable qemu-aarch64
}

# unpack_arm64 RELEASE FOLDER PACKAGE... makes a sysroot, unless it is there already.
unpack_arm64() {
  local release=$1 sysroot=$2 link
  shift 2
  [[ $(cat "$sysroot/.packages" 2>/dev/null) != "$*" ]] || return 0
  [[ ! -e $sysroot || -e $sysroot/.packages ]] || die "$sysroot exists, and this script did not make it"
  say "Unpacking arm64 libraries into $sysroot"
  rm -rf "$sysroot" "$sysroot.new"
  mkdir -p "$(dirname "$sysroot")"
  make_root "$release" arm64 "$sysroot.new" --variant=extract --include="$*"
  # An absolute link would lead to the host's files.
  find "$sysroot.new" -type l -lname '/*' -not -path '*/dev/*' | while read -r link; do
    ln -sfrn "$sysroot.new$(readlink "$link")" "$link"
  done
  echo "$*" >"$sysroot.new/.packages"
  mv "$sysroot.new" "$sysroot"
}

# Arm Compute Library 24.11, a peer for tests and benchmarks.
ACL_SYSROOT=$TENSORD_CACHE/sysroot-acl
unpack_acl() { unpack_arm64 trixie "$ACL_SYSROOT" libc6-dev libstdc++6 libarm-compute-dev; }
