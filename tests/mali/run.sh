#!/usr/bin/env bash
# Compiles the OpenCL kernels for GPUs that are not here, and prints the table of docs/performance.md. Mesa's
# arm64 Rusticl runs in qemu, over a shim that stands in for the kernel's driver and executes nothing.
#
#   tests/mali/run.sh [products|others|acl|v3d]...     by default all
#
# An element-wise interpreter, in `others` or `v3d`, can take well over ten minutes.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=deploy/common.sh
source deploy/common.sh
install_packages g++-aarch64-linux-gnu qemu-user mmdebstrap pocl-opencl-icd

# Debian 13's own Mesa has no shim for the G610.
root=$TENSORD_CACHE/mesa-arm64
if [[ ! -d $root ]]; then
  rm -rf "$root.new"
  mkdir -p "$TENSORD_CACHE"
  mmdebstrap --quiet --arch=arm64 --variant=extract --include=mesa-opencl-icd,mesa-drm-shim,libarm-compute-dev \
    --aptopt='APT::Default-Release "trixie-backports"' trixie "$root.new" \
    "deb http://deb.debian.org/debian trixie"{,-backports}" main"
  ln -s usr/lib "$root.new/lib"
  ln -s libOpenCL.so.1 "$root.new/usr/lib/aarch64-linux-gnu/libOpenCL.so" # ACL looks for this name.
  mv "$root.new" "$root"
fi

out=build/mali
mkdir -p $out/include
ln -sfn /usr/include/CL $out/include/CL
libraries=$root/usr/lib/aarch64-linux-gnu
aarch64-linux-gnu-gcc -rdynamic -I$out/include tests/mali/compile.c "$libraries/libOpenCL.so.1" -o $out/compile \
  -Wl,--allow-shlib-undefined
aarch64-linux-gnu-g++ -w -std=c++17 -DARM_COMPUTE_CL -idirafter "$root/usr/include/aarch64-linux-gnu" tests/mali/acl.cc \
  "$libraries/libarm_compute.so" -o $out/acl -Wl,--allow-shlib-undefined

# The kernel tests say which programs there are.
build release kernels_test opencl_layer
for mode in fp16 no_int64; do
  [[ ! $out/$mode -nt build/tests/kernels_test ]] || continue
  rm -rf "${out:?}/$mode" $out/new && mkdir $out/new
  OPENCL_LAYERS=$PWD/build/tests/libopencl_layer.so TENSORD_TEST_LAYER=$mode TENSORD_TEST_PROGRAMS=$out/new \
    env -u CI build/tests/kernels_test --gtest_brief=1 --gtest_filter='*opencl*:*OpenCl*:-*staged*:*CacheTest*'
  mv $out/new $out/$mode
done
python3 -B tests/mali/figures.py "$root" $out "$@"
