#!/usr/bin/env bash
# In a bare root of each system that boards run: the quick start, the packages, and a model served by
# the installed daemon. It tests the last commit, and needs root.
#
#   tests/package/systems.sh [RELEASE]...     by default: bookworm trixie noble
#
# A root is kept in ~/.cache/tensord/root-RELEASE if it fails.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=deploy/common.sh
source deploy/common.sh
((EUID == 0)) || die "this needs root"
install_packages git python3-numpy

# Mounts and processes end with the script, which comes from standard input.
inside() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child sh -ec '
    mount --rbind /dev "$0/dev"
    mount -t proc proc "$0/proc"
    mount --rbind /sys "$0/sys"
    exec env -i HOME=/root PATH=/usr/sbin:/usr/bin chroot "$0" bash -euc "$1"' "$root" "$(cat)" </dev/null
}

(($# > 0)) || set -- bookworm trixie noble
for release in "$@"; do
  say "$release"
  root=$TENSORD_CACHE/root-$release
  rm -rf --one-file-system "$root"
  mkdir -p "$TENSORD_CACHE"
  make_root "$release" "$(dpkg --print-architecture)" "$root" --variant=apt
  git archive --prefix=tensord/ HEAD | tar -xC "$root"
  PYTHONPATH=tests/support /usr/bin/python3 -B -c '
import sys, small_models
sys.stdout.buffer.write(small_models.colour_classifier())' >"$root/colours.onnx"

  inside <<'SCRIPT'
cd /tensord
deploy/quickstart.sh
echo "The quick start took $SECONDS s."
deploy/package.sh
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends ./build/packages/*.deb >/dev/null
export TENSORD_TARGET=unix:/tmp/tensord.sock
/usr/bin/tensord --socket /tmp/tensord.sock &
timeout 60 sh -c 'until tensorctl info >/dev/null 2>&1; do sleep 0.2; done'
tensorctl load colours /colours.onnx
# The portrait is bluish, and class 2 scores the mean of blue.
tensorctl run colours build/grace_hopper.jpg --top 1 | grep -E '% +2'
g++ -std=c++20 examples/argmax.cc $(pkg-config --cflags --libs tensord) -o /tmp/argmax
/tmp/argmax | grep 'class 7'
SCRIPT
  rm -rf --one-file-system "$root"
done
say "Passed in $SECONDS s: $*"
