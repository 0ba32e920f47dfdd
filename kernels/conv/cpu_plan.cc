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

// Measured with tests/bench/gemm_bench.cc. XNNPACK's GEMM beats ours on Arm, where it has a
// micro-kernel scheduled for each core, and with AVX-512, but not with AVX2 alone. It never beats
// our Winograd, which multiplies less, nor our depthwise, which loads less.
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

bool SuitsVectors(const OpContext& context, IsaSet isa) {
  const auto has_fair_size = [](const TensorInfo& info) {
    return info.num_elements() > 0 && info.num_elements() <= kMaxElements;
  };
  return isa.Has(kSimdIsa) && SumsInF32(context.inputs) && has_fair_size(context.outputs[0]) &&
         std::ranges::all_of(context.inputs, has_fair_size);
}

// A single GEMM with a bias for each column, as a convolution of a batch of single pixels.
std::optional<ConvProblem> AsConv(const MatMulProblem& p) {
  if (!p.batch.empty() || p.bias.row != 0) return std::nullopt;
  return AsPixels(p, 0);
}

CpuPlan ChooseConv(const OpContext& context, IsaSet isa, bool transposed, Kernels kernels) {
  const ConvProblem problem = ConvOf(context, transposed);
  if (!SuitsVectors(context, isa)) return PlanReference(problem);
  std::optional<CpuPlan> plan;
  if (kernels != Kernels::kXnnpack)
    plan = IsDepthwise(problem) ? PlanDepthwise(context, problem) : PlanWinograd(context, problem);
  if (!plan && WantsXnnpack(kernels)) plan = PlanXnnpack(context, problem, "conv");
  if (!plan) plan = PlanDepthwise(context, problem);
  if (!plan) plan = transposed ? PlanPhases(context, problem) : PlanPatches(context, problem);
  return plan ? *std::move(plan) : PlanReference(problem);
}

CpuPlan ChooseMatMul(const OpContext& context, IsaSet isa, Kernels kernels) {
  if (!SumsInF32(context.inputs)) return PlanWideCpu(context, isa);
  const MatMulProblem problem = MatMulOf(context);
  if (!SuitsVectors(context, isa)) return PlanReference(problem);
  if (const std::optional<ConvProblem> conv = AsConv(problem); conv && WantsXnnpack(kernels)) {
    if (std::optional<CpuPlan> plan = PlanXnnpack(context, *conv, "matmul"))
      return *std::move(plan);
  }
  return PlanGemm(context, problem);
}

}  // namespace

CpuPlan PlanConvCpu(const OpContext& context, IsaSet isa, bool transposed, Kernels kernels) {
  CpuPlan plan = ChooseConv(context, isa, transposed, kernels);
  // Each output meets one slice of the weights; or, when transposed, each input does.
  const TensorInfo& weights = context.inputs[1];
  const TensorInfo& each = transposed ? context.inputs[0] : context.outputs[0];
  plan.multiply_adds = static_cast<double>(each.num_elements()) *
                       static_cast<double>(weights.num_elements()) /
                       static_cast<double>(std::max<int64_t>(weights.shape()[0], 1));
  return plan;
}

CpuPlan PlanMatMulCpu(const OpContext& context, IsaSet isa, Kernels kernels) {
  CpuPlan plan = ChooseMatMul(context, isa, kernels);
  plan.multiply_adds = static_cast<double>(context.outputs[0].num_elements()) *
                       static_cast<double>(context.inputs[0].shape().back());
  return plan;
}

}  // namespace tensord::gemm
