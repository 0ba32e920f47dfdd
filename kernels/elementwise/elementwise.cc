// The element-wise operators: descriptions, shape rules and expressions. They all share the
// reference and the kernels that plans.h declares.
#include "kernels/elementwise/elementwise.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/base/promotion.h"
#include "kernels/elementwise/plans.h"
#include "kernels/elementwise/typing.h"
#include "kernels/quantized/conversion.h"

namespace tensord::ops::elementwise {
namespace {

using expr::Expr;
using expr::Opcode;
using enum Opcode;
using enum DType;
using enum Typing;

StatusOr<Shape> Broadcast(const OpContext& context) { return BroadcastShape(context.inputs); }

struct Row {
  const char* name;
  Opcode code;
  Typing typing;
  const char* help;
  bool swaps = false;  // The opcode takes b, then a.
};

// clang-format off
constexpr Row kBinary[] = {
    {"add", kAdd, kCommon, "a + b. Inputs broadcast and are promoted as in NumPy. Integers wrap."},
    {"subtract", kSubtract, kNumeric, "a - b."},
    {"multiply", kMultiply, kCommon, "a * b."},
    {"divide", kDivide, kQuotient, "a / b. Integers give f64, or truncate to an integer dtype."},
    {"power", kPower, kBoolAsByte, "a to the power of b. Of integers, a negative b needs a dtype."},
    {"minimum", kMinimum, kCommon, "The smaller of a and b. NaN wins."},
    {"maximum", kMaximum, kCommon, "The larger of a and b. NaN wins."},
    {"mod", kMod, kBoolAsByte, "The remainder of a / b, with the sign of b."},
    {"fmod", kFmod, kBoolAsByte, "The remainder of a / b, with the sign of a."},
    {"prelu", kPrelu, kBoolAsByte, "a * b where a is negative, and a elsewhere."},
    {"equal", kEqual, kTest, "Whether a == b."},
    {"not_equal", kNotEqual, kTest, "Whether a != b."},
    {"less", kLess, kTest, "Whether a < b."},
    {"less_equal", kLessEqual, kTest, "Whether a <= b."},
    {"greater", kLess, kTest, "Whether a > b.", true},
    {"greater_equal", kLessEqual, kTest, "Whether a >= b.", true},
    {"logical_and", kAnd, kLogical, "Whether both a and b are true."},
    {"logical_or", kOr, kLogical, "Whether a or b is true."},
    {"logical_xor", kXor, kLogical, "Whether just one of a and b is true."},
    {"bitwise_and", kAnd, kBitwise, "a & b."},
    {"bitwise_or", kOr, kBitwise, "The bits that are set in a or in b."},
    {"bitwise_xor", kXor, kBitwise, "a ^ b."},
    {"shift_left", kShiftLeft, kShift, "a << b. A count out of range shifts all bits out."},
    {"shift_right", kShiftRight, kShift, "a >> b, keeping the sign of a."},
};

constexpr Row kUnary[] = {
    {"logical_not", kIsZero, kLogical, "Whether x is false."},
    {"bitwise_not", kNot, kBitwise, "Inverts each bit."},
    {"abs", kAbs, kCommon, "The magnitude of each value."},
    {"negative", kNegative, kNumeric, "-x."},
    {"sign", kSign, kNumeric, "-1, 0 or 1, by the sign of x. NaN stays."},
    {"ceil", kCeil, kCommon, "Rounds each value up to a whole number."},
    {"round", kRound, kBoolAsFloat, "Rounds each value to the nearest whole number, ties to even."},
    {"trunc", kTrunc, kCommon, "Rounds each value toward zero."},
    {"reciprocal", kReciprocal, kBoolAsByte, "1 / x. Integers truncate."},
    {"sqrt", kSqrt, kReal, "The square root of each value."},
    {"exp", kExp, kReal, "e to the power of x."},
    {"expm1", kExpm1, kReal, "exp(x) - 1, accurate near 0."},
    {"log", kLog, kReal, "The natural logarithm of each value."},
    {"log1p", kLog1p, kReal, "log(1 + x), accurate near 0."},
    {"erf", kErf, kReal, "The error function of each value."},
    {"sin", kSin, kReal, "The sine of x, in radians."},
    {"cos", kCos, kReal, "The cosine of x, in radians."},
    {"tanh", kTanh, kReal, "The hyperbolic tangent of each value."},
    {"is_nan", kIsNan, kTest, "Whether x is NaN."},
    {"is_inf", kIsInf, kTest, "Whether x is infinite."},
    {"sigmoid", kSigmoid, kReal, "1 / (1 + exp(-x))."},
    {"silu", kSilu, kReal, "x * sigmoid(x)."},
    {"hard_swish", kHardSwish, kReal, "x * clip(x + 3, 0, 6) / 6."},
    {"softplus", kSoftplus, kReal, "log(1 + exp(x))."},
    {"softsign", kSoftsign, kReal, "x / (1 + abs(x))."},
    {"mish", kMish, kReal, "x * tanh(softplus(x))."},
};
// clang-format on

// The opcode that does the work of `code` on a type that has no such arithmetic.
Opcode CodeFor(Opcode code, DType dtype) {
  if (dtype == kBool && code == kAdd) return kOr;
  if (dtype == kBool && code == kMultiply) return kAnd;
  return dtype == kBool && code == kNot ? kIsZero : code;
}

int AddUnary(Expr& f, Opcode code, int x, std::array<double, 2> numbers) {
  const DType dtype = f.nodes[x].dtype;
  if (!IsFloat(dtype)) {
    if (code == kIsNan || code == kIsInf) return f.Add(kNotEqual, x, x);
    if (code == kCeil || code == kRound || code == kTrunc) return f.Cast(x, dtype);
    if (code == kReciprocal) return f.Add(kDivide, f.Cast(f.Add(kEqual, x, x), dtype), x);
  }
  return f.Add(CodeFor(code, dtype), {x, -1, -1}, numbers);
}

// No type holds both an i64 and a u64. A negative number compares with any u64 as it does with 0.
int CompareAcrossSigns(Expr& f, Opcode code, int a, int b) {
  const bool signed_first = f.nodes[b].dtype == kU64;
  const auto compare = [&](int from_signed, int from_unsigned) {
    return signed_first ? f.Add(code, from_signed, from_unsigned)
                        : f.Add(code, from_unsigned, from_signed);
  };
  const int x = f.As(signed_first ? a : b, kI64);
  const int zero = f.Add(kXor, x, x);
  const int if_negative = compare(x, zero);
  const int otherwise = compare(f.Cast(x, kU64), signed_first ? b : a);
  return f.Add(kSelect, {if_negative, otherwise, f.Add(kLess, x, zero)});
}

// An operator whose types follow `typing`. add(expr, context, working) appends its nodes to an Expr
// that holds the inputs in their own types; `working` is the type to compute in.
template <typename Add>
Function Typed(OperatorDescription description, Typing typing, const Add& add) {
  description.types = InputTypes(typing);
  if (TakesDType(typing)) description.attributes.push_back(DTypeAttribute(typing, false));
  const auto check = [typing](const OpContext& context) -> StatusOr<Shape> {
    TD_RETURN_IF_ERROR(ChooseTypes(typing, context).status());
    return Broadcast(context);
  };
  const auto spell = [typing, add](const OpContext& context) {
    const Types types = *ChooseTypes(typing, context);
    Expr f;
    for (int i = 0; i < std::ssize(context.inputs); ++i) f.Input(i, context.inputs[i].dtype());
    f.As(add(f, context, types.working), types.result);
    return f;
  };
  return {std::move(description), check, spell};
}

// `numbers` are at most two float attributes.
Function Unary(const Row& row, const std::vector<AttributeDescription>& numbers = {}) {
  const auto add = [code = row.code, numbers](Expr& f, const OpContext& context, DType working) {
    std::array<double, 2> values = {};
    for (size_t i = 0; i < numbers.size(); ++i) values[i] = context.Get<double>(numbers[i].name);
    return AddUnary(f, code, f.As(0, working), values);
  };
  return Typed({.name = row.name, .help = row.help, .attributes = numbers}, row.typing, add);
}

Function Binary(const Row& row) {
  const auto add = [row](Expr& f, const OpContext& context, DType working) {
    const int a = row.swaps ? 1 : 0;
    const int b = 1 - a;
    if (row.typing == kTest && IsFloat(working) && IsInteger(context.inputs[a].dtype()) &&
        IsInteger(context.inputs[b].dtype())) {
      return CompareAcrossSigns(f, row.code, a, b);
    }
    const int first = f.As(a, working);
    return f.Add(CodeFor(row.code, working), first, f.As(b, working));
  };
  return Typed({.name = row.name, .help = row.help, .inputs = {"a", "b"}}, row.typing, add);
}

Expr Select(const OpContext& context) {
  const DType dtype = Promote(context.inputs[1].dtype(), context.inputs[2].dtype());
  Expr f;
  const auto input = [&](int i, DType as) {
    return f.As(f.Input(i, context.inputs[i].dtype()), as);
  };
  f.Add(kSelect, {input(1, dtype), input(2, dtype), input(0, kBool)});
  return f;
}

std::array<double, 2> BoundsOf(const OpContext& context) {
  const double* low = context.Find<double>("min");
  const double* high = context.Find<double>("max");
  return {low != nullptr ? *low : -HUGE_VAL, high != nullptr ? *high : HUGE_VAL};
}

StatusOr<Shape> CheckClip(const OpContext& context) {
  const auto [low, high] = BoundsOf(context);
  if (!std::isnan(low) && !std::isnan(high)) return Broadcast(context);
  return InvalidArgument("min is %g and max is %g; neither may be NaN", low, high);
}

Expr Clip(const OpContext& context) {
  const std::array<double, 2> bounds = BoundsOf(context);
  const bool real = context.Get<bool>("float_bounds") ||
                    std::ranges::any_of(bounds, [](double x) { return x != std::trunc(x); });
  const DType given = context.inputs[0].dtype();
  const DType dtype = real ? QuotientOf(given) : given == kBool ? kI64 : given;
  Expr f;
  f.Add(kClip, {f.As(f.Input(0, given), dtype), -1, -1}, bounds);
  return f;
}

StatusOr<Shape> CheckCast(const OpContext& context) {
  const DType from = context.inputs[0].dtype();
  const DType to = *ParseDType(context.Get<std::string>("dtype"));
  if (!context.Get<bool>("same_kind") || KindOf(to) >= KindOf(from)) return Broadcast(context);
  return InvalidArgument("an output of type %s cannot hold a result of type %s", DTypeName(to),
                         DTypeName(from));
}

Expr Cast(const OpContext& context) {
  Expr f;
  f.Cast(f.Input(0, context.inputs[0].dtype()), *ParseDType(context.Get<std::string>("dtype")));
  return f;
}

std::vector<Function> IrregularFunctions() {
  const auto number = [](const char* name, const char* help, std::optional<Attribute> otherwise) {
    return AttributeDescription{name, AttributeType::kFloat, help, false, std::move(otherwise)};
  };
  std::vector<DType> numbers = InputTypes(kCommon);
  std::erase(numbers, kBool);
  return {
      Unary({"leaky_relu", kLeakyRelu, kReal, "alpha * x where x is negative, else x."},
            {number("alpha", "The slope below 0.", 0.01)}),
      Unary({"elu", kElu, kReal, "alpha * (exp(x) - 1) where x is negative, else x."},
            {number("alpha", "The scale below 0.", 1.0)}),
      Unary({"hard_sigmoid", kHardSigmoid, kReal, "clip(alpha * x + beta, 0, 1)."},
            {number("alpha", "The slope.", 0.2), number("beta", "The value at 0.", 0.5)}),
      {{.name = "relu", .help = "The larger of x and 0.", .types = numbers},
       Broadcast,
       [](const OpContext& context) {
         return expr::OfOne(kClip, context.inputs[0].dtype(), {0, HUGE_VAL});
       }},
      Typed({.name = "gelu",
             .help = "x * (1 + erf(x / sqrt(2))) / 2.",
             .attributes = {{"approximate", AttributeType::kBool,
                             "Whether to use the usual formula with tanh.", false, false}}},
            kReal,
            [](Expr& f, const OpContext& context, DType working) {
              return f.Add(context.Get<bool>("approximate") ? kGeluByTanh : kGelu,
                           f.As(0, working));
            }),
      {{.name = "clip",
        .help = "Raises each value to min, then lowers it to max. NaN stays.",
        .attributes = {number("min", "The lowest result. By default there is none.", {}),
                       number("max", "The highest result. By default there is none.", {}),
                       {"float_bounds", AttributeType::kBool,
                        "Whether integers give f64 even if no bound has a fraction.", false,
                        false}},
        .types = InputTypes(kCommon)},
       CheckClip,
       Clip},
      {{.name = "select",
        .help = "a where the condition is not 0, and b elsewhere.",
        .inputs = {"condition", "a", "b"},
        .types = InputTypes(kCommon)},
       Broadcast,
       Select},
      {{.name = "cast",
        .help = "Converts each value. To an integer, floats truncate and saturate; integers wrap.",
        .attributes = {DTypeAttribute(kCommon, true),
                       {"same_kind", AttributeType::kBool,
                        "Whether to refuse to make integers of floats, or bool of either.", false,
                        false}},
        .types = InputTypes(kCommon)},
       CheckCast,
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

Outputs Infer(const Function& function, const OpContext& context) {
  int64_t channels = 1;
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const TensorInfo& input = context.inputs[i];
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
  TD_ASSIGN_OR_RETURN(Shape shape, function.check(context));
  TD_ASSIGN_OR_RETURN(
      TensorInfo output,
      TensorInfo::Dense(function.spell(context).nodes.back().dtype, std::move(shape), channels));
  output.set_layout(std::ranges::max_element(context.inputs, {}, &TensorInfo::rank)->layout());
  return std::vector{output};
}

}  // namespace

std::vector<Operator> Operators() {
  std::vector<Operator> operators;
  for (const auto& entry : Functions()) {
    const Function& f = entry.second;
    operators.push_back(
        {.description = f.description,
         .infer = [&f](const OpContext& context) { return Infer(f, context); },
         .plan_cpu =
             [&f](const OpContext& context, IsaSet isa) {
               std::optional<CpuPlan> own;
               if (f.description.name.ends_with("quantize"))
                 own = quantized::PlanConversion(context, isa);
               return own ? *std::move(own)
                          : expr::PlanCpu(f.description.name, f.spell(context), context, isa);
             },
         .plan_gpu =
             [&f](const OpContext& context, const GpuLimits& limits) {
               return expr::PlanGpu(f.description.name, f.spell(context), context, limits);
             },
         .order = Operator::Order::kAsInput,
         .expr = f.spell});
    operators.back().description.in_place = true;
  }
  return operators;
}

}  // namespace tensord::ops::elementwise
