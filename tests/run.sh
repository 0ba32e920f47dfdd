#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
#
#   tests/run.sh [STAGE]...     by default: native onnx oclgrind arm64 package
#
#   native            every test, on this CPU and its OpenCL device
#   onnx              ONNX's backend tests; operators and whole networks against ONNX Runtime and LiteRT
#   oclgrind          the OpenCL kernels in a simulator that finds races and stray accesses
#   rusticl           the OpenCL kernels and networks on Mesa's Rusticl, of Debian 12 and of Debian 13
#   dma-buf           frames in real dma-bufs, under Debian 13's kernel in qemu
#   arm64             the kernels, a real daemon and networks, cross-built, in qemu as Cortex-A53 and A76
#   package           the .deb in a clean root and under systemd; the library in other projects
#   package-arm64     the arm64 .deb in a clean root, in qemu
#   board             the arm64 .deb on a whole board in qemu, with pages of 4 and 16 KB
#   systems           the quick start and the packages in bare Debian 12, Debian 13 and Ubuntu 24.04
#   wheel             pip installs from a git URL; the Python tests, with NumPy 2 and other libraries
#   manual            the manual's C++ and grpcurl examples; Arm Compute Library's against the real one
#   soak              a million checked requests, with clients and daemons killed
#   fuzz              libFuzzer on each target, for $FUZZ_SECONDS (600)
#   lint              clang-format, clang-tidy, shellcheck, ruff and mypy
#   matrix            every OpenCL kernel for every input type
#   asan ubsan        the tests under a sanitizer; asan includes ubsan
#   asan-server       the tests of the server and the client alone, with the kernels of the plain build
#   tsan              the scheduler, sessions and both ends of the ring under ThreadSanitizer
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

run_ctest() { ctest --output-on-failure --no-tests=error -j "$(build_jobs)" --test-dir "$@"; }

install_test_tools() {
  install_packages pocl-opencl-icd python3-numpy python3-pil python3-pytest python3-grpcio \
    python3-hypothesis python3-opencv python3-prometheus-client python3-zmq openssl haproxy
}

stage_native() {
  install_test_tools
  build release
  run_ctest build
}

install_model_tools() {
  install_packages python3-venv
  # The module is built for Debian's Python.
  /usr/bin/python3 -m venv build/onnx
  build/onnx/bin/pip install -q --no-compile -r tests/models/requirements.txt
}

# test_models PYTEST_ARGUMENT...
test_models() {
  build release tensord tensord_python
  install_model_tools
  PYTHONPATH=build/python build/onnx/bin/python -B -m pytest -q -p no:cacheprovider "$@"
}

stage_onnx() {
  install_packages pocl-opencl-icd libonnx-testdata
  unpack_published
  test_models tests/onnx tests/tflite tests/models --ignore tests/models/emulated_test.py
}

