// The element-wise operators: descriptions, shape rules and formulas. kernels/formula/ has the
// reference and the kernels, which they share.
#include "kernels/ops/elementwise/elementwise.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/errors.h"
#include "kernels/formula/plans.h"

namespace tensord::ops::elementwise {
namespace {

using formula::Code;
using formula::Formula;
using enum Code;
using enum DType;

enum Kinds : uint8_t { kReals = 1, kIntegers = 2, kNumbers = 3, kBools = 4, kBits = 6, kAny = 7 };

std::vector<DType> TypesOf(Kinds kinds) {
  std::vector<DType> types;
  std::ranges::copy_if(kAllDTypes, std::back_inserter(types), [kinds](DType dtype) {
    const int kind = IsFloat(dtype) ? kReals : IsInteger(dtype) ? kIntegers : kBools;
    return (kinds & kind) != 0 && dtype != kComplex64;
  });
  return types;
}

StatusOr<Shape> Broadcast(const Call& call) {
  Shape shape;
  for (const TensorInfo& input : call.inputs) {
    const Shape before = shape;
    shape.insert(shape.begin(), std::max<int64_t>(input.rank() - std::ssize(shape), 0), 1);
    for (int i = 1; i <= input.rank(); ++i) {
      const int64_t given = input.shape().end()[-i];
      int64_t& extent = shape.end()[-i];
      if (extent == 1) extent = given;
      if (given == extent || given == 1) continue;
      return InvalidArgument(
          "the shapes %s and %s have extents %d and %d on axis %d; they must match, or one be 1",
          ShapeToString(before), ShapeToString(input.shape()), extent, given, -i);
    }
  }
  return shape;
}

// For operators whose last inputs are a and b.
StatusOr<Shape> CheckPair(const Call& call) {
  const DType a = call.inputs.end()[-2].dtype();
  const DType b = call.inputs.back().dtype();
  if (a == b) return Broadcast(call);
  return InvalidArgument("a has type %s but b has type %s; they must match", DTypeName(a),
                         DTypeName(b));
}

struct Row {
  const char* name;
  Code code;
  Kinds kinds;
  const char* help;
  bool swaps = false;  // The code takes b, then a.
};

// clang-format off
constexpr Row kBinary[] = {
    {"add", kAdd, kNumbers, "a + b. Inputs broadcast as in NumPy, and integers wrap."},
    {"subtract", kSubtract, kNumbers, "a - b."},
    {"multiply", kMultiply, kNumbers, "a * b."},
    {"divide", kDivide, kNumbers, "a / b. Integers truncate, and give 0 where b is 0."},
    {"minimum", kMinimum, kNumbers, "The smaller of a and b. NaN wins."},
    {"maximum", kMaximum, kNumbers, "The larger of a and b. NaN wins."},
    {"mod", kMod, kNumbers, "The remainder of a / b, with the sign of b."},
    {"fmod", kFmod, kNumbers, "The remainder of a / b, with the sign of a."},
    {"prelu", kPrelu, kNumbers, "a * b where a is negative, and a elsewhere."},
    {"equal", kEqual, kAny, "Whether a == b."},
    {"not_equal", kNotEqual, kAny, "Whether a != b."},
    {"less", kLess, kAny, "Whether a < b."},
    {"less_equal", kLessEqual, kAny, "Whether a <= b."},
    {"greater", kLess, kAny, "Whether a > b.", true},
    {"greater_equal", kLessEqual, kAny, "Whether a >= b.", true},
    {"logical_and", kAnd, kBools, "Whether both a and b are true."},
    {"logical_or", kOr, kBools, "Whether a or b is true."},
    {"logical_xor", kXor, kBools, "Whether just one of a and b is true."},
    {"bitwise_and", kAnd, kBits, "a & b."},
    {"bitwise_or", kOr, kBits, "The bits that are set in a or in b."},
    {"bitwise_xor", kXor, kBits, "a ^ b."},
    {"shift_left", kShiftLeft, kIntegers, "a << b. A count out of range shifts all bits out."},
    {"shift_right", kShiftRight, kIntegers, "a >> b, keeping the sign of a."},
};

constexpr Row kUnary[] = {
    {"logical_not", kIsZero, kBools, "Whether x is false."},
    {"bitwise_not", kNot, kBits, "Inverts each bit."},
    {"abs", kAbs, kNumbers, "The magnitude of each value."},
    {"negative", kNegative, kNumbers, "-x."},
    {"sign", kSign, kNumbers, "-1, 0 or 1, by the sign of x. NaN stays."},
    {"ceil", kCeil, kReals, "Rounds each value up to a whole number."},
    {"round", kRound, kReals, "Rounds each value to the nearest whole number, ties to even."},
    {"trunc", kTrunc, kReals, "Rounds each value toward zero."},
    {"reciprocal", kReciprocal, kReals, "1 / x."},
    {"sqrt", kSqrt, kReals, "The square root of each value."},
    {"exp", kExp, kReals, "e to the power of x."},
    {"expm1", kExpm1, kReals, "exp(x) - 1, accurate near 0."},
    {"log", kLog, kReals, "The natural logarithm of each value."},
    {"log1p", kLog1p, kReals, "log(1 + x), accurate near 0."},
    {"erf", kErf, kReals, "The error function of each value."},
    {"sin", kSin, kReals, "The sine of x, in radians."},
    {"cos", kCos, kReals, "The cosine of x, in radians."},
    {"tanh", kTanh, kReals, "The hyperbolic tangent of each value."},
    {"is_nan", kIsNan, kReals, "Whether x is NaN."},
    {"is_inf", kIsInf, kReals, "Whether x is infinite."},
    {"sigmoid", kSigmoid, kReals, "1 / (1 + exp(-x))."},
    {"silu", kSilu, kReals, "x * sigmoid(x)."},
    {"hard_swish", kHardSwish, kReals, "x * clip(x + 3, 0, 6) / 6."},
    {"softplus", kSoftplus, kReals, "log(1 + exp(x))."},
    {"softsign", kSoftsign, kReals, "x / (1 + abs(x))."},
    {"mish", kMish, kReals, "x * tanh(softplus(x))."},
};
// clang-format on

// `numbers` are at most two float attributes.
Function Unary(const Row& row, std::vector<AttributeDescription> numbers = {}) {
  const auto spell = [code = row.code, numbers](const Call& call) {
    std::array<double, 2> values = {};
    for (size_t i = 0; i < numbers.size(); ++i) values[i] = call.Get<double>(numbers[i].name);
    return formula::OfOne(code == kNot && call.inputs[0].dtype() == kBool ? kIsZero : code,
                          call.inputs[0].dtype(), values);
  };
  return {{.name = row.name,
           .help = row.help,
           .attributes = std::move(numbers),
           .types = TypesOf(row.kinds)},
          Broadcast,
          spell};
}

Function Binary(const Row& row) {
  const auto spell = [row](const Call& call) {
    Formula f;
    const int a = f.Input(0, call.inputs[0].dtype());
    const int b = f.Input(1, call.inputs[1].dtype());
    f.Add(row.code, row.swaps ? b : a, row.swaps ? a : b);
    return f;
  };
  return {{.name = row.name, .help = row.help, .inputs = {"a", "b"}, .types = TypesOf(row.kinds)},
          CheckPair,
          spell};
}

Formula Power(const Call& call) {
  const DType base = call.inputs[0].dtype();
  const DType exponent = call.inputs[1].dtype();
  Formula f;
  const int a = f.Input(0, base);
  const int b = f.Input(1, exponent);
  const auto raise_in = [&](DType dtype) {
    const int x = f.As(a, dtype);
    return f.As(f.Add(kPower, x, f.As(b, dtype)), base);
  };
  const DType real = base == kF64 || exponent == kF64 ? kF64 : kF32;
  if (base == exponent) {
    raise_in(base);
  } else if (IsFloat(base)) {
    raise_in(real);
  } else if (!IsFloat(exponent)) {
    raise_in(IsSignedInteger(exponent) ? kI64 : kU64);
  } else {
    // Whole powers of integers stay exact.
    const int is_whole = f.Add(kEqual, b, f.Add(kTrunc, b));
    const int exact = raise_in(kI64);
    f.Add(kSelect, {exact, raise_in(real), is_whole});
  }
  return f;
}

Formula Select(const Call& call) {
  Formula f;
  const DType dtype = call.inputs[1].dtype();
  f.Add(kSelect, {f.Input(1, dtype), f.Input(2, dtype), f.Input(0, kBool)});
  return f;
}

std::array<double, 2> BoundsOf(const Call& call) {
  const double* low = call.Find<double>("min");
  const double* high = call.Find<double>("max");
  return {low != nullptr ? *low : -HUGE_VAL, high != nullptr ? *high : HUGE_VAL};
}

StatusOr<Shape> CheckClip(const Call& call) {
  const auto [low, high] = BoundsOf(call);
  if (!std::isnan(low) && !std::isnan(high)) return Broadcast(call);
  return InvalidArgument("min is %g and max is %g; neither may be NaN", low, high);
}

Formula Cast(const Call& call) {
  Formula f;
  f.Cast(f.Input(0, call.inputs[0].dtype()), *ParseDType(call.Get<std::string>("dtype")));
  return f;
}

std::vector<Function> IrregularFunctions() {
  const auto number = [](const char* name, const char* help, std::optional<Attribute> otherwise) {
    return AttributeDescription{name, AttributeType::kFloat, help, false, std::move(otherwise)};
  };
  std::vector<std::string> type_names;
  for (const DType dtype : TypesOf(kAny)) type_names.emplace_back(DTypeName(dtype));
  return {
      Unary({"leaky_relu", kLeakyRelu, kReals, "alpha * x where x is negative, else x."},
            {number("alpha", "The slope below 0.", 0.01)}),
      Unary({"elu", kElu, kReals, "alpha * (exp(x) - 1) where x is negative, else x."},
            {number("alpha", "The scale below 0.", 1.0)}),
      Unary({"hard_sigmoid", kHardSigmoid, kReals, "clip(alpha * x + beta, 0, 1)."},
            {number("alpha", "The slope.", 0.2), number("beta", "The value at 0.", 0.5)}),
      {{.name = "relu", .help = "The larger of x and 0.", .types = TypesOf(kNumbers)},
       Broadcast,
       [](const Call& call) {
         return formula::OfOne(kClip, call.inputs[0].dtype(), {0, HUGE_VAL});
       }},
      {{.name = "gelu",
        .help = "x * (1 + erf(x / sqrt(2))) / 2.",
        .attributes = {{"approximate", AttributeType::kBool,
                        "Whether to use the usual formula with tanh.", false, false}},
        .types = TypesOf(kReals)},
       Broadcast,
       [](const Call& call) {
         return formula::OfOne(call.Get<bool>("approximate") ? kGeluByTanh : kGelu,
                               call.inputs[0].dtype());
       }},
      {{.name = "clip",
        .help = "Raises each value to min, then lowers it to max. NaN stays.",
        .attributes = {number("min", "The lowest result. By default there is none.", {}),
                       number("max", "The highest result. By default there is none.", {})},
        .types = TypesOf(kNumbers)},
       CheckClip,
       [](const Call& call) {
         return formula::OfOne(kClip, call.inputs[0].dtype(), BoundsOf(call));
       }},
      {{.name = "power",
        .help = "a to the power of b, in the type of a. b may have another type.",
        .inputs = {"a", "b"},
        .types = TypesOf(kNumbers)},
       Broadcast,
       Power},
      {{.name = "select",
        .help = "a where the condition holds, and b elsewhere.",
        .inputs = {"condition", "a", "b"},
        .types = TypesOf(kBools)},
       CheckPair,
       Select},
      {{.name = "cast",
        .help = "Converts each value. To an integer, floats truncate and saturate; integers wrap.",
        .attributes =
            {{"dtype", AttributeType::kString, "The output's type.", true, {}, type_names}},
        .types = TypesOf(kAny)},
       Broadcast,
       Cast}};
}

const std::map<std::string, Function, std::less<>>& Functions() {
  static const auto* const kAll = [] {
    auto* all = new std::map<std::string, Function, std::less<>>;
    const auto add = [all](const Function& f) { all->emplace(f.description.name, f); };
    for (const Row& row : kUnary) add(Unary(row));
    for (const Row& row : kBinary) add(Binary(row));
    std::ranges::for_each(IrregularFunctions(), add);
    std::ranges::for_each(QuantizationFunctions(), add);
    return all;
  }();
  return *kAll;
}

Outputs Infer(const Function& function, const Call& call) {
  int64_t channels = 1;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const TensorInfo& input = call.inputs[i];
    const std::string& name = function.description.inputs[i];
    if (input.quantization())
      return InvalidArgument("%s is quantized; it must be given as plain numbers", name);
    if (input.dtype() == kComplex64)
      return InvalidArgument("%s has type complex64; it must be real", name);
    if (channels == 1) channels = input.channels();
    if (input.channels() == channels || input.channels() == 1) continue;
    return InvalidArgument("%s has %d channels; it must have 1 or %d", name, input.channels(),
                           channels);
  }
  TD_ASSIGN_OR_RETURN(Shape shape, function.check(call));
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(function.spell(call).terms.back().dtype,
                                                           std::move(shape), channels));
  output.set_layout(std::ranges::max_element(call.inputs, {}, &TensorInfo::rank)->layout());
  return std::vector{output};
}

}  // namespace

std::vector<Operator> Operators() {
  std::vector<Operator> operators;
  for (const auto& entry : Functions()) {
    const Function& f = entry.second;
    operators.push_back(
        {.description = f.description,
         .infer = [&f](const Call& call) { return Infer(f, call); },
         .plan_cpu =
             [&f](const Call& call, IsaSet isa) {
               return formula::PlanCpu(f.description.name, f.spell(call), call, isa);
             },
         .plan_gpu =
             [&f](const Call& call, const GpuLimits& limits) {
               return formula::PlanGpu(f.description.name, f.spell(call), call, limits);
             },
         .order = Operator::Order::kAsInput,
         .formula = f.spell});
    operators.back().description.in_place = true;
  }
  return operators;
}

}  // namespace tensord::ops::elementwise
