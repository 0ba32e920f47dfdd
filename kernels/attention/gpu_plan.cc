// Attention on an OpenCL device: matmul's launches make the scores in the scratch, one kernel makes
// weights of them, and matmul's launches again make the result.
#include "kernels/conv/gpu_plan.h"

#include <bit>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/attention/attention.h"

namespace tensord::ops::attention {
namespace {

constexpr std::string_view kSource =
#include "kernels/attention/attention.cl.inc"
    ;

// As in attention.cl.
struct Params {
  GpuWindow rows;
  int64_t scores_at;
  int64_t keys;
  int64_t mask_stride;
  int64_t bias_stride;
  int32_t has_mask;
  int32_t has_bias;
  int32_t keeps;
  int32_t zeros_nan;
  uint32_t scale;
  uint32_t fill;
};

StatusOr<TensorInfo> InfoOf(const Attention& a, const Attention::Operand& operand, int64_t rows,
                            int64_t columns) {
  Shape shape = a.heads;
  shape.insert(shape.end(), {rows, columns});
  std::vector<int64_t> strides = operand.heads;
  strides.insert(strides.end(), {operand.row, operand.column});
  return TensorInfo::Strided(DType::kF32, shape, strides, operand.offset);
}

// Adds the launches of y = a b. `operands` are where those three lie.
Status AddProduct(const TensorInfo& a, const TensorInfo& b, const TensorInfo& y,
                  const std::array<GpuOperand, 3>& operands, const GpuLimits& limits,
                  GpuPlan& plan) {
  const Attributes attributes = {{"activation", "none"}, {"alpha", 0.0}, {"precision", "f32"}};
  const TensorInfo inputs[] = {a, b};
  TD_ASSIGN_OR_RETURN(GpuPlan product, gemm::PlanMatMulGpu({attributes, inputs, {&y, 1}}, limits));
  for (GpuLaunch& launch : product.launches) {
    for (GpuOperand& operand : launch.operands) {
      if (operand.kind == GpuOperand::Kind::kScratch) continue;
      operand = operands[operand.kind == GpuOperand::Kind::kOutput ? 2 : operand.index];
    }
    plan.launches.push_back(std::move(launch));
  }
  plan.scratch_bytes = std::max(plan.scratch_bytes, product.scratch_bytes);
  return {};
}

GpuLaunch Weigh(const Attention& a, int64_t scores_at, const GpuLimits& limits) {
  const Attention::Operand none = {.heads = Shape(a.heads.size())};
  const Attention::Operand mask = a.mask.value_or(none);
  const Attention::Operand bias = a.bias.value_or(none);
  Window rows({mask.offset, bias.offset});
  for (size_t i = 0; i < a.heads.size(); ++i)
    rows.Append({a.heads[i], {mask.heads[i], bias.heads[i]}});
  rows.Append({a.queries, {mask.row, bias.row}});
  const Params params = {GpuWindow(rows),
                         scores_at,
                         a.keys,
                         mask.column,
                         bias.column,
                         a.mask.has_value(),
                         a.bias.has_value(),
                         a.keeps,
                         a.zeros_nan,
                         std::bit_cast<uint32_t>(a.scale),
                         std::bit_cast<uint32_t>(a.fill)};
  using Kind = GpuOperand::Kind;
  return {.program = {TypeOptions(DType::kF32), {kSource}, /*needs_long=*/false},
          .kernel = "weigh",
          .operands = {kScratchOperand, {Kind::kInput, mask.input}, {Kind::kInput, bias.input}},
          .params = ParamBytes(params),
          .group_size = limits.tuned_group_size,
          .groups = CeilDiv(rows.size(), limits.tuned_group_size),
          .values_per_group = limits.tuned_group_size * a.keys * 4};
}

// The scores lie at `scores_at`. The plan's scratch is that of the products alone.
StatusOr<GpuPlan> PlanAround(const Attention& a, const TensorInfo& dense, int64_t scores_at,
                             const GpuLimits& limits) {
  using Kind = GpuOperand::Kind;
  Attention::Operand transposed = a.k;
  std::swap(transposed.row, transposed.column);
  TD_ASSIGN_OR_RETURN(const TensorInfo scores, dense.PlacedAt(scores_at));
  TD_ASSIGN_OR_RETURN(const TensorInfo q, InfoOf(a, a.q, a.queries, a.depth));
  TD_ASSIGN_OR_RETURN(const TensorInfo k, InfoOf(a, transposed, a.depth, a.keys));
  TD_ASSIGN_OR_RETURN(const TensorInfo v, InfoOf(a, a.v, a.keys, a.value_depth));
  TD_ASSIGN_OR_RETURN(const TensorInfo y, InfoOf(a, a.y, a.queries, a.value_depth));
  GpuPlan plan = {.kernel = "opencl/attention_f32"};
  TD_RETURN_IF_ERROR(
      AddProduct(q, k, scores, {kInputOperand, {Kind::kInput, 1}, kScratchOperand}, limits, plan));
  plan.launches.push_back(Weigh(a, scores_at, limits));
  TD_RETURN_IF_ERROR(
      AddProduct(scores, v, y, {kScratchOperand, {Kind::kInput, 2}, kOutputOperand}, limits, plan));
  return plan;
}

}  // namespace

StatusOr<GpuPlan> PlanGpu(const Attention& a, const GpuLimits& limits) {
  if (a.num_heads() * a.queries * a.value_depth == 0) return GpuPlan{"opencl/attention_f32"};
  Shape shape = a.heads;
  shape.insert(shape.end(), {a.queries, a.keys});
  TD_ASSIGN_OR_RETURN(const TensorInfo scores, TensorInfo::Dense(DType::kF32, shape));
  // A first plan tells how much scratch the products take, and the scores go after that.
  TD_ASSIGN_OR_RETURN(const GpuPlan trial, PlanAround(a, scores, 0, limits));
  const int64_t scores_at = RoundUp(trial.scratch_bytes, 128);
  TD_ASSIGN_OR_RETURN(GpuPlan plan, PlanAround(a, scores, scores_at, limits));
  plan.scratch_bytes = scores_at + scores.dense_size();
  return plan;
}

}  // namespace tensord::ops::attention
