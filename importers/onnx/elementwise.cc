// Converters for arithmetic, comparisons, activations and casts.
#include <cmath>
#include <numbers>

#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Values Unary(Node& n, Builder& b, const char* op) { return {b.Op(op, {n.Input(0)})}; }

// For a tensord operator that would turn integers into floats. ONNX's keeps the type, so integers
// are refused.
Values OfFloats(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  if (IsFloat(x->dtype) || x->is_unknown) return {b.Op(op, {x})};
  b.Refuse(std::string("on ") + DTypeName(x->dtype));
  return {b.Unknown()};
}

Values Binary(Node& n, Builder& b, const char* op) {
  n.Ignore({"broadcast"});  // Before opset 7. With no `axis`, it means NumPy's broadcasting.
  return {b.Op(op, {n.Input(0), n.Input(1)})};
}

// The result has the type of the base, whatever that of the exponent.
Values Pow(Node& n, Builder& b, const char* op) {
  n.Ignore({"broadcast"});
  const Value x = n.Input(0);
  const Value y = n.Input(1);
  const auto raise_in = [&](DType dtype) {
    return b.Cast(b.Op(op, {b.Cast(x, dtype), b.Cast(y, dtype)}), x->dtype);
  };
  const DType real = x->dtype == DType::kF64 || y->dtype == DType::kF64 ? DType::kF64 : DType::kF32;
  if (x->dtype == y->dtype) return {raise_in(x->dtype)};
  if (IsFloat(x->dtype)) return {raise_in(real)};
  if (!IsFloat(y->dtype)) return {raise_in(IsSignedInteger(y->dtype) ? DType::kI64 : DType::kU64)};
  // Whole powers of integers stay exact.
  const Value is_whole = b.Op("equal", {y, b.Op("trunc", {y})});
  return {b.Op("select", {is_whole, raise_in(DType::kI64), raise_in(real)})};
}

Value Chain(Builder& b, const char* op, const Values& inputs) {
  Value result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = b.Op(op, {result, inputs[i]});
  return result;
}

Values Variadic(Node& n, Builder& b, const char* op) { return {Chain(b, op, n.AllInputs())}; }

// In f32, for 16-bit floats, whose partial sums could overflow.
Value WideSum(Builder& b, Values inputs) {
  for (Value& input : inputs) input = Widen(b, input);
  return Chain(b, "add", inputs);
}

Values Sum(Node& n, Builder& b, const char* op) {
  const Values inputs = n.AllInputs();
  return {inputs.size() <= 2 ? Chain(b, op, inputs) : b.Cast(WideSum(b, inputs), inputs[0]->dtype)};
}

Values Mean(Node& n, Builder& b, const char* /*op*/) {
  const Values inputs = n.AllInputs();
  const Value mean = b.With("divide", WideSum(b, inputs), static_cast<double>(inputs.size()));
  return {b.Cast(mean, n.Input(0)->dtype)};
}

Values Mod(Node& n, Builder& b, const char* /*op*/) {
  return Binary(n, b, n.Flag("fmod") ? "fmod" : "mod");
}

Values BitShift(Node& n, Builder& b, const char* /*op*/) {
  if (!n.Has("direction")) return {n.Invalid("the attribute direction is required")};
  return Binary(n, b,
                n.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? "shift_left" : "shift_right");
}

Values Where(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0), n.Input(1), n.Input(2)})};
}

Values Clip(Node& n, Builder& b, const char* op) {
  Value x = n.Input(0);
  const Value low = n.InputOrList(1, "min");
  const Value high = n.InputOrList(2, "max");
  const auto is_fixed = [](Value limit) { return limit == nullptr || limit->is_fixed; };
  // Attributes let the daemon fuse it with a convolution, but a double cannot hold every i64.
  if (IsFloat(x->dtype) && is_fixed(low) && is_fixed(high))
    return {b.Op(op, {x}, {}, {{"min", low}, {"max", high}})};
  if (low != nullptr) x = b.Op("maximum", {x, b.Cast(low, x->dtype)});
  return {high != nullptr ? b.Op("minimum", {x, b.Cast(high, x->dtype)}) : x};
}

