#ifndef TENSORD_KERNELS_REDUCE_GPU_PLAN_H_
#define TENSORD_KERNELS_REDUCE_GPU_PLAN_H_

#include <string_view>

#include "core/status.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/reduce/reduction.h"

namespace tensord {

// Plans the reduction with the fold that `source` defines when built with `options`: see
// reduction.cl.
StatusOr<GpuPlan> PlanGpuReduction(const Reduction& reduction, std::string_view source,
                                   const char* options, const GpuLimits& limits);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_GPU_PLAN_H_
