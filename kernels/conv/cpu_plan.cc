#include "kernels/conv/cpu_plan.h"

#include <algorithm>

#include "kernels/conv/epilogue.h"
#include "kernels/conv/images.h"
#include "kernels/conv/reference.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"
#include "kernels/conv/wide.h"
#include "kernels/conv/xnnpack.h"

namespace tensord::gemm {
namespace {

// tests/bench/gemm_bench.cc decides this. XNNPACK's product beats ours where it has one scheduled
// for each Arm core, or AVX-512, and not with AVX2 alone. It never beats our Winograd, which
// multiplies less, nor our depthwise, which loads less.
bool XnnpackIsFaster() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512f") != 0;
#else
  return true;
#endif
}

bool WantsXnnpack(Kernels kernels) {
  return kernels == Kernels::kXnnpack || (kernels == Kernels::kFastest && XnnpackIsFaster());
}

bool SuitsVectors(const Call& call, IsaSet isa) {
  const auto has_fair_size = [](const TensorInfo& info) {
    return info.num_elements() > 0 && info.num_elements() <= kMaxElements;
  };
  return isa.Has(kSimdIsa) && SumsInF32(call.inputs) && has_fair_size(call.outputs[0]) &&
         std::ranges::all_of(call.inputs, has_fair_size);
}

// One matrix product with a bias for each column, as a convolution of a batch of single pixels.
std::optional<ConvProblem> AsConv(const MatMulProblem& p) {
  if (!p.batch.empty() || p.bias.row != 0) return std::nullopt;
  return AsPixels(p, 0);
}

}  // namespace

CpuPlan PlanConvCpu(const Call& call, IsaSet isa, bool transposed, Kernels kernels) {
  const ConvProblem problem = ConvOf(call, transposed);
  if (!SuitsVectors(call, isa)) return PlanReference(problem);
  std::optional<CpuPlan> plan;
  if (kernels != Kernels::kXnnpack)
    plan = IsDepthwise(problem) ? PlanDepthwise(call, problem) : PlanWinograd(call, problem);
  if (!plan && WantsXnnpack(kernels)) plan = PlanXnnpack(call, problem, "conv");
  if (!plan) plan = PlanDepthwise(call, problem);
  if (!plan) plan = transposed ? PlanPhases(call, problem) : PlanPatches(call, problem);
  return plan ? *std::move(plan) : PlanReference(problem);
}

CpuPlan PlanMatMulCpu(const Call& call, IsaSet isa, Kernels kernels) {
  if (!SumsInF32(call.inputs)) return PlanWideCpu(call, isa);
  const MatMulProblem problem = MatMulOf(call);
  if (!SuitsVectors(call, isa)) return PlanReference(problem);
  if (const std::optional<ConvProblem> conv = AsConv(problem); conv && WantsXnnpack(kernels)) {
    if (std::optional<CpuPlan> plan = PlanXnnpack(call, *conv, "matmul")) return *std::move(plan);
  }
  return PlanProduct(call, problem);
}

}  // namespace tensord::gemm
