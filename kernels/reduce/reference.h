// The scalar reference of the reductions. It defines their results, and runs whatever no vector
// kernel takes. cpu_plan.cc calls it on the thread that plans the program.
#ifndef TENSORD_KERNELS_REDUCE_REFERENCE_H_
#define TENSORD_KERNELS_REDUCE_REFERENCE_H_

#include "kernels/base/cpu_plan.h"
#include "kernels/reduce/reduction.h"

namespace tensord {

// Any reduction, one term at a time, in double or 128-bit integers.
CpuPlan PlanReferenceReduction(const Reduction& reduction);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_REFERENCE_H_
