#include "kernels/quantized/conversion.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/element.h"
#include "kernels/quantized/micro.h"

namespace tensord::quantized {

std::optional<CpuPlan> PlanConversion(const OpContext& context, IsaSet isa) {
  const TensorInfo& x = context.inputs[0];
  const TensorInfo& y = context.outputs[0];
  const bool quantizes = x.dtype() == DType::kF32;
  const DType dtype = quantizes ? y.dtype() : x.dtype();
  const std::span<const TensorInfo> parameters = context.inputs.subspan(1);
  if (!isa.Has(kSimdIsa) || !IsByte(dtype) || parameters[0].dtype() != DType::kF32 ||
      std::ranges::any_of(parameters,
                          [](const TensorInfo& info) { return info.num_values() != 1; })) {
    return std::nullopt;
  }
  const Window window = Window::Over(x, y).InMemoryOrder(1);
  const Window::Dim row = window.inner();
  if (row.extent < kBlock || row.strides[0] != SizeOf(x.dtype()) ||
      row.strides[1] != SizeOf(y.dtype()))
    return std::nullopt;
  const auto run = [quantizes, dtype, scale_at = parameters[0].offset(),
                    zero_at = parameters.back().offset()](const CpuOperands& operands,
                                                          const Window& tile) {
    const auto scale = LoadElement<float>(operands.inputs[1] + scale_at);
    const Levels levels = {
        operands.inputs.size() > 2 ? LoadAs<int64_t>(dtype, operands.inputs[2] + zero_at) : 0,
        LowestOf(dtype), LowestOf(dtype) + 255, dtype == DType::kI8 ? 1 : 0};
    tile.ForEach(1, [&](const Window::Offsets& at) {
      (quantizes ? Quantize : Dequantize)(operands.inputs[0] + at[0], tile.inner().extent, scale,
                                          levels, operands.outputs[0] + at[1]);
    });
  };
  return CpuPlan{
      .kernel = absl::StrFormat("%s/%s_%s/blocks", IsaName(kSimdIsa),
                                quantizes ? "quantize" : "dequantize", DTypeName(x.dtype())),
      .loops = {{window, kWindowBytes / 8, run}}};
}

}  // namespace tensord::quantized
