// quantized_conv and quantized_matmul: descriptions, shape rules and the choice of a strategy.
#include "kernels/quantized/product.h"

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"

namespace tensord::quantized {

int64_t Product::XZero(const CpuOperands& operands) const {
  return LoadAs<int64_t>(x, operands.inputs[kXZero] + x_zero.offset);
}

int64_t Product::WeightsZero(const CpuOperands& operands, int64_t channel) const {
  return LoadAs<int64_t>(
      weights, operands.inputs[kWeightsZero] + weights_zero.offset + channel * weights_zero.stride);
}

float Product::Scale(const CpuOperands& operands, int64_t channel) const {
  if (inputs <= kScale) return 1;
  return LoadElement<float>(operands.inputs[kScale] + scale.offset + channel * scale.stride);
}

float Product::Offset(const CpuOperands& operands, int64_t channel) const {
  if (inputs <= kOffset) return 0;
  return LoadElement<float>(operands.inputs[kOffset] + offset.offset + channel * offset.stride);
}

const std::byte* Product::Table(const CpuOperands& operands, std::byte* buffer) const {
  const std::byte* first = operands.inputs[kTable] + table.offset;
  if (table.stride == 1) return first;
  for (int64_t i = 0; i < kTableSize; ++i) buffer[i] = first[i * table.stride];
  return buffer;
}

namespace {

constexpr const char* kInputs[] = {"x",     "weights", "x_zero_point", "weights_zero_point",
                                   "scale", "offset",  "table"};

// The same call of conv or matmul, which gives the geometry.
class FloatCall {
 public:
  explicit FloatCall(const OpContext& given)
      : attributes_(given.attributes), outputs_(given.outputs) {
    attributes_.insert({{"activation", "none"}, {"alpha", 0.0}, {"winograd_tile", int64_t{0}}});
    inputs_ = {given.inputs[kX], given.inputs[kWeights]};
  }

  OpContext context() const { return {attributes_, inputs_, outputs_}; }

  StatusOr<Shape> Infer(bool is_conv) {
    for (TensorInfo& input : inputs_) {
      TD_ASSIGN_OR_RETURN(input, TensorInfo::Dense(DType::kF32, input.shape()));
    }
    TD_ASSIGN_OR_RETURN(const std::vector<TensorInfo> outputs,
                        is_conv ? gemm::InferConv(context(), false) : gemm::InferMatMul(context()));
    return outputs[0].shape();
  }

 private:
  Attributes attributes_;
  std::vector<TensorInfo> inputs_;
  std::span<const TensorInfo> outputs_;
};

Status CheckParameter(const OpContext& context, int index, DType dtype, int64_t channels) {
  if (index >= std::ssize(context.inputs)) return {};
  const TensorInfo& given = context.inputs[index];
  if (given.dtype() == dtype && given.channels() == 1 &&
      (given.num_elements() == 1 || given.shape() == Shape{channels})) {
    return {};
  }
  return InvalidArgument("input %s is %s; it must be of %s, with one value or the shape [%d]",
                         kInputs[index], given.ToString(), DTypeName(dtype), channels);
}

Outputs Infer(bool is_conv, const OpContext& context) {
  TD_RETURN_IF_ERROR(CheckBytes(context, kX, kInputs[kX]));
  TD_RETURN_IF_ERROR(CheckBytes(context, kWeights, kInputs[kWeights]));
  TD_RETURN_IF_ERROR(LevelsOf(context).status());
  TD_ASSIGN_OR_RETURN(const Shape shape, FloatCall(context).Infer(is_conv));
  const TensorInfo& weights = context.inputs[kWeights];
  const int64_t channels = is_conv ? shape[1] : weights.rank() > 1 ? shape.back() : 1;
  TD_RETURN_IF_ERROR(CheckParameter(context, kXZero, context.inputs[kX].dtype(), 1));
  TD_RETURN_IF_ERROR(CheckParameter(context, kWeightsZero, weights.dtype(), channels));
  TD_RETURN_IF_ERROR(CheckParameter(context, kScale, DType::kF32, channels));
  TD_RETURN_IF_ERROR(CheckParameter(context, kOffset, DType::kF32, channels));
  DType dtype = ResultTypeOf(context);
  if (dtype == DType::kI32 && context.inputs.size() > kScale)
    return InvalidArgument("a scale is given, and dtype is i32; it must then be f32, i8 or u8");
  if (context.inputs.size() > kTable) {
    TD_RETURN_IF_ERROR(CheckBytes(context, kTable, kInputs[kTable]));
    if (!IsByte(dtype) || context.inputs[kTable].shape() != Shape{kTableSize}) {
      return InvalidArgument("the table is %s and dtype is %s; they must be [256], and i8 or u8",
                             context.inputs[kTable].ToString(), DTypeName(dtype));
    }
    dtype = context.inputs[kTable].dtype();
  }
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, shape));
  return std::vector{std::move(output)};
}