stage_oclgrind() {
  install_packages oclgrind
  build release kernels_test
  local logs=build/oclgrind
  rm -rf "$logs" && mkdir "$logs"
  # Oclgrind cannot run the alias hints that LLVM leaves when it inlines. The slowest suites are not
  # repeated through staging buffers, which launches the same kernels.
  seq 0 7 | TENSORD_TEST_PERCENT=5 GTEST_TOTAL_SHARDS=8 xargs -P "$(build_jobs)" -I{} \
    env GTEST_SHARD_INDEX={} oclgrind --data-races --uniform-writes --check-api --log "$logs/{}.log" \
    --build-options -fno-inline \
    build/tests/kernels_test --gtest_brief=1 --gtest_filter='*opencl*:-*LargeTest*:*ElementwiseTest*staged:*ReduceTest*staged:*MatMulTest*staged'
  ! grep -m 60 -h . "$logs"/*.log || die "Oclgrind found errors; see $logs"
}

stage_rusticl() {
  build release kernels_test tensord tensorctl
  local release daemon status=0
  for release in bookworm trixie; do
    as_root env -u CI tests/rusticl.sh $release build/tests/kernels_test --gtest_brief=1 --gtest_filter='*opencl*:*OpenCl*'
    # The networks too, through a daemon.
    as_root tests/rusticl.sh $release build/bin/tensord --socket /tmp/s --cache-dir /tmp --state-dir none &
    daemon=$!
    sleep 3
    as_root build/bin/tensorctl --target "unix:$TENSORD_CACHE/rusticl-$release/tmp/s" report \
      --seconds 900 -o build/rusticl-$release.md | tail -n 1 || status=$?
    as_root kill $daemon
    wait $daemon
    grep -q llvmpipe build/rusticl-$release.md || die "the daemon did not use Rusticl"
  done
  return $status
}

stage_dma-buf() {
  install_test_tools
  install_packages strace libgstreamer-plugins-base1.0-dev gstreamer1.0-{tools,plugins-base,plugins-good}
  build release tensord_python v4l2_example opencl_layer
  mkdir -p build/gstreamer
  # shellcheck disable=SC2046
  cc -Wall -Werror -shared -fPIC examples/gstreamer.c -o build/gstreamer/libgsttensord.so -Ibuild/include \
    -Lbuild/lib -Wl,-rpath,"$PWD/build/lib" -ltensord $(pkg-config --cflags --libs gstreamer-{video,allocators}-1.0)
  tests/dma_buf/boot.sh env PYTHONPATH=build/python /usr/bin/python3 -B -m pytest -q -p no:cacheprovider tests/dma_buf
}

stage_arm64() {
  if [[ $(uname -m) == aarch64 ]]; then
    echo "skipped: this machine is arm64, so the native stage covers it"
    return
  fi
  deploy/arm64-sysroot.sh
  build arm64 tensord kernels_test e2e_test
  local core
  for core in cortex-a53 cortex-a76; do
    say "arm64 as $core"
    QEMU_CPU=$core TENSORD_TEST_PERCENT=25 run_ctest build/arm64 -L emulated
  done
  TENSORD_EMULATED="qemu-aarch64 -L $TENSORD_SYSROOT build/arm64/bin/tensord" \
    test_models tests/models/emulated_test.py
}

test_packages() {
  install_packages git mmdebstrap systemd-container python3-venv python3-numpy python3-pytest python3-zmq
  as_root /usr/bin/python3 -B -m pytest -q -p no:cacheprovider tests/package "$@"
}

stage_package() {
  if ((EUID != 0)) && [[ -z ${CI:-} ]] && ! sudo -n true 2>/dev/null; then
    echo "skipped: making a Debian root and booting it need root"
    return
  fi
  deploy/package.sh
  build release soak_client opencl_layer
  test_packages -k "not arm64"
}

stage_package-arm64() {
  deploy/package.sh arm64
  enable_arm64
  test_packages -k arm64
}

stage_board() {
  deploy/package.sh arm64
  install_model_tools
  local files=build/board
  rm -rf $files && mkdir $files
  cp build/packages/*_arm64.deb $files
  PYTHONPATH=tests/models build/onnx/bin/python -B tests/board/reference.py $files
  as_root tests/board/boot.sh $files
}

stage_wheel() {
  install_packages git python3-venv
  build release tensord
  local root=$PWD work
  work=$(mktemp -d)
  /usr/bin/python3 -m venv "$work"
  (
    cd "$work"
    bin/pip install -q --upgrade pip
    # The daemon is linked from the libraries that are here. The module and its library are compiled.
    CMAKE_BUILD_PARALLEL_LEVEL=$(build_jobs) bin/pip wheel -q --no-deps "git+file://$root" \
      -C cmake.define.TENSORD_REUSE=. -C cmake.define.TENSORD_REUSE_FROM="$root/build"
    bin/pip install -q tensord-*.whl "numpy>=2" pytest hypothesis grpcio onnxruntime opencv-python-headless
    bin/python -B -m pytest -q -p no:cacheprovider -p grpc -p onnxruntime -p cv2 "$root/tests/python"
    bin/pip install -q --no-compile onnx
    bin/python -B -m pytest -q -p no:cacheprovider "$root/tests/onnx/provider_test.py"
  )
  rm -rf "$work"
}

stage_manual() {
  install_test_tools
  deploy/arm64-sysroot.sh
  unpack_acl
  # Debian has no grpcurl.
  local PATH=$PATH:$TENSORD_CACHE/grpcurl/bin
  if ! command -v grpcurl >/dev/null && command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$TENSORD_CACHE/grpcurl" -c conda-forge grpcurl
  fi
  build release tensord tensord_shared tensord_python
  ACL_SYSROOT=$ACL_SYSROOT PYTHONPATH=build/python \
    /usr/bin/python3 -B -m pytest -q -rs -p no:cacheprovider tests/manual
}

stage_soak() {
  build release tensord tensorctl soak_client
  python3 -B tests/soak/soak.py
}

stage_fuzz() {
  install_packages clang libclang-rt-dev
  build fuzz fuzzer
  cd build/fuzz
  # shellcheck disable=SC2016
  printf '%s\n' request operators session calls kserve ring npy onnx tflite cache | xargs -P "$(build_jobs)" -I{} sh -c '
    mkdir -p corpus/{}
    TENSORD_FUZZ_TARGET={} tests/fuzzer corpus/{} -max_total_time=$0 -max_len=512 -timeout=60 2>{}.log ||
      { tail -n 60 {}.log; exit 1; }
    echo "{}: $(tail -n 1 {}.log)"' "${FUZZ_SECONDS:-600}"
  cd ../..
}

stage_matrix() {
  install_test_tools
  build release kernels_test
  TENSORD_TEST_MATRIX=1 build/tests/kernels_test --gtest_brief=1 --gtest_filter='*opencl*'
}

sanitize() {
  install_test_tools
  build "$1"
  export ASAN_OPTIONS=use_sigaltstack=0 # The LLVM in PoCL sets a signal stack of its own.
  export LSAN_OPTIONS=suppressions=$PWD/tests/support/lsan.supp:print_suppressions=0
  TENSORD_TEST_PERCENT=50 run_ctest "build/$1"
}

stage_asan-server() {
  build release tensord
  build asan-server server_test client_test
  run_ctest build/asan-server -R '^(server|client)\.'
}

# A distribution's gRPC is not instrumented, and would drown the run in false reports.
stage_tsan() {
  build release tensord
  build tsan server_test
  build/tsan/tests/server_test --gtest_brief=1
}

# The C++ files to lint: all; or those that differ from $TENSORD_BASE, and one that includes each
# header that does.
files_to_tidy() {
  local header
  if [[ -z ${TENSORD_BASE:-} ]] || ! git diff --quiet "$TENSORD_BASE" -- .clang-tidy; then
    git ls-files --cached --others --exclude-standard -- '*.cc'
    return
  fi
  {
    changed_since "$TENSORD_BASE" '*.cc'
    changed_since "$TENSORD_BASE" '*.h' | while read -r header; do
      git grep -l --untracked -e "#include \"$header\"" -e "#include \"${header##*/}\"" -- '*.cc' | sed -n 1p
    done || true
  } | sort -u
}

