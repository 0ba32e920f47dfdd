#include "kernels/conv/cpu_plan.h"

#include <algorithm>

#include "kernels/conv/epilogue.h"
#include "kernels/conv/images.h"
#include "kernels/conv/reference.h"
#include "kernels/conv/strategies.h"
#include "kernels/conv/wide.h"

namespace tensord::gemm {
namespace {

// Null kernels if only the reference serves.
Arithmetic ArithmeticFor(const OpContext& context, IsaSet isa, bool is_short) {
  if (!SumsInF32(context.inputs) || !HasFairSizes(context)) return {};
  if (context.inputs[0].dtype() == DType::kF16 && AllowsHalfPrecision(context.attributes) &&
      is_short && IsPackable(context, 1)) {
    if (const GemmKernel* half = SelectGemm(DType::kF16, isa)) return {half, &kF16Kernels};
  }
  return {SelectGemm(DType::kF32, isa), &kF32Kernels};
}

CpuPlan ChooseConv(const OpContext& context, IsaSet isa, bool transposed) {
  const ConvProblem p = ConvOf(context, transposed);
  const Arithmetic arithmetic = ArithmeticFor(
      context, isa, p.taps() * p.group_in <= kMostHalfTerms && p.taps() <= kMostHalfTaps);
  if (arithmetic.gemm == nullptr) return PlanReference(p);
  for (const auto strategy : {PlanDepthwise, PlanWinograd, PlanPhases, PlanPatches}) {
    if (std::optional<CpuPlan> plan = strategy(context, p, arithmetic)) return *std::move(plan);
  }
  return PlanReference(p);
}

CpuPlan ChooseMatMul(const OpContext& context, IsaSet isa) {
  if (!SumsInF32(context.inputs)) return PlanWideCpu(context, isa);
  const MatMulProblem p = MatMulOf(context);
  const Arithmetic arithmetic = ArithmeticFor(context, isa, p.k <= kMostHalfTerms);
  return arithmetic.gemm == nullptr ? PlanReference(p) : PlanGemm(context, p, arithmetic);
}

}  // namespace

bool HasFairSizes(const OpContext& context) {
  const auto is_fair = [](const TensorInfo& info) {
    return info.num_elements() > 0 && info.num_elements() <= kMaxElements;
  };
  return is_fair(context.outputs[0]) && std::ranges::all_of(context.inputs, is_fair);
}

CpuPlan PlanConvCpu(const OpContext& context, IsaSet isa, bool transposed) {
  CpuPlan plan = ChooseConv(context, isa, transposed);
  // Each output meets one slice of the weights; or, when transposed, each input does.
  const TensorInfo& weights = context.inputs[1];
  const TensorInfo& each = transposed ? context.inputs[0] : context.outputs[0];
  plan.multiply_adds = static_cast<double>(each.num_elements()) *
                       static_cast<double>(weights.num_elements()) /
                       static_cast<double>(std::max<int64_t>(weights.shape()[0], 1));
  return plan;
}

CpuPlan PlanMatMulCpu(const OpContext& context, IsaSet isa) {
  CpuPlan plan = ChooseMatMul(context, isa);
  plan.multiply_adds = static_cast<double>(context.outputs[0].num_elements()) *
                       static_cast<double>(context.inputs[0].shape().back());
  return plan;
}

}  // namespace tensord::gemm
