// conv and conv_transpose: their descriptions. The planners and kernels are shared with matmul.
#include "kernels/conv/cpu_plan.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/gpu_plan.h"

namespace tensord::ops::conv {
namespace {

AttributeDescription List(const char* name, const char* help) {
  return {.name = name, .type = AttributeType::kInts, .help = help};
}

Operator Make(bool transposed) {
  OperatorDescription description = {
      .name = "conv",
      .help = "Convolves x [N, C, H?, W] with weights [M, C/groups, kH?, kW], as ONNX Conv.",
      .inputs = {"x", "weights"},
      .attributes = gemm::GeometryAttributes(),
      .types = {DType::kF32, DType::kF16, DType::kBF16, DType::kF64}};
  if (transposed) {
    description.name = "conv_transpose";
    description.help =
        "Spreads x [N, C, H?, W] by weights [C, M/groups, kH?, kW], as ONNX ConvTranspose.";
    description.attributes.insert(
        description.attributes.end(),
        {List("output_padding", "Extra outputs at the end of each spatial axis. Default: 0."),
         List("output_shape", "The output's spatial extents, from which the pads then follow.")});
  } else {
    description.attributes.push_back(
        {.name = "winograd_tile",
         .type = AttributeType::kInt,
         .help =
             "The most outputs in a tile of Winograd's method, where a larger one is faster and "
             "rounds more. With 0, sums of whole numbers are exact.",
         .default_value = int64_t{16}});
  }
  return {
      .description = gemm::WithEpilogue(std::move(description)),
      .infer =
          [transposed](const OpContext& context) { return gemm::InferConv(context, transposed); },
      .plan_cpu = [transposed](const OpContext& context,
                               IsaSet isa) { return gemm::PlanConvCpu(context, isa, transposed); },
      .plan_gpu = transposed ? gemm::PlanConvTransposeGpu : gemm::PlanConvGpu,
      .order = Operator::Order::kChannelsLast};
}

}  // namespace

std::vector<Operator> Operators() { return {Make(false), Make(true)}; }

}  // namespace tensord::ops::conv

namespace tensord::gemm {

std::vector<AttributeDescription> GeometryAttributes() {
  using ops::conv::List;
  return {
      List("strides", "The step along each spatial axis. Default: 1."),
      List("dilations", "The distance between taps along each spatial axis. Default: 1."),
      List("pads", "Padding at the beginning of each spatial axis, then at the end. Default: 0."),
      {.name = "padding",
       .type = AttributeType::kString,
       .help = "Use pads, or pad so that only the strides change the size.",
       .default_value = std::string("explicit"),
       .choices = {"explicit", "same_upper", "same_lower"}},
      {.name = "groups",
       .type = AttributeType::kInt,
       .help = "How many independent parts the channels form.",
       .default_value = int64_t{1}}};
}

}  // namespace tensord::gemm
