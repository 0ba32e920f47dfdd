#include "kernels/elementwise/fused_operator.h"

#include "core/errors.h"
#include "kernels/elementwise/plans.h"

namespace tensord::formula {
namespace {

constexpr size_t kIntsPerTerm = 7;

Formula FormulaOf(const Call& call) {
  const auto& ints = call.Get<Ints>("terms");
  const auto& numbers = call.Get<Floats>("numbers");
  Formula formula;
  for (size_t i = 0; i < ints.size() / kIntsPerTerm; ++i) {
    const auto field = [&](int which) { return static_cast<int>(ints[i * kIntsPerTerm + which]); };
    formula.terms.push_back({.code = static_cast<Code>(field(0)),
                             .dtype = static_cast<DType>(field(1)),
                             .args = {field(2), field(3), field(4)},
                             .numbers = {numbers[2 * i], numbers[2 * i + 1]},
                             .input = field(5),
                             .shift = field(6)});
  }
  return formula;
}

StatusOr<std::vector<TensorInfo>> Infer(const Call& call) {
  TD_ASSIGN_OR_RETURN(const TensorInfo output,
                      TensorInfo::Dense(FormulaOf(call).terms.back().dtype, call.Get<Ints>("shape"),
                                        call.Get<int64_t>("channels")));
  return std::vector{output};
}

CpuPlan PlanChainCpu(const Call& call, IsaSet isa) {
  return PlanCpu("chain", FormulaOf(call), call, isa);
}

StatusOr<GpuPlan> PlanChainGpu(const Call& call, const GpuLimits& limits) {
  return PlanGpu("chain", FormulaOf(call), call, limits);
}

}  // namespace

const Operator& ChainOperator() {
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
                   .plan_cpu = PlanChainCpu,
                   .plan_gpu = PlanChainGpu,
                   .order = Operator::Order::kAsInput};
  return *kChain;
}

Attributes ChainAttributes(const Formula& formula, const TensorInfo& output) {
  Ints ints;
  Floats numbers;
  for (const Term& term : formula.terms) {
    ints.insert(ints.end(), {static_cast<int>(term.code), static_cast<int>(term.dtype),
                             term.args[0], term.args[1], term.args[2], term.input, term.shift});
    numbers.insert(numbers.end(), term.numbers.begin(), term.numbers.end());
  }
  return {{"terms", std::move(ints)},
          {"numbers", std::move(numbers)},
          {"shape", output.shape()},
          {"channels", output.channels()}};
}

}  // namespace tensord::formula
