// Pooling describes a validated max_pool or average_pool. pool.cc builds it and calls the CPU or
// the OpenCL planner declared here, on the thread that plans the program; CPU plans keep a copy for
// the workers to read. Here a "window" is the inputs of one output, and a "tap" is one of them.
#ifndef TENSORD_KERNELS_POOL_POOLING_H_
#define TENSORD_KERNELS_POOL_POOLING_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/arithmetic.h"
#include "core/tensor_info.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/base/isa.h"

namespace tensord {

// One spatial axis. As Axis in pooling.cl.
struct PoolAxis {
  // The input indices first, first + dilation and so on.
  struct Taps {
    int64_t first;
    int64_t count;
  };

  // From a window's first tap to its last.
  int64_t span() const { return (kernel - 1) * dilation + 1; }
  // The taps of output `index` that lie within [low, high).
  Taps TapsWithin(int64_t index, int64_t low, int64_t high) const {
    const int64_t start = index * stride - before;
    const int64_t skipped = start < low ? CeilDiv(low - start, dilation) : 0;
    const int64_t end =
        start + span() > high ? CeilDiv(std::max<int64_t>(high - start, 0), dilation) : kernel;
    return {start + skipped * dilation, std::max<int64_t>(end - skipped, 0)};
  }
  Taps TapsOf(int64_t index) const { return TapsWithin(index, 0, in); }

  int64_t in = 1;  // Extents.
  int64_t out = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // Pads.
  int64_t after = 0;
  int64_t from_stride = 0;  // In bytes.
  int64_t to_stride = 0;
};

struct Pooling {
  enum class Kind : uint8_t { kMax, kAverage, kAverageWithPads };  // As in pooling.cl.

  // This axis's factor of what an average is divided by.
  int64_t Divisor(const PoolAxis& axis, int64_t index) const {
    if (kind != Kind::kAverageWithPads) return axis.TapsOf(index).count;
    return axis.TapsWithin(index, -axis.before, axis.in + axis.after).count;
  }
  const char* name() const { return kind == Kind::kMax ? "max_pool" : "average_pool"; }

  Kind kind;
  // Depth, height and width. With fewer spatial axes, the first ones keep their defaults, which
  // change nothing.
  std::array<PoolAxis, 3> axes = {};
};

// `pooling` has the strides of these tensors.
CpuPlan PlanCpuPooling(const Pooling& pooling, const TensorInfo& input, const TensorInfo& output,
                       IsaSet isa);
GpuPlan PlanGpuPooling(const Pooling& pooling, const TensorInfo& input, const TensorInfo& output,
                       const GpuLimits& limits);

}  // namespace tensord

#endif  // TENSORD_KERNELS_POOL_POOLING_H_
