#!/usr/bin/env bash
# Installs the arm64 cross compiler and qemu, and unpacks Debian's arm64 libraries into
# $TENSORD_SYSROOT. Installing them through multiarch instead would remove the host's compiler.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

sysroot=${TENSORD_SYSROOT:-$HOME/.cache/tensord/sysroot-arm64}
install_packages "${BUILD_PACKAGES[@]}" g++-aarch64-linux-gnu qemu-user mmdebstrap

packages="libc6-dev ${LIBRARY_PACKAGES[*]} libgtest-dev libgmock-dev"
[[ $(cat "$sysroot/.packages" 2>/dev/null) != "$packages" ]] || exit 0
[[ ! -e $sysroot || -e $sysroot/.packages ]] || die "$sysroot exists, and this script did not make it"

say "Unpacking arm64 libraries into $sysroot"
rm -rf "$sysroot" "$sysroot.new"
mkdir -p "$(dirname "$sysroot")"
# shellcheck source=/dev/null
release=$(source /etc/os-release && echo "$VERSION_CODENAME")
mmdebstrap --quiet --variant=extract --arch=arm64 --include="$packages" "$release" "$sysroot.new"
# An absolute link would lead to the host's files.
find "$sysroot.new" -type l -lname '/*' -not -path '*/dev/*' | while read -r link; do
  ln -sfrn "$sysroot.new$(readlink "$link")" "$link"
done
echo "$packages" >"$sysroot.new/.packages"
mv "$sysroot.new" "$sysroot"