stage_lint() {
  install_packages git clang-format clang-tidy-22 shellcheck python3-venv
  [[ -x build/lint/bin/mypy ]] ||
    { python3 -m venv build/lint && build/lint/bin/pip install -q ruff mypy numpy; }
  sources() { git ls-files --cached --others --exclude-standard -- "$@"; }
  sources '*.c' '*.cc' '*.h' '*.cl' | xargs clang-format --dry-run --Werror
  sources '*.sh' .ci/run | xargs shellcheck -x
  build/lint/bin/ruff check --quiet .
  build/lint/bin/ruff format --quiet --check .
  sources '*.py' '*.pyi' ':!:*_test.py' ':!:*/conftest.py' | xargs -r build/lint/bin/mypy --strict
  # With a folder of its own, it can run beside the other stages. Unlike older versions, this
  # clang-tidy skips system headers, which halves its time.
  TENSORD_PRECOMPILE=OFF build tidy tensord_generated
  files_to_tidy | xargs -r -P "$(build_jobs)" -n 1 clang-tidy-22 -p build/tidy --quiet \
    --extra-arg=-Wno-ignored-optimization-argument 2> >(grep -v ' generated\.$' >&2)
}

(($# > 0)) || set -- native onnx oclgrind arm64 package
for stage in "$@"; do
  say "$stage, at $SECONDS s"
  case $stage in
    native | onnx | oclgrind | rusticl | dma-buf | arm64 | package | package-arm64 | board | wheel | manual | soak | fuzz | matrix | asan-server | tsan | lint) "stage_$stage" ;;
    systems) as_root tests/package/systems.sh ;;
    asan | ubsan) sanitize "$stage" ;;
    *) sed -n '4,24s/^# \?//p' "$0" >&2 && exit 2 ;;
  esac
done
say "Passed in $SECONDS s: $*"
