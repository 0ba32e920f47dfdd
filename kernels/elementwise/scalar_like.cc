// scalar_like: a number in the type that NumPy gives a Python number beside a tensor, for programs
// whose inputs may have any type. It is made while planning, so it needs no kernels.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <variant>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/element.h"
#include "core/errors.h"
#include "core/text.h"
#include "kernels/base/operator.h"
#include "kernels/base/promotion.h"
#include "kernels/base/widening.h"

namespace tensord::ops::scalar_like {
namespace {

// A whole number has the first of these types that holds it.
using Number = std::variant<int64_t, uint64_t, double>;

StatusOr<Number> NumberOf(const OpContext& context) {
  const auto* value = context.Find<double>("value");
  const auto* integer = context.Find<int64_t>("integer");
  const auto* digits = context.Find<std::string>("digits");
  if (std::ranges::count(std::array{value != nullptr, integer != nullptr, digits != nullptr},
                         true) != 1)
    return InvalidArgument("just one of value, integer and digits must be given");
  if (value != nullptr) return Number(*value);
  if (integer != nullptr) return Number(*integer);
  if (int64_t number = 0; absl::SimpleAtoi(*digits, &number)) return Number(number);
  if (uint64_t number = 0; absl::SimpleAtoi(*digits, &number)) return Number(number);
  double rounded = 0;
  if (digits->find_first_not_of("-0123456789") != std::string::npos ||
      !absl::SimpleAtod(*digits, &rounded))
    return InvalidArgument("digits is %s; it must be a whole number", Quoted(*digits));
  return Number(rounded);
}

bool Fits(const Number& number, DType dtype) {
  if (!IsInteger(dtype)) return IsFloat(dtype);
  const auto* small = std::get_if<int64_t>(&number);
  if (small == nullptr) return dtype == DType::kU64 && std::holds_alternative<uint64_t>(number);
  return *small < 0 ? *small >= LowestOf(dtype) : static_cast<uint64_t>(*small) <= HighestOf(dtype);
}

Outputs Infer(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Number number, NumberOf(context));
  if (context.inputs[0].quantization())
    return InvalidArgument("x is quantized; dequantize it first");
  DType dtype = context.inputs[0].dtype();
  if (context.Find<double>("value") != nullptr) {
    dtype = QuotientOf(dtype);
  } else if (dtype == DType::kBool) {
    dtype = DType::kI64;
  }
  if (!Fits(number, dtype)) {
    if (context.Get<std::string>("overflow") == "refuse") {
      const std::string text = std::visit([](auto x) { return absl::StrCat(x); }, number);
      return InvalidArgument("%s does not fit the type of x, %s", text, DTypeName(dtype));
    }
    dtype = std::array{DType::kI64, DType::kU64, DType::kF64}[number.index()];
  }
  TD_ASSIGN_OR_RETURN(const TensorInfo output, TensorInfo::Dense(dtype, {}));
  return std::vector{output};
}

CpuPlan PlanCpu(const OpContext& context, IsaSet /*isa*/) {
  const TensorInfo& output = context.outputs[0];
  std::vector<std::byte> bytes(SizeOf(output.dtype()));
  Number number = *NumberOf(context);
  // A whole number too large for 64 bits becomes an infinity, since rounding could make it equal to
  // an integer that it is compared with.
  if (std::holds_alternative<double>(number) && context.Find<std::string>("digits") != nullptr &&
      !IsFloat(context.inputs[0].dtype()) && context.Get<std::string>("overflow") == "compare") {
    number = std::copysign(HUGE_VAL, std::get<double>(number));
  }
  std::visit([&](auto x) { StoreAs(output.dtype(), x, bytes.data()); }, number);
  const auto run = [bytes, offset = output.offset()](const CpuOperands& operands, const Window&) {
    std::memcpy(operands.outputs[0] + offset, bytes.data(), bytes.size());
  };
  return {.kernel = "scalar/scalar_like",
          .loops = {{.window = Window::Over(output, output), .run = run}}};
}

StatusOr<GpuPlan> PlanGpu(const OpContext& /*context*/, const GpuLimits& /*limits*/) {
  return Status(StatusCode::kUnimplemented, "scalar_like is made while planning");
}

}  // namespace

std::vector<Operator> Operators() {
  return {
      {.description =
           {.name = "scalar_like",
            .help = "A number with the type of x, whose values it does not read.",
            .attributes = {{.name = "value",
                            .type = AttributeType::kFloat,
                            .help = "The number. It is f64 unless x is of floats."},
                           {.name = "integer",
                            .help = "Or a whole number, which must fit. Beside bool it is i64."},
                           {.name = "digits",
                            .type = AttributeType::kString,
                            .help = "Or a whole number of any size, in decimal."},
                           {.name = "overflow",
                            .type = AttributeType::kString,
                            .help = "What becomes of a whole number that does not fit: an error; "
                                    "an i64, u64 or f64; or the same with infinity for f64.",
                            .default_value = "refuse",
                            .choices = {"refuse", "widen", "compare"}}},
            .types = RealTypes()},
       .infer = Infer,
       .plan_cpu = PlanCpu,
       .plan_gpu = PlanGpu,
       .reads_inputs = false}};
}

}  // namespace tensord::ops::scalar_like