Values Cast(Node& n, Builder& b, const char* /*op*/) {
  n.Ignore({"saturate", "round_mode"});  // For 8-bit floats alone.
  return {b.Cast(n.Input(0), n.Type("to"))};
}

Values CastLike(Node& n, Builder& b, const char* /*op*/) {
  n.Ignore({"saturate", "round_mode"});
  const Value x = n.Input(0);
  return {n.Input(1)->is_unknown ? b.Unknown() : b.Cast(x, n.Input(1)->dtype)};
}

Values IsInf(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const bool negative = n.Flag("detect_negative", true);
  const bool positive = n.Flag("detect_positive", true);
  if (negative && positive) return {b.Op(op, {x})};
  return {b.With("equal", x, positive ? INFINITY : negative ? -INFINITY : NAN)};
}

Values LeakyRelu(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {{"alpha", n.Float("alpha", 0.01)}})};
}

Values Elu(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {{"alpha", n.Float("alpha", 1)}})};
}

Values HardSigmoid(Node& n, Builder& b, const char* op) {
  return {
      b.Op(op, {n.Input(0)}, {{"alpha", n.Float("alpha", 0.2)}, {"beta", n.Float("beta", 0.5)}})};
}

Value Gelu(Node& n, Builder& b, Value x) {
  return b.Op("gelu", {x}, {{"approximate", n.Choice("approximate", {"none", "tanh"}) == "tanh"}});
}

Value Selu(Node& n, Builder& b, Value x) {
  const Value elu = b.Op("elu", {x}, {{"alpha", n.Float("alpha", 1.67326319217681884765625)}});
  return b.With("multiply", elu, n.Float("gamma", 1.05070102214813232421875));
}

Value Celu(Node& n, Builder& b, Value x) {
  const double alpha = n.Float("alpha", 1);
  const Value curve = b.With("multiply", b.Op("expm1", {b.With("divide", x, alpha)}), alpha);
  return b.Op("select", {b.With("greater", x, 0), x, curve});
}

Value Swish(Node& n, Builder& b, Value x) {
  const double alpha = n.Float("alpha", 1);
  if (alpha == 1) return b.Op("silu", {x});
  return b.Op("multiply", {x, b.Op("sigmoid", {b.With("multiply", x, alpha)})});
}

Value SwiGlu(Node& n, Builder& b, Value x) {
  return b.Op("multiply", {Swish(n, b, x), Widen(b, n.Input(1))});
}

Value GeGlu(Node& n, Builder& b, Value x) {
  return b.Op("multiply", {Gelu(n, b, x), Widen(b, n.Input(1))});
}

Value ThresholdedRelu(Node& n, Builder& b, Value x) {
  return b.Op("select", {b.With("greater", x, n.Float("alpha", 1)), x, b.Scalar(0, x->dtype)});
}

Value Shrink(Node& n, Builder& b, Value x) {
  if (!IsFloat(x->dtype)) x = b.Cast(x, DType::kF64);
  const double limit = n.Float("lambd", 0.5);
  const double bias = n.Float("bias", 0);
  const Value above = b.Op(
      "select", {b.With("greater", x, limit), b.With("subtract", x, bias), b.Scalar(0, x->dtype)});
  return b.Op("select", {b.With("less", x, -limit), b.With("add", x, bias), above});
}

Value Tan(Node& /*n*/, Builder& b, Value x) {
  return b.Op("divide", {b.Op("sin", {x}), b.Op("cos", {x})});
}

// (f(x) `op` f(-x)) / 2
Value HalfOfPair(Builder& b, const char* f, const char* op, Value x) {
  return b.With("multiply", b.Op(op, {b.Op(f, {x}), b.Op(f, {b.Op("negative", {x})})}), 0.5);
}

// `near_zero` where |x| <= 80, and elsewhere exp(|x|) / 2 with the sign of `near_zero`. That is
// computed as exp(|x| / 2) / 2 * exp(|x| / 2), since exp(|x|) overflows before its half does.
Value WithFarTails(Builder& b, Value x, Value near_zero) {
  const Value magnitude = b.Op("abs", {x});
  const Value root = b.Op("exp", {b.With("multiply", magnitude, 0.5)});
  const Value far = b.Op("multiply", {b.With("multiply", root, 0.5), root});
  return b.Op("select", {b.With("greater", magnitude, 80),
                         b.Op("multiply", {b.Op("sign", {near_zero}), far}), near_zero});
}

