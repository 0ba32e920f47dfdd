#include "kernels/elementwise/fused_operator.h"

#include <algorithm>

#include "core/dcheck.h"
#include "core/errors.h"
#include "kernels/elementwise/plans.h"

namespace tensord::expr {
namespace {

constexpr size_t kIntsPerNode = 7;

Expr ExprOf(const OpContext& context) {
  const auto& ints = context.Get<Ints>("terms");
  const auto& numbers = context.Get<Floats>("numbers");
  Expr expr;
  expr.nodes.reserve(ints.size() / kIntsPerNode);
  for (size_t i = 0; i < ints.size() / kIntsPerNode; ++i) {
    const auto field = [&](int which) { return static_cast<int>(ints[i * kIntsPerNode + which]); };
    expr.nodes.push_back({.code = static_cast<Opcode>(field(0)),
                          .dtype = static_cast<DType>(field(1)),
                          .args = {field(2), field(3), field(4)},
                          .numbers = {numbers[2 * i], numbers[2 * i + 1]},
                          .input = field(5),
                          .shift = field(6)});
  }
  return expr;
}

// The inputs are broadcast together, each with its shift.
StatusOr<std::vector<TensorInfo>> Infer(const OpContext& context) {
  const Expr expr = ExprOf(context);
  Shape shape;  // Innermost first.
  for (const ExprNode& node : expr.nodes) {
    if (node.code != Opcode::kInput) continue;
    const Shape& own = context.inputs[node.input].shape();
    shape.resize(std::max(shape.size(), own.size() + node.shift), 1);
    for (size_t i = 0; i < own.size(); ++i) {
      int64_t& extent = shape[node.shift + i];
      const int64_t given = own[own.size() - 1 - i];
      if (extent != 1 && given != 1 && extent != given)
        return InvalidArgument("its inputs do not broadcast together");
      if (given != 1) extent = given;
    }
  }
  std::ranges::reverse(shape);
  TD_ASSIGN_OR_RETURN(TensorInfo output,
                      TensorInfo::Dense(expr.nodes.back().dtype, std::move(shape),
                                        context.Get<int64_t>("channels")));
  return std::vector{std::move(output)};
}

CpuPlan PlanFusedCpu(const OpContext& context, IsaSet isa) {
  return PlanCpu("chain", ExprOf(context), context, isa);
}

StatusOr<GpuPlan> PlanFusedGpu(const OpContext& context, const GpuLimits& limits) {
  return PlanGpu("chain", ExprOf(context), context, limits);
}

}  // namespace

const Operator& FusedOperator() {
  static const auto* const kChain =
      new Operator{.description = {.name = "chain",
                                   .attributes = {{"terms", AttributeType::kInts},
                                                  {"numbers", AttributeType::kFloats},
                                                  {"channels", AttributeType::kInt}},
                                   .types = {kAllDTypes.begin(), kAllDTypes.end()},
                                   .in_place = true,
                                   .repeats_input = true},
                   .infer = Infer,
                   .plan_cpu = PlanFusedCpu,
                   .plan_gpu = PlanFusedGpu,
                   .order = Operator::Order::kAsInput};
  return *kChain;
}

Attributes FusedAttributes(const Expr& expr, const TensorInfo& output) {
  TD_DCHECK(Fits(expr));
  Ints ints;
  Floats numbers;
  for (const ExprNode& node : expr.nodes) {
    ints.insert(ints.end(), {static_cast<int>(node.code), static_cast<int>(node.dtype),
                             node.args[0], node.args[1], node.args[2], node.input, node.shift});
    numbers.insert(numbers.end(), node.numbers.begin(), node.numbers.end());
  }
  return {
      {"terms", std::move(ints)}, {"numbers", std::move(numbers)}, {"channels", output.channels()}};
}

}  // namespace tensord::expr
