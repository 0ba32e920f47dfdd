// matmul: its description. The rest is shared with the convolutions, in kernels/gemm.
#include "kernels/gemm/cpu_plan.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/gpu_plan.h"
#include "kernels/widening/widening.h"

namespace tensord::ops::matmul {

std::vector<Operator> Operators() {
  OperatorDescription description = {
      .name = "matmul",
      .help = "Multiplies matrices, batches of them or vectors, as NumPy's matmul.",
      .inputs = {"a", "b"},
      .types = RealTypes()};
  return {{gemm::WithEpilogue(std::move(description)), gemm::InferMatMul,
           [](const Call& call, IsaSet isa) { return gemm::PlanMatMulCpu(call, isa); },
           gemm::PlanMatMulGpu}};
}

}  // namespace tensord::ops::matmul
