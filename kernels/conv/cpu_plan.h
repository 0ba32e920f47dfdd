// The CPU planners of conv, conv_transpose and matmul. They choose among the vector strategies
// (strategies.h), the wide types (wide.h) and the reference. conv.cc and matmul.cc give
// them as Operator::plan_cpu, so they run on the thread that plans the program.
#ifndef TENSORD_KERNELS_CONV_CPU_PLAN_H_
#define TENSORD_KERNELS_CONV_CPU_PLAN_H_

#include "kernels/base/operator.h"

namespace tensord::gemm {

CpuPlan PlanConvCpu(const OpContext& context, IsaSet isa, bool transposed);
CpuPlan PlanMatMulCpu(const OpContext& context, IsaSet isa);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_CPU_PLAN_H_
