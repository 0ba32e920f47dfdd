#ifndef TENSORD_KERNELS_REDUCTION_CPU_PLAN_H_
#define TENSORD_KERNELS_REDUCTION_CPU_PLAN_H_

#include <initializer_list>
#include <span>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/plan.h"
#include "kernels/reduction/fold_kernel.h"
#include "kernels/reduction/reduction.h"

namespace tensord {

// Plans the reduction with the first kernel of `tables` that serves it, or else with the reference.
CpuPlan PlanCpuReduction(const Reduction& reduction,
                         std::initializer_list<std::span<const FoldKernel>> tables, IsaSet isa);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCTION_CPU_PLAN_H_
