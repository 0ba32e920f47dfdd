// CpuPlan is one operator call made ready for the CPU: a list of parallel loops, each over a Window
// whose tiles are independent. An operator's `plan_cpu` returns it when a graph is compiled, and
// the CPU backend keeps it. The daemon's worker threads run the tiles, except that a small job may
// run on the thread that submits it, and constant folding runs on the thread that compiles.
#ifndef TENSORD_KERNELS_BASE_CPU_PLAN_H_
#define TENSORD_KERNELS_BASE_CPU_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/window.h"

namespace tensord {

// About how many bytes one window should read: tens of microseconds, which is long enough to hide
// the cost of claiming it and short enough to share and to interrupt.
inline constexpr int64_t kWindowBytes = int64_t{256} << 10;

// The start of each tensor's memory, from which its TensorInfo counts.
struct CpuOperands {
  std::span<std::byte* const> inputs;  // Never written.
  std::span<std::byte* const> outputs;
  // CpuPlan::scratch_bytes of uninitialized memory, aligned to 64. Reads may pass its end by
  // kSlackBytes.
  std::byte* scratch = nullptr;
};

// The tiles of `window` may run in any order and on any threads. They depend on the shapes alone,
// which is why results do not depend on the thread count.
struct ParallelLoop {
  Window window;
  int64_t grain = 1;  // The most positions in a tile.
  std::function<void(const CpuOperands&, const Window&)> run;
};

// Immutable, and holds no address of a run's tensors, so one plan serves many runs at once.
struct CpuPlan {
  std::string kernel;               // For example "avx2/argmax_f32/across".
  std::vector<ParallelLoop> loops;  // Each starts when the one before has ended.
  int64_t scratch_bytes = 0;
  double multiply_adds = 0;  // Set if arithmetic, not memory traffic, dominates the cost.
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_CPU_PLAN_H_
