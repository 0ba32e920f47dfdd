// The CPU planner of every reduction: it picks a micro-kernel and a strategy for the layout, and
// cuts the work into windows. reduce.cc and arg.cc call it on the thread that plans the program.
#ifndef TENSORD_KERNELS_REDUCE_CPU_PLAN_H_
#define TENSORD_KERNELS_REDUCE_CPU_PLAN_H_

#include <initializer_list>
#include <span>

#include "kernels/base/cpu_plan.h"
#include "kernels/base/isa.h"
#include "kernels/reduce/reduce_kernel.h"
#include "kernels/reduce/reduction.h"

namespace tensord {

// Plans the reduction with the first kernel of `tables` that serves it, or else with the reference.
CpuPlan PlanCpuReduction(const Reduction& reduction,
                         std::initializer_list<std::span<const ReduceKernel>> tables, IsaSet isa);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_CPU_PLAN_H_
