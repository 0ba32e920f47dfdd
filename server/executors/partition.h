// A partition is a stretch of a program's nodes that runs on one device without a break. It is the
// unit that the scheduler assigns to a device and batches. Plan::Make builds it from a Subgraph,
// together with its CPU executable; a GpuWorker builds the OpenCL one on demand. Any threads may
// share it: only the two atomic hints change once it is in a plan.
#ifndef TENSORD_SERVER_EXECUTORS_PARTITION_H_
#define TENSORD_SERVER_EXECUTORS_PARTITION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/executable.h"
#include "compiler/passes/partitioning.h"
#include "core/status.h"
#include "kernels/base/isa.h"

namespace tensord {

struct Partition {
  Partition(Subgraph subgraph, IsaSet isa, const Weights& weights = {});

  // If it cannot run on an OpenCL device, this keeps only its constants and its nodes' operators
  // and names.
  LoweredGraph graph;
  const std::vector<TensorSource> tensors;  // For its inputs, then its outputs.
  const CpuExecutable cpu;
  const std::string cpu_kernel;
  // The store and the quota for its weights on an OpenCL device.
  const Weights payer;
  // Why it cannot run on an OpenCL device, if so.
  const Status gpu_support;
  // If not 0, takes the place of the tuned work-group size.
  int64_t gpu_group_size = 0;

  // For each stage of `cpu`, the number of windows: pieces that threads can run in parallel.
  std::vector<int64_t> stage_windows;
  // The size of the work, for the cost model: the bytes that the nodes read and write, plus as many
  // as could be moved in the time of their arithmetic.
  int64_t bytes = 0;
  // Keys for the cost model, stable across restarts. `key` covers the kernels, attributes and
  // shapes; `family` leaves the shapes out.
  uint64_t key = 0;
  uint64_t family = 0;

  // Hints for choosing a device: whether its OpenCL programs have been built, and, after a build
  // has failed, when to try again.
  mutable std::atomic<bool> gpu_built = false;
  mutable std::atomic<std::chrono::steady_clock::time_point> gpu_retry_at = {};
};

// Kernel names separated by spaces, cut short for a long program.
std::string JoinKernels(std::span<const std::string> kernels);

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_PARTITION_H_
