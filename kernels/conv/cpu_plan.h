// The CPU planners of conv, conv_transpose and matmul: they choose a strategy.
#ifndef TENSORD_KERNELS_CONV_CPU_PLAN_H_
#define TENSORD_KERNELS_CONV_CPU_PLAN_H_

#include "kernels/base/operator.h"

namespace tensord::gemm {

// Tests and benchmarks can ask for one side. Where XNNPACK does not serve, our own kernels run.
enum class Kernels : uint8_t { kFastest, kOwn, kXnnpack };

CpuPlan PlanConvCpu(const OpContext& context, IsaSet isa, bool transposed,
                    Kernels kernels = Kernels::kFastest);
CpuPlan PlanMatMulCpu(const OpContext& context, IsaSet isa, Kernels kernels = Kernels::kFastest);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_CPU_PLAN_H_
