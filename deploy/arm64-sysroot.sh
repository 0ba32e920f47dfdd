#!/usr/bin/env bash
# Installs the arm64 cross compiler and qemu, and unpacks Debian's arm64 libraries into
# $TENSORD_SYSROOT. Installing them through multiarch instead would remove the host's compiler.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

install_packages "${BUILD_PACKAGES[@]}" g++-aarch64-linux-gnu qemu-user
unpack_arm64 "$(release_name)" "$TENSORD_SYSROOT" \
  libc6-dev "${LIBRARY_PACKAGES[@]}" libgtest-dev libgmock-dev
