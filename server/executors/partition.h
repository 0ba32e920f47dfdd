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

// Nodes of a program that run on one device without a break: the unit that is placed and batched.
struct Partition {
  Partition(Subgraph subgraph, IsaSet isa, const Weights& weights = {});

  const LoweredGraph graph;
  const std::vector<TensorSource> tensors;  // For its inputs, then its outputs.
  const CpuExecutable cpu;
  const std::string cpu_kernel;
  // Whose quota its weights on an OpenCL device come from.
  const Weights payer;
  // Why it cannot run on an OpenCL device, if so.
  const Status gpu_support;
  // If not 0, takes the place of the tuned work-group size.
  int64_t gpu_group_size = 0;

  std::vector<int64_t> stage_windows;
  // That the nodes read and write, and as many more as could be moved during their arithmetic.
  int64_t bytes = 0;
  // Names for the cost model, stable across restarts: for this work, and for any shape of it.
  uint64_t key = 0;
  uint64_t family = 0;

  // Hints for placement: whether its OpenCL programs have been built, and, after a build has
  // failed, when to try again.
  mutable std::atomic<bool> gpu_built = false;
  mutable std::atomic<std::chrono::steady_clock::time_point> gpu_retry_at = {};
};

// Kernel names separated by spaces, cut short for a long program.
std::string JoinKernels(std::span<const std::string> kernels);

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_PARTITION_H_
