// The definitions of conv, conv_transpose and matmul, summed in f64.
#ifndef TENSORD_KERNELS_CONV_REFERENCE_H_
#define TENSORD_KERNELS_CONV_REFERENCE_H_

#include "kernels/base/cpu_plan.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

// The input that a tap joins to an output, or a negative number if there is none.
int64_t SourceOf(const ConvAxis& axis, bool transposed, int64_t out, int64_t tap);

// Padding takes no part in the sums.
CpuPlan PlanReference(const ConvProblem& problem);
CpuPlan PlanReference(const MatMulProblem& problem);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_REFERENCE_H_
