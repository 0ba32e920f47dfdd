// The CPU planners of conv, conv_transpose and matmul. They choose among our own strategies
// (strategies.h), XNNPACK, the wide types (wide.h) and the reference. conv.cc and matmul.cc give
// them as Operator::plan_cpu, so they run on the thread that plans the program.
#ifndef TENSORD_KERNELS_CONV_CPU_PLAN_H_
#define TENSORD_KERNELS_CONV_CPU_PLAN_H_

#include "kernels/base/operator.h"

namespace tensord::gemm {

// Tests and benchmarks can force our own kernels or XNNPACK's. Where XNNPACK cannot take the
// problem, our own kernels run.
enum class Kernels : uint8_t { kFastest, kOwn, kXnnpack };

CpuPlan PlanConvCpu(const OpContext& context, IsaSet isa, bool transposed,
                    Kernels kernels = Kernels::kFastest);
CpuPlan PlanMatMulCpu(const OpContext& context, IsaSet isa, Kernels kernels = Kernels::kFastest);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_CPU_PLAN_H_
