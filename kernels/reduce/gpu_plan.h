// The OpenCL planner of every reduction: it picks a kernel of reduction.cl for the layout, and
// divides the terms among work-items. reduce.cc and arg.cc call it on the thread that plans the
// program.
#ifndef TENSORD_KERNELS_REDUCE_GPU_PLAN_H_
#define TENSORD_KERNELS_REDUCE_GPU_PLAN_H_

#include <string_view>

#include "core/status.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/reduce/reduction.h"

namespace tensord {

// Plans the reduction with the reducer that `source` defines when built with `options`: see
// reduction.cl.
StatusOr<GpuPlan> PlanGpuReduction(const Reduction& reduction, std::string_view source,
                                   const char* options, const GpuLimits& limits);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_GPU_PLAN_H_
