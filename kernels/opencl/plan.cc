#include "kernels/opencl/plan.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"

namespace tensord {
namespace {

constexpr std::string_view kMapSource =
#include "kernels/opencl/map.cl.inc"
    ;

constexpr int64_t kMapValuesPerItem = 8;

}  // namespace

GpuWindow::GpuWindow(const Window& window)
    : size(window.size()),
      rank(std::max(window.rank(), 1)),
      origin{window.origin()[0], window.origin()[1]} {
  for (int i = 0; i < rank; ++i) {
    const Window::Dim dim = window.inner(i);
    dims[i] = {dim.extent, {dim.strides[0], dim.strides[1]}};
  }
}

std::string TypeOptions(DType dtype) {
  const int size = SizeOf(dtype);
  const char* name = size == 1 ? "char" : size == 2 ? "short" : size == 4 ? "int" : "long";
  const bool is_signed = IsSignedInteger(dtype);
  return absl::StrFormat("-DT=%s%s -DBITS=%d -DIS_SIGNED=%d -DFRACTION_BITS=%d",
                         is_signed ? "" : "u", name, 8 * size, is_signed, FractionBits(dtype));
}

GpuLaunch MapLaunch(std::string_view source, std::string options, const Window& window,
                    const GpuLimits& limits) {
  const int64_t per_group = limits.tuned_group_size * kMapValuesPerItem;
  absl::StrAppendFormat(&options, " -DVALUES_PER_ITEM=%d", kMapValuesPerItem);
  return {.program = {std::move(options), {source, kMapSource}},
          .kernel = "map",
          .operands = {{GpuOperand::Kind::kInput}, {GpuOperand::Kind::kOutput}},
          .params = ParamBytes(GpuWindow(window.InMemoryOrder(1))),
          .group_size = limits.tuned_group_size,
          .groups = CeilDiv(window.size(), per_group),
          .values_per_group = per_group};
}

}  // namespace tensord
