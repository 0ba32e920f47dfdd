#include "compiler/passes/pattern_fusion.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tensord {
namespace {

// The most operands that a product is taken apart into, which bounds the time for a step.
constexpr int kMaxFactors = 6;

bool Is(const Step* step, std::string_view op) {
  return step != nullptr && step->op->description.name == op;
}

// Constants are f32, and some exporters print them with only seven digits.
bool Near(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

// Steps are visited in order, so the parts of an idiom have been simplified before the whole.
class Matcher {
 public:
  explicit Matcher(Draft& draft) : draft_(draft) {}

  void BypassCasts(const Step& step) {
    std::vector<int> inputs = step.inputs;
    for (int& value : inputs) {
      const Step* cast = draft_.Producer(value);
      if (Is(cast, "cast") && draft_.info(cast->inputs[0]).dtype() == draft_.info(value).dtype())
        value = cast->inputs[0];
    }
    if (inputs != step.inputs) draft_.Replace(step, *step.op, step.attributes, inputs);
  }

  bool Simplify(const Step& step) {
    return draft_.info(step.outputs[0]).dtype() == DType::kF32 &&
           (Clip(step) || Activation(step) || Normalization(step) || Affine(step));
  }

 private:
  // A value and a constant that a step combines.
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
    if (draft_.constant(value) == nullptr) return std::nullopt;
    const std::optional<Floats> numbers = draft_.Numbers(value, 1);
    if (!numbers || numbers->empty() || std::isnan(numbers->front())) return std::nullopt;
    return numbers->front();
  }

  // For a commutative `op`.
  std::optional<WithScalar> Split(const Step* step, std::string_view op) const {
    for (int side = 0; Is(step, op) && side < 2; ++side) {
      if (const auto scalar = Scalar(step->inputs[1 - side]))
        return {{step->inputs[side], *scalar}};
    }
    return std::nullopt;
  }

  // The x of a value that is x + `addend`, or -1.
  int Less(int value, double addend) const {
    const auto sum = Split(draft_.Absorbable(value, "add"), "add");
    return sum && sum->scalar == addend ? sum->x : -1;
  }

  // The input of the step `op` that gives a value used just once, or -1.
  int Under(int value, std::string_view op) const {
    const Step* step = value < 0 ? nullptr : draft_.Absorbable(value, op);
    return step == nullptr ? -1 : step->inputs[0];
  }

  std::optional<Range> RangeOf(const Step* step) const {
    if (const auto bound = Split(step, "maximum")) return Range{bound->x, bound->scalar};
    if (const auto bound = Split(step, "minimum")) return Range{bound->x, -HUGE_VAL, bound->scalar};
    if (Is(step, "relu")) return Range{step->inputs[0], 0};
    if (!Is(step, "clip")) return std::nullopt;
    const Call call = {step->attributes};
    Range range = {step->inputs[0]};
    if (const auto* low = call.Find<double>("min")) range.low = *low;
    if (const auto* high = call.Find<double>("max")) range.high = *high;
    range.low = std::min(range.low, range.high);
    return range;
  }

  bool Clip(const Step& step) {
    std::optional<Range> range = RangeOf(&step);
    if (!range) return false;
    if (const auto inner = RangeOf(draft_.Producer(range->x));
        inner && draft_.uses(range->x) == 1) {
      range = {inner->x, std::clamp(inner->low, range->low, range->high),
               std::clamp(inner->high, range->low, range->high)};
    }
    if (range->low == 0 && range->high == HUGE_VAL)
      return draft_.Replace(step, "relu", {}, {range->x});
    return draft_.Replace(step, "clip", {{"min", range->low}, {"max", range->high}}, {range->x});
  }

  // Takes a step apart through multiplications, small powers and divisions by constants. It stops
  // at values that have other uses.
  bool Expand(const Step* step, Product& product, int& budget) const {
    std::vector<int> operands;
    if (Is(step, "multiply")) {
      operands = step->inputs;
    } else if (Is(step, "divide") || Is(step, "power")) {
      const std::optional<double> b = Scalar(step->inputs[1]);
      if (!b || (Is(step, "power") && *b != 2 && *b != 3)) return false;
      operands.assign(Is(step, "power") ? static_cast<size_t>(*b) : 1, step->inputs[0]);
      if (Is(step, "divide")) product.coefficient /= *b;
    } else {
      return false;
    }
    budget -= static_cast<int>(step->inputs.size()) - 1;
    for (const int value : operands) {
      if (const auto scalar = Scalar(value)) {
        product.coefficient *= *scalar;
      } else if (budget <= 0 || draft_.uses(value) != 1 ||
                 !Expand(draft_.Producer(value), product, budget)) {
        product.factors.push_back(value);
      }
    }
    return true;
  }

  // It has no factors if the step is no product.
  Product ProductOf(const Step* step) const {
    Product product;
    int budget = kMaxFactors;
    Expand(step, product, budget);
    return product;
  }

  // Whether a value is `coefficient` times x to the power of `count`.
  bool IsPower(int value, double coefficient, int x, size_t count) const {
    if (value < 0) return false;
    const Product product = ProductOf(draft_.Producer(value));
    return product.factors == std::vector<int>(count, x) && Near(product.coefficient, coefficient);
  }

  // sqrt(2 / pi) (x + 0.044715 x^3).
  bool IsTanhArgument(int value, int x) const {
    if (value < 0) return false;
    const Product product = ProductOf(draft_.Producer(value));
    if (product.factors.size() != 1 ||
        !Near(product.coefficient, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)) {
      return false;
    }
    const Step* sum = draft_.Absorbable(product.factors[0], "add");
    if (sum == nullptr || std::ranges::count(sum->inputs, x) != 1) return false;
    return IsPower(sum->inputs[sum->inputs[0] == x ? 1 : 0], 0.044715, x, 3);
  }

  // The x of a value that is clip(x + 3, 0, 6), or -1.
  int UnderRamp(int value) const {
    const auto range = RangeOf(draft_.Absorbable(value, "clip"));
    return range && range->low == 0 && range->high == 6 ? Less(range->x, 3) : -1;
  }

  // The step gives coefficient * x * gate.
  bool Gate(const Step& step, double coefficient, int x, int gate) {
    if (Near(coefficient, 1) && Under(gate, "sigmoid") == x)
      return draft_.Replace(step, "silu", {}, {x});
    if (Near(coefficient, 1) && Under(gate, "hard_sigmoid") == x) {
      const Call call = {draft_.Producer(gate)->attributes};
      return Near(call.Get<double>("alpha"), 1.0 / 6) && call.Get<double>("beta") == 0.5 &&
             draft_.Replace(step, "hard_swish", {}, {x});
    }
    if (Near(coefficient, 1.0 / 6) && UnderRamp(gate) == x)
      return draft_.Replace(step, "hard_swish", {}, {x});
    if (!Near(coefficient, 0.5)) return false;
    const int curve = Less(gate, 1);
    if (IsPower(Under(curve, "erf"), 1 / std::numbers::sqrt2, x, 1))
      return draft_.Replace(step, "gelu", {}, {x});
    return IsTanhArgument(Under(curve, "tanh"), x) &&
           draft_.Replace(step, "gelu", {{"approximate", true}}, {x});
  }

  bool Activation(const Step& step) {
    const auto [factors, coefficient] = ProductOf(&step);
    if (factors.size() == 2) {
      return Gate(step, coefficient, factors[0], factors[1]) ||
             Gate(step, coefficient, factors[1], factors[0]);
    }
    const int x = factors.size() == 1 && Near(coefficient, 1.0 / 6) ? UnderRamp(factors[0]) : -1;
    return x >= 0 && draft_.Replace(step, "hard_sigmoid", {{"alpha", 1.0 / 6}, {"beta", 0.5}}, {x});
  }

  // For a mean over the last axes that keeps the rank, minus their number; or else 0.
  int64_t MeanAxis(const Step* mean) const {
    if (!Is(mean, "mean")) return 0;
    const Shape& from = draft_.info(mean->inputs[0]).shape();
    const Shape& to = draft_.info(mean->outputs[0]).shape();
    if (from.size() != to.size()) return 0;
    const auto first = std::ranges::mismatch(from, to).in2;
    return std::all_of(first, to.end(), [](int64_t extent) { return extent == 1; })
               ? first - to.end()
               : 0;
  }

  // The x of a value that is x - mean(x) from `axis` on, or -1.
  int UnderCentering(int value, int64_t axis) const {
    const Step* difference = draft_.Producer(value);
    if (!Is(difference, "subtract")) return -1;
    const Step* mean = draft_.Producer(difference->inputs[1]);
    return MeanAxis(mean) == axis && mean->inputs[0] == difference->inputs[0] ? mean->inputs[0]
                                                                              : -1;
  }

  // The step gives top / bottom.
  bool Quotient(const Step& step, int top, int bottom) {
    const int radicand = Under(bottom, "sqrt");
    const auto sum = radicand < 0 ? std::nullopt : Split(draft_.Producer(radicand), "add");
    const Step* mean = sum ? draft_.Producer(sum->x) : nullptr;
    const int64_t axis = MeanAxis(mean);
    if (!sum || axis == 0) return false;
    const auto [factors, coefficient] = ProductOf(draft_.Producer(mean->inputs[0]));
    if (factors.size() != 2 || factors[0] != factors[1] || coefficient != 1) return false;
    // Some exporters subtract the mean twice, once for each use.
    const int x = UnderCentering(top, axis);
    const bool centered = x >= 0 && UnderCentering(factors[0], axis) == x;
    return (centered || factors[0] == top) &&
           draft_.Replace(step, "layer_norm",
                          {{"axis", axis}, {"epsilon", sum->scalar}, {"rms", !centered}},
                          {centered ? x : top});
  }

  bool Normalization(const Step& step) {
    if (Is(&step, "divide")) return Quotient(step, step.inputs[0], step.inputs[1]);
    for (int side = 0; Is(&step, "multiply") && side < 2; ++side) {
      const int inverse = step.inputs[1 - side];
      const Step* divide = draft_.Absorbable(inverse, "divide");
      const int bottom = divide != nullptr && Scalar(divide->inputs[0]) == 1
                             ? divide->inputs[1]
                             : Under(inverse, "reciprocal");
      if (Quotient(step, step.inputs[side], bottom)) return true;
    }
    return false;
  }

  // Gives a layer_norm the scale, or then the bias, that follows it.
  bool Affine(const Step& step) {
    const size_t inputs_before = Is(&step, "multiply") ? 1 : Is(&step, "add") ? 2 : 0;
    for (int side = 0; inputs_before > 0 && side < 2; ++side) {
      const Step* norm = draft_.Absorbable(step.inputs[side], "layer_norm");
      if (norm == nullptr || norm->inputs.size() != inputs_before) continue;
      const Shape& shape = draft_.info(norm->inputs[0]).shape();
      const int axis = *NormalizeAxis(Call{norm->attributes}.Get<int64_t>("axis"),
                                      static_cast<int>(shape.size()));
      std::vector<int> inputs = norm->inputs;
      inputs.push_back(step.inputs[1 - side]);
      if (draft_.info(inputs.back()).shape() == Shape(shape.begin() + axis, shape.end()))
        return draft_.Replace(step, *norm->op, norm->attributes, inputs);
    }
    return false;
  }

  Draft& draft_;
};

}  // namespace

void ReplaceIdioms(Draft& draft) {
  Matcher matcher(draft);
  // Matching counts uses, so all casts go first.
  for (const Step* step : draft.steps()) matcher.BypassCasts(*step);
  for (const Step* step : draft.steps()) matcher.Simplify(*step);
}

}  // namespace tensord