Value Sinh(Node& /*n*/, Builder& b, Value x) {
  return WithFarTails(b, x, HalfOfPair(b, "expm1", "subtract", x));
}
Value Cosh(Node& /*n*/, Builder& b, Value x) {
  return WithFarTails(b, x, HalfOfPair(b, "exp", "add", x));
}
Value Atanh(Node& /*n*/, Builder& b, Value x) { return HalfOfPair(b, "log1p", "subtract", x); }

// From a rough start, each step of Newton's method on sin(y) - t cos(y) triples the digits.
Value Atan(Node& /*n*/, Builder& b, Value x) {
  const Value magnitude = b.Op("abs", {x});
  const Value t = b.Op("minimum", {magnitude, b.Op("reciprocal", {magnitude})});
  Value y =
      b.Op("divide", {t, b.With("add", b.With("multiply", b.Op("multiply", {t, t}), 0.28), 1)});
  for (int step = 0; step < (x->dtype == DType::kF64 ? 2 : 1); ++step) {
    const Value sine = b.Op("sin", {y});
    const Value cosine = b.Op("cos", {y});
    const Value error = b.Op("subtract", {sine, b.Op("multiply", {t, cosine})});
    y = b.Op("subtract",
             {y, b.Op("divide", {error, b.Op("add", {cosine, b.Op("multiply", {t, sine})})})});
  }
  const Value rest = b.Op("subtract", {b.Scalar(std::numbers::pi / 2, x->dtype), y});
  return b.Op("multiply",
              {b.Op("sign", {x}), b.Op("select", {b.With("greater", magnitude, 1), rest, y})});
}

Value OneLess(Builder& b, Value x) { return b.Op("subtract", {b.Scalar(1, x->dtype), x}); }

Value Asin(Node& n, Builder& b, Value x) {
  const Value cosine = b.Op("sqrt", {b.Op("multiply", {OneLess(b, x), b.With("add", x, 1)})});
  return Atan(n, b, b.Op("divide", {x, cosine}));
}

Value Acos(Node& n, Builder& b, Value x) {
  const Value half =
      Atan(n, b, b.Op("sqrt", {b.Op("divide", {OneLess(b, x), b.With("add", x, 1)})}));
  return b.With("multiply", half, 2);
}

// log1p(excess), or log(2 x) where x is so large that its square could overflow.
Value LogNearOne(Builder& b, Value x, Value excess) {
  return b.Op("select",
              {b.With("greater", x, 0x1p28), b.With("add", b.Op("log", {x}), std::numbers::ln2),
               b.Op("log1p", {excess})});
}

Value Asinh(Node& /*n*/, Builder& b, Value x) {
  const Value magnitude = b.Op("abs", {x});
  const Value square = b.Op("multiply", {x, x});
  const Value rest =
      b.Op("divide", {square, b.With("add", b.Op("sqrt", {b.With("add", square, 1)}), 1)});
  return b.Op("multiply",
              {b.Op("sign", {x}), LogNearOne(b, magnitude, b.Op("add", {magnitude, rest}))});
}

Value Acosh(Node& /*n*/, Builder& b, Value x) {
  const Value t = b.With("subtract", x, 1);
  const Value root = b.Op("multiply", {b.Op("sqrt", {t}), b.Op("sqrt", {b.With("add", x, 1)})});
  return LogNearOne(b, x, b.Op("add", {t, root}));
}

// Makes a converter of a function of one input, which it computes in f32 for 16-bit floats.
template <Value (*kFormula)(Node&, Builder&, Value)>
Values Formula(Node& n, Builder& b, const char* /*op*/) {
  const Value x = n.Input(0);
  return {b.Cast(kFormula(n, b, Widen(b, x)), x->dtype)};
}

