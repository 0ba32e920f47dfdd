#!/usr/bin/env bash
# Runs a program of this build in a root of another Debian release, with Mesa's Rusticl on llvmpipe as
# its only OpenCL driver. It needs root. The root is made once, and kept in the cache.
#
#   tests/rusticl.sh bookworm|trixie PROGRAM [ARGUMENT]...
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

root=$TENSORD_CACHE/rusticl-$1
if [[ ! -d $root ]]; then
  rm -rf "$root.new"
  mkdir -p "$TENSORD_CACHE"
  make_root "$1" "$(dpkg --print-architecture)" "$root.new" --variant=essential --include=mesa-opencl-icd
  rm -f "$root.new/etc/OpenCL/vendors/mesa.icd"
  mv "$root.new" "$root"
fi
mkdir -p "$root/carried" "$root/program"
program=$(realpath "$2")
# The libraries that the root lacks come along.
ldd "$program" | awk '$3 ~ /^\// { print $3 }' | while read -r library; do
  [[ -e $root$library ]] || cp -uL "$library" "$root/carried"
done
# shellcheck disable=SC2016
exec unshare --mount sh -ec '
  mount --bind "$1" "$0/program" && mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev"
  shift
  RUSTICL_ENABLE=llvmpipe RUSTICL_FEATURES=fp16 LD_LIBRARY_PATH=/carried exec chroot "$0" "$@"' \
  "$root" "${program%/*}" "/program/${program##*/}" "${@:3}"
