// The CPU and OpenCL planners of pad and tile: they copy a box of one tensor into a larger one, and
// fill the rest with a constant or with repeated elements. pad.cc calls them. They are pure, so any
// thread may do so.
#ifndef TENSORD_KERNELS_SHAPE_PADDED_COPY_H_
#define TENSORD_KERNELS_SHAPE_PADDED_COPY_H_

#include <cstdint>
#include <vector>

#include "core/tensor_info.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/gpu_plan.h"

namespace tensord {

struct PaddedCopy {
  enum class Mode : uint8_t { kConstant, kEdge, kReflect, kWrap };  // As in padded_copy.cl.
  // Input indices [first, first + count) go to the output from index `before` on. Unless the mode
  // is constant or the output is empty, count is at least 1.
  struct Axis {
    int64_t first;
    int64_t count;
    int64_t before;
    int64_t extent;  // The output's.
  };

  Mode mode;
  uint64_t fill = 0;  // Its low bytes are the constant.
  std::vector<Axis> axes = {};
};

// Needs kSimdIsa.
CpuPlan PlanCpuPaddedCopy(const PaddedCopy& copy, const TensorInfo& input,
                          const TensorInfo& output);
GpuPlan PlanGpuPaddedCopy(const PaddedCopy& copy, const TensorInfo& input, const TensorInfo& output,
                          const GpuLimits& limits);

}  // namespace tensord

#endif  // TENSORD_KERNELS_SHAPE_PADDED_COPY_H_
