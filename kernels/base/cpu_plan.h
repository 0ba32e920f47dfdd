// A call made ready for the CPU: passes of independent windows.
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
  std::byte* scratch =
      nullptr;  // CpuPlan::scratch_bytes of any content, with slack, aligned to 64.
};

// The tiles of `window` may run in any order and on any threads. They depend on the shapes alone,
// which is why results do not depend on the thread count.
struct ParallelLoop {
  Window window;
  int64_t grain = 1;  // The most positions in a tile.
  std::function<void(const CpuOperands&, const Window&)> run;
};

// Immutable, and free of addresses: one plan serves many runs at once.
struct CpuPlan {
  std::string kernel;               // For example "avx2/argmax_f32/across".
  std::vector<ParallelLoop> loops;  // Each starts when the one before has ended.
  int64_t scratch_bytes = 0;
  double multiply_adds = 0;  // Where they cost more than moving the operands does.
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_CPU_PLAN_H_
