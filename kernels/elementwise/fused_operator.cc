#include "kernels/elementwise/fused_operator.h"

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

StatusOr<std::vector<TensorInfo>> Infer(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const TensorInfo output, TensorInfo::Dense(ExprOf(context).nodes.back().dtype,
                                                                 context.Get<Ints>("shape"),
                                                                 context.Get<int64_t>("channels")));
  return std::vector{output};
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
                                                  {"shape", AttributeType::kInts},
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
  return {{"terms", std::move(ints)},
          {"numbers", std::move(numbers)},
          {"shape", output.shape()},
          {"channels", output.channels()}};
}

}  // namespace tensord::expr
