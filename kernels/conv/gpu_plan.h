// The OpenCL planners of conv, conv_transpose and matmul. They decide what to pack and which kernel
// to launch. conv.cc and matmul.cc give them as Operator::plan_gpu, so they run on the thread that
// plans the program.
#ifndef TENSORD_KERNELS_CONV_GPU_PLAN_H_
#define TENSORD_KERNELS_CONV_GPU_PLAN_H_

#include "kernels/base/operator.h"

namespace tensord::gemm {

StatusOr<GpuPlan> PlanConvGpu(const OpContext& context, const GpuLimits& limits);
StatusOr<GpuPlan> PlanConvTransposeGpu(const OpContext& context, const GpuLimits& limits);
StatusOr<GpuPlan> PlanMatMulGpu(const OpContext& context, const GpuLimits& limits);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_GPU_PLAN_H_
