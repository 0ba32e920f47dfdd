#include "kernels/gemm/gpu_plan.h"

namespace tensord::gemm {

StatusOr<GpuPlan> PlanConvGpu(const Call& /*call*/, const GpuLimits& /*limits*/) {
  return Status(StatusCode::kUnimplemented, "it has no OpenCL kernel");
}

StatusOr<GpuPlan> PlanConvTransposeGpu(const Call& /*call*/, const GpuLimits& /*limits*/) {
  return Status(StatusCode::kUnimplemented, "it has no OpenCL kernel");
}

StatusOr<GpuPlan> PlanMatMulGpu(const Call& /*call*/, const GpuLimits& /*limits*/) {
  return Status(StatusCode::kUnimplemented, "it has no OpenCL kernel");
}

}  // namespace tensord::gemm
