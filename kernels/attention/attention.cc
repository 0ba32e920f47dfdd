// attention: description, shape rule and reference.
#include "kernels/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"

namespace tensord::ops::attention {

int64_t Attention::Operand::At(int64_t head, const Shape& extents) const {
  int64_t at = offset;
  for (size_t i = extents.size(); i-- > 0; head /= extents[i]) at += head % extents[i] * heads[i];
  return at;
}

int64_t Attention::num_heads() const {
  return std::reduce(heads.begin(), heads.end(), int64_t{1}, std::multiplies());
}

namespace {

// These keep a window short, and the scratch from overflowing.
constexpr int64_t kMaxKeyValues = int64_t{1} << 26;
constexpr double kMaxScores = 0x1p44;

Attention::Operand OperandOf(const TensorInfo& info, int input, size_t rank) {
  std::vector<int64_t> strides = BroadcastStrides(info, static_cast<int>(rank));
  return {input,
          info.offset(),
          {strides.begin(), strides.end() - 2},
          strides[rank - 2],
          strides[rank - 1]};
}

Status CheckTypes(std::span<const TensorInfo> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = inputs[i];
    const bool is_mask = i == 3 && (input.dtype() == DType::kBool || inputs.size() > 4);
    if (input.dtype() != (is_mask ? DType::kBool : DType::kF32) || input.channels() != 1 ||
        (i < 3 && input.rank() < 2)) {
      return InvalidArgument(
          "input %d is %s; q, k and v must be f32 matrices, then a mask bool, and a bias f32", i,
          input.ToString());
    }
  }
  return {};
}

StatusOr<Attention> Parse(const OpContext& context) {
  const std::span<const TensorInfo> inputs = context.inputs;
  TD_RETURN_IF_ERROR(CheckTypes(inputs));
  const bool is_transposed = context.Get<bool>("transposed_keys");
  const auto last = [&](int input, int back) { return inputs[input].shape().end()[-back]; };
  Attention a = {{}, last(0, 2), last(2, 2), last(0, 1), last(2, 1)};
  if (last(1, is_transposed ? 1 : 2) != a.keys || last(1, is_transposed ? 2 : 1) != a.depth) {
    return InvalidArgument("input k is %s; it must hold %d keys of %d values", inputs[1].ToString(),
                           a.keys, a.depth);
  }
  if (std::max(a.depth, a.value_depth) > kMaxDepth || a.keys < 1 || a.depth < 1 ||
      a.keys > kMaxKeyValues / (a.depth + a.value_depth)) {
    return InvalidArgument(
        "it has %d keys of %d values, and values of %d; a key has from 1 to %d, a value up to as "
        "many, and a head from 1 to 2^26 in all",
        a.keys, a.depth, a.value_depth, kMaxDepth);
  }
  std::vector<TensorInfo> scores;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = inputs[i].shape();
    if (i < 3) std::ranges::copy(Shape{a.queries, a.keys}, shape.end() - 2);
    TD_ASSIGN_OR_RETURN(scores.emplace_back(), TensorInfo::Dense(DType::kF32, shape));
  }
  TD_ASSIGN_OR_RETURN(const Shape shape, BroadcastShape(scores));
  if (shape.end()[-2] != a.queries || shape.back() != a.keys ||
      std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies<double>()) > kMaxScores) {
    return InvalidArgument("the scores are %s; they must end in [%d,%d], and be at most 2^44",
                           ShapeToString(shape), a.queries, a.keys);
  }
  a.heads = {shape.begin(), shape.end() - 2};
  const auto operand = [&](int input) { return OperandOf(inputs[input], input, shape.size()); };
  a.q = operand(0), a.k = operand(1), a.v = operand(2);
  if (is_transposed) std::swap(a.k.row, a.k.column);
  for (int i = 3; i < std::ssize(inputs); ++i)
    (inputs[i].dtype() == DType::kBool ? a.mask : a.bias) = operand(i);
  if (!context.outputs.empty()) a.y = OperandOf(context.outputs[0], 0, shape.size());
  const auto* scale = context.Find<double>("scale");
  a.scale = static_cast<float>(scale != nullptr ? *scale : 1 / std::sqrt(a.depth));
  a.fill = static_cast<float>(context.Get<double>("fill"));
  a.keeps = !context.Get<bool>("inverted_mask");
  a.zeros_nan = context.Get<bool>("zero_nan");
  return a;
}

