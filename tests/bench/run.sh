#!/usr/bin/env bash
# Installs the peers, builds, and prints the tables of docs/performance.md for this machine.
#
#   tests/bench/run.sh [kernels|sharing|pressure|python_client|vision|published|calls|neon [MEASURE]...]
#
# By default it runs them all.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

install_packages python3-venv
if ! build/peers/bin/python -c "import ai_edge_litert, cv2, huggingface_hub, matplotlib, onnx, onnxruntime, tritonclient, zmq" 2>/dev/null; then
  /usr/bin/python3 -m venv --system-site-packages build/peers # Lets it see a PyTorch that is installed.
  build/peers/bin/pip install -q --upgrade numpy onnx onnxruntime matplotlib opencv-python-headless \
    ai-edge-litert huggingface_hub pyzmq "tritonclient[grpc,http]"
fi

measure() {
  local suite=$1
  shift
  say "$suite"
  case $suite in
    kernels | sharing) build release tensord tensorctl kernel_bench load_client ;;
    pressure | python_client | vision) build release tensorctl tensord_python ;;
    published)
      unpack_published
      build release tensorctl tensord_python
      ;;
    calls)
      unpack_published
      build release tensorctl tensord-frigate tensord_python kernel_bench
      ;;
    neon)
      unpack_acl
      deploy/arm64-sysroot.sh
      install_packages llvm-19
      build arm64 neon_bench
      ;;
    *) die "there is no suite $suite; there are kernels, sharing, pressure, python_client, vision, published, calls and neon" ;;
  esac
  PYTHONPATH=build/python build/peers/bin/python -B "tests/bench/$suite.py" "$@"
}

if (($# > 0)); then
  measure "$@"
else
  measure kernels
  measure sharing
  measure pressure
  measure python_client
  measure vision
  measure published
  measure calls
  [[ $(uname -m) == aarch64 ]] || measure neon
fi
