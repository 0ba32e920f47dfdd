#include "compiler/passes/pattern_fusion.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tensord {
namespace {

// The most operands that a product is taken apart into, which bounds the time for a node.
constexpr int kMaxFactors = 6;

bool Is(const Node* node, std::string_view op) { return node != nullptr && node->is(op); }

// Constants are f32, and some exporters print them with only seven digits.
bool Near(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

// Nodes are visited in order, so the parts of a pattern have been simplified before the whole.
class Matcher {
 public:
  explicit Matcher(GraphBuilder& builder) : builder_(builder) {}

  void BypassCasts(const Node& node) {
    std::vector<int> inputs = node.inputs;
    for (int& value : inputs) {
      const Node* cast = builder_.Producer(value);
      if (Is(cast, "cast") &&
          builder_.info(cast->inputs[0]).dtype() == builder_.info(value).dtype())
        value = cast->inputs[0];
    }
    if (inputs != node.inputs) builder_.Replace(node, *node.op, node.attributes, inputs);
  }

  bool Simplify(const Node& node) {
    return builder_.info(node.outputs[0]).dtype() == DType::kF32 &&
           (Clip(node) || Activation(node) || Normalization(node) || Affine(node));
  }

 private:
  // A value and a constant that a node combines.
  struct WithScalar {
    int x;
    double scalar;
  };
  struct Range {
    int x;
    double low = -HUGE_VAL;
    double high = HUGE_VAL;
  };
  struct Product {
    std::vector<int> factors;
    double coefficient = 1;
  };

  std::optional<double> Scalar(int value) const {
    if (builder_.constant(value) == nullptr) return std::nullopt;
    const std::optional<Floats> numbers = builder_.Numbers(value, 1);
    if (!numbers || numbers->empty() || std::isnan(numbers->front())) return std::nullopt;
    return numbers->front();
  }

  // If `node` is the commutative `op` with a scalar constant on either side, returns both operands.
  std::optional<WithScalar> Split(const Node* node, std::string_view op) const {
    for (int side = 0; Is(node, op) && side < 2; ++side) {
      if (const auto scalar = Scalar(node->inputs[1 - side]))
        return {{node->inputs[side], *scalar}};
    }
    return std::nullopt;
  }

  // The x of a value that is x + `addend`, or -1.
  int Less(int value, double addend) const {
    const auto sum = Split(builder_.Absorbable(value, "add"), "add");
    return sum && sum->scalar == addend ? sum->x : -1;
  }

  // The input of the node `op` that gives a value used just once, or -1.
  int Under(int value, std::string_view op) const {
    const Node* node = value < 0 ? nullptr : builder_.Absorbable(value, op);
    return node == nullptr ? -1 : node->inputs[0];
  }

  std::optional<Range> RangeOf(const Node* node) const {
    if (const auto bound = Split(node, "maximum")) return Range{bound->x, bound->scalar};
    if (const auto bound = Split(node, "minimum")) return Range{bound->x, -HUGE_VAL, bound->scalar};
    if (Is(node, "relu")) return Range{node->inputs[0], 0};
    if (!Is(node, "clip")) return std::nullopt;
    const OpContext context = {node->attributes};
    Range range = {node->inputs[0]};
    if (const auto* low = context.Find<double>("min")) range.low = *low;
    if (const auto* high = context.Find<double>("max")) range.high = *high;
    range.low = std::min(range.low, range.high);
    return range;
  }

  bool Clip(const Node& node) {
    std::optional<Range> range = RangeOf(&node);
    if (!range) return false;
    if (const auto inner = RangeOf(builder_.Producer(range->x));
        inner && builder_.uses(range->x) == 1) {
      range = {inner->x, std::clamp(inner->low, range->low, range->high),
               std::clamp(inner->high, range->low, range->high)};
    }
    if (range->low == 0 && range->high == HUGE_VAL)
      return builder_.Replace(node, "relu", {}, {range->x});
    return builder_.Replace(node, "clip", {{"min", range->low}, {"max", range->high}}, {range->x});
  }

  // Takes a node apart through multiplications, small powers and divisions by constants. It stops
  // at values that have other uses.
  bool Expand(const Node* node, Product& product, int& budget) const {
    std::vector<int> operands;
    if (Is(node, "multiply")) {
      operands = node->inputs;
    } else if (Is(node, "divide") || Is(node, "power")) {
      const std::optional<double> b = Scalar(node->inputs[1]);
      if (!b || (Is(node, "power") && *b != 2 && *b != 3)) return false;
      operands.assign(Is(node, "power") ? static_cast<size_t>(*b) : 1, node->inputs[0]);
      if (Is(node, "divide")) product.coefficient /= *b;
    } else {
      return false;
    }
    budget -= static_cast<int>(node->inputs.size()) - 1;
    for (const int value : operands) {
      if (const auto scalar = Scalar(value)) {
        product.coefficient *= *scalar;
      } else if (budget <= 0 || builder_.uses(value) != 1 ||
                 !Expand(builder_.Producer(value), product, budget)) {
        product.factors.push_back(value);
      }
    }
    return true;
  }

  // The result has no factors if the node is not a multiplication, or something that Expand treats
  // as one.
  Product ProductOf(const Node* node) const {
    Product product;
    int budget = kMaxFactors;
    Expand(node, product, budget);
    return product;
  }

  // Whether a value is `coefficient` times x to the power of `count`.
  bool IsPower(int value, double coefficient, int x, size_t count) const {
    if (value < 0) return false;
    const Product product = ProductOf(builder_.Producer(value));
    return product.factors == std::vector<int>(count, x) && Near(product.coefficient, coefficient);
  }

  // sqrt(2 / pi) (x + 0.044715 x^3).
  bool IsTanhArgument(int value, int x) const {
    if (value < 0) return false;
    const Product product = ProductOf(builder_.Producer(value));
    if (product.factors.size() != 1 ||
        !Near(product.coefficient, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)) {
      return false;
    }
    const Node* sum = builder_.Absorbable(product.factors[0], "add");
    if (sum == nullptr || std::ranges::count(sum->inputs, x) != 1) return false;
    return IsPower(sum->inputs[sum->inputs[0] == x ? 1 : 0], 0.044715, x, 3);
  }

  // The x of a value that is clip(x + 3, 0, 6), or -1.
  int UnderRamp(int value) const {
    const auto range = RangeOf(builder_.Absorbable(value, "clip"));
    return range && range->low == 0 && range->high == 6 ? Less(range->x, 3) : -1;
  }

  // `node` computes coefficient * x * gate. Replaces it if that is silu, hard_swish or gelu.
  bool Gate(const Node& node, double coefficient, int x, int gate) {
    if (Near(coefficient, 1) && Under(gate, "sigmoid") == x)
      return builder_.Replace(node, "silu", {}, {x});
    if (Near(coefficient, 1) && Under(gate, "hard_sigmoid") == x) {
      const OpContext context = {builder_.Producer(gate)->attributes};
      return Near(context.Get<double>("alpha"), 1.0 / 6) && context.Get<double>("beta") == 0.5 &&
             builder_.Replace(node, "hard_swish", {}, {x});
    }
    if (Near(coefficient, 1.0 / 6) && UnderRamp(gate) == x)
      return builder_.Replace(node, "hard_swish", {}, {x});
    if (!Near(coefficient, 0.5)) return false;
    const int curve = Less(gate, 1);
    if (IsPower(Under(curve, "erf"), 1 / std::numbers::sqrt2, x, 1))
      return builder_.Replace(node, "gelu", {}, {x});
    return IsTanhArgument(Under(curve, "tanh"), x) &&
           builder_.Replace(node, "gelu", {{"approximate", true}}, {x});
  }

  bool Activation(const Node& node) {
    const auto [factors, coefficient] = ProductOf(&node);
    if (factors.size() == 2) {
      return Gate(node, coefficient, factors[0], factors[1]) ||
             Gate(node, coefficient, factors[1], factors[0]);
    }
    const int x = factors.size() == 1 && Near(coefficient, 1.0 / 6) ? UnderRamp(factors[0]) : -1;
    return x >= 0 &&
           builder_.Replace(node, "hard_sigmoid", {{"alpha", 1.0 / 6}, {"beta", 0.5}}, {x});
  }

  // For a mean over the last n axes that keeps the rank, returns -n; or else 0.
  int64_t MeanAxis(const Node* mean) const {
    if (!Is(mean, "mean")) return 0;
    const Shape& from = builder_.info(mean->inputs[0]).shape();
    const Shape& to = builder_.info(mean->outputs[0]).shape();
    if (from.size() != to.size()) return 0;
    const auto first = std::ranges::mismatch(from, to).in2;
    return std::all_of(first, to.end(), [](int64_t extent) { return extent == 1; })
               ? first - to.end()
               : 0;
  }

  // The x of a value that is x - mean(x) from `axis` on, or -1.
  int UnderCentering(int value, int64_t axis) const {
    const Node* difference = builder_.Producer(value);
    if (!Is(difference, "subtract")) return -1;
    const Node* mean = builder_.Producer(difference->inputs[1]);
    return MeanAxis(mean) == axis && mean->inputs[0] == difference->inputs[0] ? mean->inputs[0]
                                                                              : -1;
  }

  // `node` computes top / bottom. Replaces it if that is a layer or RMS normalization.
  bool Quotient(const Node& node, int top, int bottom) {
    const int radicand = Under(bottom, "sqrt");
    const auto sum = radicand < 0 ? std::nullopt : Split(builder_.Producer(radicand), "add");
    const Node* mean = sum ? builder_.Producer(sum->x) : nullptr;
    const int64_t axis = MeanAxis(mean);
    if (!sum || axis == 0) return false;
    const auto [factors, coefficient] = ProductOf(builder_.Producer(mean->inputs[0]));
    if (factors.size() != 2 || factors[0] != factors[1] || coefficient != 1) return false;
    // Some exporters subtract the mean twice, once for each use.
    const int x = UnderCentering(top, axis);
    const bool centered = x >= 0 && UnderCentering(factors[0], axis) == x;
    return (centered || factors[0] == top) &&
           builder_.Replace(node, "layer_norm",
                            {{"axis", axis}, {"epsilon", sum->scalar}, {"rms", !centered}},
                            {centered ? x : top});
  }

  bool Normalization(const Node& node) {
    if (Is(&node, "divide")) return Quotient(node, node.inputs[0], node.inputs[1]);
    for (int side = 0; Is(&node, "multiply") && side < 2; ++side) {
      const int inverse = node.inputs[1 - side];
      const Node* divide = builder_.Absorbable(inverse, "divide");
      const int bottom = divide != nullptr && Scalar(divide->inputs[0]) == 1
                             ? divide->inputs[1]
                             : Under(inverse, "reciprocal");
      if (Quotient(node, node.inputs[side], bottom)) return true;
    }
    return false;
  }

  // Gives a layer_norm the scale, or then the bias, that follows it.
  bool Affine(const Node& node) {
    const size_t inputs_before = Is(&node, "multiply") ? 1 : Is(&node, "add") ? 2 : 0;
    for (int side = 0; inputs_before > 0 && side < 2; ++side) {
      const Node* norm = builder_.Absorbable(node.inputs[side], "layer_norm");
      if (norm == nullptr || norm->inputs.size() != inputs_before) continue;
      const Shape& shape = builder_.info(norm->inputs[0]).shape();
      const int axis = *NormalizeAxis(OpContext{norm->attributes}.Get<int64_t>("axis"),
                                      static_cast<int>(shape.size()));
      std::vector<int> inputs = norm->inputs;
      inputs.push_back(node.inputs[1 - side]);
      if (builder_.info(inputs.back()).shape() == Shape(shape.begin() + axis, shape.end()))
        return builder_.Replace(node, *norm->op, norm->attributes, inputs);
    }
    return false;
  }

  GraphBuilder& builder_;
};

}  // namespace

void FusePatterns(GraphBuilder& builder) {
  Matcher matcher(builder);
  // Matching depends on how many uses a value has, so all needless casts are bypassed first.
  for (const Node* node : builder.nodes()) matcher.BypassCasts(*node);
  for (const Node* node : builder.nodes()) matcher.Simplify(*node);
}

}  // namespace tensord
