#!/usr/bin/env bash
# Installs what is missing, builds tensord, and runs operators on a photograph in a private daemon.
#
#   deploy/quickstart.sh [PHOTO]        a PNG or JPEG; by default, one from a Debian package
#   deploy/quickstart.sh --build-only
set -euo pipefail

build_only=false
photo=
case ${1:-} in
  "") ;;
  --build-only) build_only=true ;;
  -h | --help) sed -n '2,5s/^# \?//p' "$0" && exit ;;
  -*) echo "$0: unknown option $1" >&2 && exit 2 ;;
  *) photo=$(realpath -e -- "$1") ;;
esac
cd "$(dirname "$0")/.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

packages=("${BUILD_PACKAGES[@]}" "${LIBRARY_PACKAGES[@]}")
# With no OpenCL driver at all, PoCL provides one that runs on the CPU.
compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null || packages+=(pocl-opencl-icd)
install_packages "${packages[@]}"

say "Building"
[[ -f build/CMakeCache.txt ]] || cmake -S . -B build -G Ninja --log-level=WARNING
cmake --build build -j "$(build_jobs)" --target tensord tensorctl
if $build_only; then exit; fi

work=$(mktemp -d /tmp/tensord-XXXXXX)
daemon=
trap '[[ -z $daemon ]] || { kill "$daemon"; wait "$daemon"; } || true; rm -rf "$work"' EXIT

if [[ -z $photo ]]; then
  # The U.S. Navy's portrait of Grace Hopper. The package is unpacked, not installed.
  photo=$PWD/build/grace_hopper.jpg
  if [[ ! -f $photo ]]; then
    download() { (cd "$work" && apt-get download -qq python-matplotlib-data 2>/dev/null); }
    download || { as_root apt-get update -qq && download; } ||
      die "cannot download python-matplotlib-data; name a photograph of your own"
    dpkg-deb -x "$work"/*.deb "$work/package"
    cp "$(find "$work/package" -name grace_hopper.jpg)" "$photo"
  fi
fi

say "Starting a private daemon"
PATH=$PWD/build/bin:$PATH
export TENSORD_TARGET=unix:$work/tensord.sock
tensord --socket "$work/tensord.sock" --cache-dir build/cache &
daemon=$!
until info=$(tensorctl info 2>/dev/null); do
  kill -0 "$daemon" 2>/dev/null || die "the daemon did not start"
  sleep 0.1
done
sed '/^limits/,$d' <<<"$info"
devices=(cpu gpu)
if grep -q '^opencl: none' <<<"$info"; then
  devices=(cpu)
  echo "There is no OpenCL device, so only the CPU is shown."
fi

# show TITLE OUTPUT OP INPUT [FLAG]...
show() {
  local title=$1 output=$2 device
  shift 2
  printf '\n%s\n' "$title"
  for device in "${devices[@]}"; do
    result=$(tensorctl run "$@" --device "$device" -o "$work/$output.npy")
    timing=$(tensorctl bench "$@" --device "$device" --seconds 0.2)
    printf '  %s\n      round trip: %s\n' "${result% in *}" "${timing%%;*}"
  done
}

say "Running operators on $photo"
show "Mean of each channel" mean mean "$photo" --axis 0,1 --dtype f32
show "The same, rounded down" floor floor "$work/mean.npy"
show "Brightest value of each channel" max max "$photo" --axis 0,1
show "Greatest along the last axis: the strongest channel of each pixel" argmax argmax "$photo" --axis -1
if refusal=$(tensorctl run reorg "$photo" --stride 2 -o "$work/reorg.npy" 2>&1); then
  show "Blocks of 2x2 pixels moved into depth" reorg reorg "$photo" --stride 2
else
  printf '\nThis image cannot be cut into 2x2 blocks:\n  %s\n' "$refusal"
fi

say "Done. The programs are in build/bin; README.md says what to try next."