Outputs Infer(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(Attention a, Parse(context));
  a.heads.insert(a.heads.end(), {a.queries, a.value_depth});
  return OneOutput(context.inputs[0], a.heads);
}

void AttendByReference(const Attention& a, const CpuOperands& operands, int64_t head,
                       int64_t query) {
  const auto address = [&](const Attention::Operand& operand, int64_t row, int64_t column) {
    return operands.inputs[operand.input] + operand.At(head, a.heads) + row * operand.row +
           column * operand.column;
  };
  std::vector<double> scores(a.keys);
  for (int64_t key = 0; key < a.keys; ++key) {
    double& score = scores[key];
    for (int64_t i = 0; i < a.depth; ++i) {
      score += double{LoadElement<float>(address(a.q, query, i))} *
               LoadElement<float>(address(a.k, key, i));
    }
    score *= a.scale;
    if (a.mask && LoadElement<bool>(address(*a.mask, query, key)) != a.keeps) score = a.fill;
    // In f32, where a huge bias swallows the score.
    if (a.bias)
      score = static_cast<float>(score) + LoadElement<float>(address(*a.bias, query, key));
  }
  const double greatest = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - greatest);
  for (int64_t i = 0; i < a.value_depth; ++i) {
    double sum = 0;
    for (int64_t key = 0; key < a.keys; ++key)
      sum += scores[key] * LoadElement<float>(address(a.v, key, i));
    StoreElement(static_cast<float>(a.zeros_nan && std::isnan(total) ? 0 : sum / total),
                 operands.outputs[0] + a.y.At(head, a.heads) + query * a.y.row + i * a.y.column);
  }
}

CpuPlan PlanCpu(const OpContext& context, IsaSet isa) {
  const Attention a = *Parse(context);
  CpuPlan plan = {.kernel = "scalar/attention"};
  if (context.outputs[0].num_elements() == 0) return plan;
  if (isa.Has(kSimdIsa)) {
    plan = PlanSimd(a, isa);
  } else {
    const auto run = [a](const CpuOperands& operands, const Window& tile) {
      tile.ForEach(0, [&](const Window::Offsets& at) {
        AttendByReference(a, operands, at[0] / a.queries, at[0] % a.queries);
      });
    };
    plan.loops = {{Window::Counting(a.num_heads() * a.queries), 1, run}};
  }
  plan.multiply_adds = static_cast<double>(a.num_heads() * a.queries * a.keys) *
                       static_cast<double>(a.depth + a.value_depth);
  return plan;
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  OperatorDescription description = {
      .name = "attention",
      .help =
          "softmax(q k^T * scale + bias) v, for q [..., S, D], k [..., T, D] and v [..., T, E]. "
          "Scores where a bool mask is false become `fill`. A bias may come in the mask's place.",
      .inputs = {"q", "k", "v", "mask", "bias"},
      .attributes = {{"scale", kFloat, "Multiplies the scores. Default: 1 / sqrt(D)."},
                     {"transposed_keys", kBool, "k is [..., D, T].", false, false},
                     {"fill", kFloat, "The score of what is masked.", false, -HUGE_VAL},
                     {"inverted_mask", kBool, "True, and not false, masks a score.", false, false},
                     {"zero_nan", kBool,
                      "A query whose weights are NaN, as when all is masked, gives zeros.", false,
                      false}},
      .types = {DType::kF32},
      .optional_inputs = 2};
  return {{std::move(description), Infer, PlanCpu,
           [](const OpContext& context, const GpuLimits& limits) {
             return PlanGpu(*Parse(context), limits);
           },
           Operator::Order::kAsInput}};
}

}  // namespace tensord::ops::attention
