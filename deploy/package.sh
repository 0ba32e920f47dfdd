#!/usr/bin/env bash
# Builds the Debian packages, for this machine's release, in build/packages.
#
#   deploy/package.sh [amd64|arm64]     by default this machine's; arm64 may be cross-built
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

host=$(dpkg --print-architecture)
architecture=${1:-$host}
triplet=$(triplet_of "$architecture")
preset=release folder=build
if [[ $architecture != "$host" ]]; then
  [[ $architecture == arm64 ]] || die "only arm64 can be cross-built"
  deploy/arm64-sysroot.sh
  preset=arm64 folder=build/arm64
fi
install_packages "${BUILD_PACKAGES[@]}" "${LIBRARY_PACKAGES[@]}"
pic=$(deploy/pic-libraries.sh "$architecture")
CMAKE_FLAGS=(-DTENSORD_BUILD_PROVIDER=ON -DTENSORD_PIC_LIBRARIES="$pic" -DCMAKE_INSTALL_LIBDIR:PATH="lib/$triplet")
build $preset tensord tensorctl tensord-frigate tensord_shared tensord_onnxruntime
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' $folder/CMakeCache.txt)
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p build/packages

# The packages of the libraries that FILE... link, at the versions that they were built with.
# dpkg-shlibdeps cannot read a sysroot, but a release has the same packages on each architecture.
depends_of() {
  local library owner
  readelf -d "$@" | sed -n 's/.*NEEDED.*\[\(lib.*\)\]/\1/p' | sed '/^libtensord/d' | sort -u |
    while read -r library; do
    owner=$(dpkg-query -S "*/$(triplet_of "$host")/$library" | sed -n '1s/[:,].*//p')
    [[ -n $owner ]] || die "no package has $library"
    if [[ $library == libOpenCL.* ]]; then
      echo "ocl-icd-libopencl1 | libopencl-1.2-1"
    else
      dpkg-query -W -f="$owner (>= \${Version})\n" "$owner:$host" | sed 's/-[^-]*)$/)/' 
    fi
  done | sort -u | paste -sd , | sed 's/,/, /g'
}

stage() {
  root=$work/$1
  DESTDIR=$root cmake --install $folder --prefix /usr --component "$2" --strip >/dev/null
  mkdir "$root/DEBIAN"
}

# notices PACKAGE BUILD_PACKAGE... writes the licences of tensord and of the code that is compiled in.
notices() {
  local file=$root/usr/share/doc/$1/copyright package
  shift
  install -Dm644 LICENSE "$file"
  for package in "$@"; do
    printf '\n\n==== This package holds code of %s, whose terms follow. ====\n\n' "$package"
    cat "/usr/share/doc/$package/copyright"
  done >>"$file"
}

# pack PACKAGE SECTION DEPENDS SUMMARY [FIELD]...
pack() {
  printf '%s\n' "Package: $1" "Version: $version" "Architecture: $architecture" "Section: $2" \
    "Priority: optional" "Maintainer: ${DEBFULLNAME:-tensord} <${DEBEMAIL:-root@localhost}>" \
    "Installed-Size: $(du -sk "$root" | cut -f 1)" "Depends: $3" "${@:5}" "Description: $4" \
    " tensord runs tensor operators for the processes of a board, on one shared CPU" \
    " pool and OpenCL context." >"$root/DEBIAN/control"
  (cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Zxz -z3 --build "$root" "build/packages/$1_${version}_$architecture.deb"
}

stage tensord daemon
install -Dm644 deploy/tensord.conf "$root/etc/tensord/tensord.conf"
echo /etc/tensord/tensord.conf >"$root/DEBIAN/conffiles"
for script in postinst prerm postrm; do install "deploy/debian/$script.sh" "$root/DEBIAN/$script"; done
notices tensord libcli11-dev libhwy-dev nlohmann-json3-dev cppzmq-dev libonnx-dev libflatbuffers-dev
gzip -9n "$root"/usr/share/man/*/*
depends=$(depends_of "$root"/usr/bin/{tensord,tensorctl,tensord-frigate})
pack tensord science \
  "$depends, openssl, init-system-helpers, systemd | systemd-standalone-sysusers | systemd-sysusers" \
  "compute daemon for ARM boards" "Suggests: mesa-opencl-icd | opencl-icd, bash-completion"

stage libtensord0 library
notices libtensord0 libgrpc-dev libprotobuf-dev libabsl-dev libre2-dev libonnx-dev libflatbuffers-dev
echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
echo "libtensord 0 libtensord0 (>= $version)" >"$root/DEBIAN/shlibs"
depends=$(depends_of "$root/usr/lib/$triplet/libtensord.so.0")
pack libtensord0 libs "$depends" "client library of tensord" "Multi-Arch: same"

stage libtensord-dev development
notices libtensord-dev
pack libtensord-dev libdevel "libtensord0 (= $version)" "headers of tensord's client library"

stage tensord-onnxruntime provider
notices tensord-onnxruntime libonnx-dev
depends=$(depends_of "$root/usr/lib/$triplet/libtensord_onnxruntime.so")
pack tensord-onnxruntime libs "$depends, libtensord0 (>= $version)" \
  "tensord's execution provider for ONNX Runtime" "Multi-Arch: same"
