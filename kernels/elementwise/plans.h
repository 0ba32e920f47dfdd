// The three planners that all element-wise operators share, fused or not: the scalar reference, the
// vectorized CPU plan, and the OpenCL plan. The operators' `plan_cpu` and `plan_gpu` call them,
// from any thread.
//
// Fits(expr) must hold, and `expr` must have one kInput node for each of the call's inputs. The
// output may be in the same bytes as one of the inputs. `name` goes into the kernel's name.
#ifndef TENSORD_KERNELS_ELEMENTWISE_PLANS_H_
#define TENSORD_KERNELS_ELEMENTWISE_PLANS_H_

#include <string_view>

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::expr {

// A value at a time, in double or in 64-bit integers.
CpuPlan PlanReference(std::string_view name, const Expr& expr, const OpContext& context);

// Vector kernels, one after another, on blocks that stay in the first-level cache.
CpuPlan PlanCpu(std::string_view name, const Expr& expr, const OpContext& context, IsaSet isa);

// One launch of an interpreter. It computes f64 with integers, so any device serves.
StatusOr<GpuPlan> PlanGpu(std::string_view name, const Expr& expr, const OpContext& context,
                          const GpuLimits& limits);

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_PLANS_H_