Values Dropout(Node& n, Builder& b, const char* /*op*/) {
  const Value x = n.Input(0);
  n.Ignore({"seed"});
  const Value ratio = n.InputOrList(1, "ratio");
  const Value mode = n.Optional(2);
  const bool may_train =
      n.opset() < 7 ? !n.Flag("is_test") : mode != nullptr && IntsOf(mode) != Ints{0};
  if (may_train && FloatsOf(ratio) != Floats{0}) b.Refuse("in training");
  if (n.num_outputs() < 2) return {x};
  const Value kept = b.Scalar(1, n.opset() < 10 ? x->dtype : DType::kBool);
  return {x, b.Op("expand", {kept}, {}, {{"shape", ShapeOf(b, x)}})};
}

constexpr Converter kConverters[] = {
    {"Abs", Unary, "abs"},
    {"Acos", Formula<Acos>},
    {"Acosh", Formula<Acosh>},
    {"Add", Binary, "add"},
    {"And", Binary, "logical_and"},
    {"Asin", Formula<Asin>},
    {"Asinh", Formula<Asinh>},
    {"Atan", Formula<Atan>},
    {"Atanh", Formula<Atanh>},
    {"BitShift", BitShift},
    {"BitwiseAnd", Binary, "bitwise_and"},
    {"BitwiseNot", Unary, "bitwise_not"},
    {"BitwiseOr", Binary, "bitwise_or"},
    {"BitwiseXor", Binary, "bitwise_xor"},
    {"Cast", Cast, nullptr, 6},
    {"CastLike", CastLike},
    {"Ceil", Unary, "ceil"},
    {"Celu", Formula<Celu>},
    {"Clip", Clip, "clip"},
    {"Cos", OfFloats, "cos"},
    {"Cosh", Formula<Cosh>},
    {"Div", Binary, "divide"},
    {"Dropout", Dropout},
    {"Elu", Elu, "elu"},
    {"Equal", Binary, "equal"},
    {"Erf", OfFloats, "erf"},
    {"Exp", OfFloats, "exp"},
    {"Expm1", OfFloats, "expm1"},
    {"Floor", Unary, "floor"},
    {"GeGLU", Formula<GeGlu>},
    {"Gelu", Formula<Gelu>},
    {"Greater", Binary, "greater"},
    {"GreaterOrEqual", Binary, "greater_equal"},
    {"HardSigmoid", HardSigmoid, "hard_sigmoid"},
    {"HardSwish", OfFloats, "hard_swish"},
    {"IsInf", IsInf, "is_inf"},
    {"IsNaN", Unary, "is_nan"},
    {"LeakyRelu", LeakyRelu, "leaky_relu"},
    {"Less", Binary, "less"},
    {"LessOrEqual", Binary, "less_equal"},
    {"Log1p", OfFloats, "log1p"},
    {"Max", Variadic, "maximum"},
    {"Mean", Mean},
    {"Min", Variadic, "minimum"},
    {"Mish", OfFloats, "mish"},
    {"Mod", Mod},
    {"Mul", Binary, "multiply"},
    {"Neg", Unary, "negative"},
    {"Not", Unary, "logical_not"},
    {"Or", Binary, "logical_or"},
    {"PRelu", Binary, "prelu", 7},
    {"Pow", Pow, "power"},
    {"Reciprocal", OfFloats, "reciprocal"},
    {"Relu", Unary, "relu"},
    {"Round", Unary, "round"},
    {"Selu", Formula<Selu>, nullptr, 6},
    {"Shrink", Formula<Shrink>},
    {"Sigmoid", OfFloats, "sigmoid"},
    {"Sign", Unary, "sign"},
    {"Sin", OfFloats, "sin"},
    {"Sinh", Formula<Sinh>},
    {"Softplus", OfFloats, "softplus"},
    {"Softsign", OfFloats, "softsign"},
    {"Sqrt", OfFloats, "sqrt"},
    {"Sub", Binary, "subtract"},
    {"Sum", Sum, "add"},
    {"SwiGLU", Formula<SwiGlu>},
    {"Swish", Formula<Swish>},
    {"Tan", Formula<Tan>},
    {"Tanh", OfFloats, "tanh"},
    {"ThresholdedRelu", Formula<ThresholdedRelu>},
    {"Where", Where, "select"},
    {"Xor", Binary, "logical_xor"},
};

}  // namespace

std::span<const Converter> ElementwiseConverters() { return kConverters; }

}  // namespace tensord::importer
