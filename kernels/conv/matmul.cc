// matmul: its description. The planners and kernels are shared with the convolutions.
#include "kernels/base/widening.h"
#include "kernels/conv/cpu_plan.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/gpu_plan.h"

namespace tensord::ops::matmul {

std::vector<Operator> Operators() {
  OperatorDescription description = {
      .name = "matmul",
      .help = "Multiplies matrices, batches of them or vectors, as NumPy's matmul.",
      .inputs = {"a", "b"},
      .types = RealTypes()};
  return {{gemm::WithEpilogue(std::move(description)), gemm::InferMatMul, gemm::PlanMatMulCpu,
           gemm::PlanMatMulGpu}};
}

}  // namespace tensord::ops::matmul
