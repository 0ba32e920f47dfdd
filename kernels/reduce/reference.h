#ifndef TENSORD_KERNELS_REDUCTION_REFERENCE_H_
#define TENSORD_KERNELS_REDUCTION_REFERENCE_H_

#include "kernels/cpu/plan.h"
#include "kernels/reduction/reduction.h"

namespace tensord {

// Any reduction, one term at a time, in double or 128-bit integers.
CpuPlan PlanReferenceReduction(const Reduction& reduction);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCTION_REFERENCE_H_
