// The graph is built anew, in order. A node that is lowered is followed by a cast back to f32,
// which the next one that is lowered looks through.
#include "compiler/passes/precision_lowering.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/passes/movement.h"
#include "compiler/passes/winograd_limit.h"
#include "core/errors.h"
#include "kernels/conv/epilogue.h"

namespace tensord {
namespace {

Status Stays() { return {StatusCode::kUnimplemented, "it stays in f32"}; }

bool IsAllowed(const Node* node) { return gemm::AllowsHalfPrecision(node->attributes); }

// Whether the node's results are no larger than its inputs, or their sum or product.
bool IsMild(const Node& node) {
  constexpr std::string_view kNames[] = {
      "concat", "add",  "average_pool", "global_average_pool", "interpolate",  "relu",      "clip",
      "prelu",  "silu", "sigmoid",      "leaky_relu",          "hard_sigmoid", "hard_swish"};
  // A square is usually on its way to a norm, and may be large.
  if (node.is("multiply")) return node.inputs[0] != node.inputs[1];
  return std::ranges::count(kNames, node.op->description.name) > 0;
}

class Lowerer {
 public:
  explicit Lowerer(GraphBuilder& builder) : builder_(builder) {}

  StatusOr<std::vector<int>> Rewrite(const Node& node) {
    if (node.inputs.empty() || builder_.info(node.outputs[0]).dtype() != DType::kF32)
      return Stays();
    if (IsAllowed(&node)) return LowerProduct(node);
    std::vector<int> inputs = node.inputs;
    const size_t count = OnlyChoosesValues(node) ? 1 : IsMild(node) ? inputs.size() : 0;
    if (count == 0) return Stays();
    for (size_t i = 0; i < count; ++i) {
      const bool is_slope = i == 1 && node.is("prelu") && builder_.constant(inputs[i]) != nullptr;
      if (!is_slope && !widened_.contains(inputs[i])) return Stays();
      TD_ASSIGN_OR_RETURN(inputs[i], Narrow(inputs[i]));
    }
    return AddInHalf(node, inputs);
  }

 private:
  StatusOr<std::vector<int>> LowerProduct(const Node& node) {
    std::vector<int> inputs = node.inputs;
    if (builder_.constant(inputs[1]) == nullptr || builder_.info(inputs[1]).dtype() != DType::kF32)
      return Stays();
    const Shape& result = builder_.info(node.outputs[0]).shape();
    const int64_t channels = result.empty() ? 1 : node.is("matmul") ? result.back() : result[1];
    const int64_t terms = node.is("matmul") ? builder_.info(inputs[0]).shape().back()
                                            : builder_.info(inputs[1]).num_elements() /
                                                  std::max<int64_t>(channels, 1);
    if (terms > gemm::kMostHalfTerms) return Stays();
    // An addend that was made in f32, such as a mask of -1e9, may not fit. It is added afterward.
    std::optional<int> addend;
    for (size_t i = 1; i < inputs.size(); ++i) {
      if (builder_.constant(inputs[i]) != nullptr) {
        TD_ASSIGN_OR_RETURN(const double greatest, GreatestMagnitude(inputs[i]));
        if (!(greatest <= gemm::kMostHalfValue) || (i == 1 && greatest < gemm::kLeastHalfWeight))
          return Stays();
      } else if (!widened_.contains(inputs[i])) {
        const bool broadcasts = node.is("matmul") || i == gemm::kResidualInput;
        if (i + 1 < inputs.size() || !broadcasts ||
            node.attribute<std::string>("activation") != "none")
          return Stays();
        addend = inputs.back();
        inputs.pop_back();
      }
    }
    for (int& input : inputs) {
      TD_ASSIGN_OR_RETURN(input, Narrow(input));
    }
    TD_ASSIGN_OR_RETURN(const std::vector<int> outputs, AddInHalf(node, inputs));
    if (!addend) return outputs;
    TD_ASSIGN_OR_RETURN(const int sum, builder_.AddOne("add", {}, {outputs[0], *addend}));
    return std::vector{sum};
  }

  StatusOr<std::vector<int>> AddInHalf(const Node& node, const std::vector<int>& inputs) {
    TD_ASSIGN_OR_RETURN(std::vector<int> outputs, builder_.Add(*node.op, node.attributes, inputs));
    for (int& output : outputs) {
      const int half = output;
      TD_ASSIGN_OR_RETURN(output, builder_.AddOne("cast", {{"dtype", "f32"}}, {half}));
      widened_[output] = half;
    }
    return outputs;
  }

  // NaN if a value is.
  StatusOr<double> GreatestMagnitude(int constant) {
    double greatest = 0;
    for (const char* op : {"min", "max"}) {
      TD_ASSIGN_OR_RETURN(const int extreme, builder_.Fold(op, {}, {constant}));
      const double magnitude = std::abs(builder_.Numbers(extreme, 1).value_or(Floats{NAN})[0]);
      if (!(magnitude <= greatest)) greatest = magnitude;
    }
    return greatest;
  }

  StatusOr<int> Narrow(int value) {
    for (const auto* known : {&widened_, &narrowed_}) {
      if (const auto found = known->find(value); found != known->end()) return found->second;
    }
    const Attributes to_half = {{"dtype", "f16"}};
    TD_ASSIGN_OR_RETURN(const int half, builder_.constant(value) != nullptr
                                            ? builder_.Fold("cast", to_half, {value})
                                            : builder_.AddOne("cast", to_half, {value}));
    return narrowed_[value] = half;
  }

  GraphBuilder& builder_;
  // From values of f32 to their twins of f16: those that were made in f16, and the others.
  std::unordered_map<int, int> widened_;
  std::unordered_map<int, int> narrowed_;
};

}  // namespace

bool AllowsLowerPrecision(const GraphBuilder& builder) {
  return std::ranges::any_of(builder.nodes(), IsAllowed);
}

void LowerPrecision(GraphBuilder& builder) {
  if (!AllowsLowerPrecision(builder)) return;
  Lowerer lowerer(builder);
  builder.Rebuild([&](const Node& node) { return lowerer.Rewrite(node); });
  LimitWinogradTiles(builder);
}

}  // namespace tensord
