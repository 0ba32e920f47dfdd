// The scalar references of conv, conv_transpose and matmul, which sum in f64. They define the
// results, and run whatever no vector strategy takes. cpu_plan.cc calls the planners on the thread
// that plans the program; repair.cc also uses SourceOf, on the CPU workers.
#ifndef TENSORD_KERNELS_CONV_REFERENCE_H_
#define TENSORD_KERNELS_CONV_REFERENCE_H_

#include "kernels/base/cpu_plan.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

// The input index that output `out` reads at `tap`, or a negative number if it reads none.
int64_t SourceOf(const ConvAxis& axis, bool transposed, int64_t out, int64_t tap);

// Padding takes no part in the sums.
CpuPlan PlanReference(const ConvProblem& problem);
CpuPlan PlanReference(const MatMulProblem& problem);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_REFERENCE_H_
