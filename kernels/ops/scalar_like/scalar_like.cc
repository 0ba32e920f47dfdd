// scalar_like: a number in the type that NumPy gives a Python number beside a tensor, for programs
// whose inputs may have any type. It is made while planning, so it needs no kernels.
#include <cstring>

#include "core/element.h"
#include "core/errors.h"
#include "kernels/operator.h"
#include "kernels/promotion.h"

namespace tensord::ops::scalar_like {
namespace {

bool Fits(int64_t number, DType dtype) {
  if (!IsInteger(dtype)) return true;
  return number < 0 ? number >= LowestOf(dtype) : static_cast<uint64_t>(number) <= HighestOf(dtype);
}

Outputs Infer(const Call& call) {
  DType dtype = call.inputs[0].dtype();
  const auto* value = call.Find<double>("value");
  const auto* integer = call.Find<int64_t>("integer");
  if ((value == nullptr) == (integer == nullptr))
    return InvalidArgument("just one of value and integer must be given");
  if (call.inputs[0].quantization()) return InvalidArgument("x is quantized; dequantize it first");
  if (value != nullptr) {
    dtype = QuotientOf(dtype);
  } else if (dtype == DType::kBool || !Fits(*integer, dtype)) {
    if (dtype != DType::kBool && !call.Get<bool>("widen"))
      return InvalidArgument("%d does not fit the type of x, %s", *integer, DTypeName(dtype));
    dtype = DType::kI64;
  }
  TD_ASSIGN_OR_RETURN(const TensorInfo output, TensorInfo::Dense(dtype, {}));
  return std::vector{output};
}

CpuPlan PlanCpu(const Call& call, IsaSet /*isa*/) {
  const TensorInfo& output = call.outputs[0];
  std::vector<std::byte> bytes(SizeOf(output.dtype()));
  if (const auto* value = call.Find<double>("value")) {
    StoreAs(output.dtype(), *value, bytes.data());
  } else {
    StoreAs(output.dtype(), call.Get<int64_t>("integer"), bytes.data());
  }
  const auto run = [bytes, offset = output.offset()](const CpuOperands& operands, const Window&) {
    std::memcpy(operands.outputs[0] + offset, bytes.data(), bytes.size());
  };
  return {.kernel = "scalar/scalar_like",
          .passes = {{.window = Window::Over(output, output), .run = run}}};
}

StatusOr<GpuPlan> PlanGpu(const Call& /*call*/, const GpuLimits& /*limits*/) {
  return Status(StatusCode::kUnimplemented, "scalar_like is made while planning");
}

}  // namespace

std::vector<Operator> Operators() {
  std::vector<DType> types(kAllDTypes.begin(), kAllDTypes.end());
  std::erase(types, DType::kComplex64);
  return {
      {.description =
           {.name = "scalar_like",
            .help = "A number with the type of x, whose values it does not read.",
            .attributes = {{.name = "value",
                            .type = AttributeType::kFloat,
                            .help = "The number. It is f64 unless x is of floats."},
                           {.name = "integer",
                            .help = "Or a whole number, which must fit. Beside bool it is i64."},
                           {.name = "widen",
                            .type = AttributeType::kBool,
                            .help = "Whether an integer that does not fit is i64.",
                            .default_value = false}},
            .types = std::move(types)},
       .infer = Infer,
       .plan_cpu = PlanCpu,
       .plan_gpu = PlanGpu,
       .reads_inputs = false}};
}

}  // namespace tensord::ops::scalar_like