Product ProductOf(bool is_conv, const OpContext& context) {
  const auto per_channel = [&](size_t index) -> Product::PerChannel {
    if (index >= context.inputs.size()) return {};
    const TensorInfo& input = context.inputs[index];
    return {input.offset(), input.num_elements() > 1 ? input.strides()[0] : 0};
  };
  Product product = {.name = is_conv ? "quantized_conv" : "quantized_matmul",
                     .inputs = std::ssize(context.inputs),
                     .x = context.inputs[kX].dtype(),
                     .weights = context.inputs[kWeights].dtype(),
                     .result = ResultTypeOf(context),
                     .levels = *LevelsOf(context),
                     .x_zero = per_channel(kXZero),
                     .weights_zero = per_channel(kWeightsZero),
                     .scale = per_channel(kScale),
                     .offset = per_channel(kOffset),
                     .table = per_channel(kTable)};
  const FloatCall call(context);
  if (is_conv) {
    product.conv = gemm::ConvOf(call.context(), false);
  } else if (context.outputs[0].num_elements() > 0) {
    gemm::MatMulProblem& matrices = product.matrices = gemm::MatMulOf(call.context());
    product.conv = gemm::AsPixels(matrices, 0);
    matrices.a.offset = matrices.b.offset = matrices.y.offset = 0;
  }
  return product;
}

CpuPlan PlanCpu(bool is_conv, const OpContext& context, IsaSet isa) {
  const Product product = ProductOf(is_conv, context);
  std::optional<CpuPlan> plan;
  if (isa.Has(kSimdIsa) && gemm::HasFairSizes(context) && product.terms() <= kMostFastTerms) {
    plan = PlanDepthwise(context, product, isa);
    if (!plan) plan = PlanGemm(context, product, isa);
  }
  if (!plan) plan = PlanReference(product);
  plan->multiply_adds =
      static_cast<double>(context.outputs[0].num_elements()) * static_cast<double>(product.terms());
  return *std::move(plan);
}

Operator Make(bool is_conv, OperatorDescription description) {
  description.inputs = {std::begin(kInputs), std::end(kInputs)};
  description.optional_inputs = 3;
  return {WithLevels(std::move(description), {"i32", "f32", "i8", "u8"}),
          std::bind_front(Infer, is_conv), std::bind_front(PlanCpu, is_conv),
          [is_conv](const OpContext& context, const GpuLimits& limits) {
            return PlanGpu(context, ProductOf(is_conv, context), limits);
          },
          is_conv ? Operator::Order::kChannelsLast : Operator::Order::kAny};
}

}  // namespace
}  // namespace tensord::quantized

namespace tensord::ops::quantized_product {

std::vector<Operator> Operators() {
  return {
      quantized::Make(
          true, {.name = "quantized_conv",
                 .help = "conv of x and weights less their zero points, summed exactly in i32. "
                         "Any other dtype gets sum * scale + offset, and a level may go through "
                         "a table, as for lookup.",
                 .attributes = gemm::GeometryAttributes()}),
      quantized::Make(false, {.name = "quantized_matmul",
                              .help = "As quantized_conv, for matmul. A column is a channel."})};
}

}  // namespace tensord::ops::quantized_product
