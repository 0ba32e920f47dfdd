#include "kernels/base/gpu_plan.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"

namespace tensord {
namespace {

constexpr std::string_view kMapSource =
#include "kernels/base/map.cl.inc"
    ;

constexpr std::string_view kRealSource =
#include "kernels/base/real.cl.inc"
    ;

constexpr int64_t kMapSteps = 4;

// As Params in map.cl.
struct MapParams {
  GpuWindow window;
  int64_t extent;
  int64_t width;
};

GpuLaunch MapLaunch(const GpuProgram& program, Window window, int64_t width,
                    const GpuLimits& limits) {
  // The innermost dimension stays, so that neighbouring work-items write neighbouring values.
  Window items(window.origin());
  int stepped = 0;
  while (stepped < window.rank() - 1 && window.dim(stepped).extent < 4 * kMapSteps) ++stepped;
  const Window::Dim outer =
      window.rank() == 0 ? Window::Dim() : window.Remove(stepped < window.rank() - 1 ? stepped : 0);
  items.Append({CeilDiv(outer.extent, kMapSteps), outer.strides});
  for (int i = 0; i < window.rank(); ++i) items.Append(window.dim(i));
  return {.program = program,
          .kernel = "map",
          .operands = {kInputOperand, kOutputOperand},
          .params = ParamBytes(MapParams{GpuWindow(items), outer.extent, width}),
          .group_size = limits.tuned_group_size,
          .groups = CeilDiv(items.size(), limits.tuned_group_size),
          .values_per_group = limits.tuned_group_size * kMapSteps * width};
}

}  // namespace

// Granlund and Montgomery's division. Nothing is ever divided by an extent of 0.
Divisor::Divisor(int64_t value) : extent(static_cast<uint32_t>(value)) {
  const uint64_t by = std::max(extent, 1U);
  shift = static_cast<uint32_t>(std::bit_width(by - 1));
  magic = static_cast<uint32_t>((((uint64_t{1} << shift) - by) << 32) / by + 1);
}

GpuWindow::GpuWindow(const Window& window)
    : size(window.size()),
      rank(std::max(window.rank(), 1)),
      origin{window.origin()[0], window.origin()[1]} {
  for (int i = 0; i < rank; ++i) {
    const Window::Dim dim = window.inner(i);
    // Kernels use the magic multiplier only in windows of fewer than 2^31 positions.
    const Divisor by(std::min(dim.extent, int64_t{1} << 31));
    dims[i] = {dim.extent, {dim.strides[0], dim.strides[1]}, by.magic, by.shift};
  }
}

std::string TypeOptions(DType dtype) {
  const int size = SizeOf(dtype);
  const char* name = size == 1 ? "char" : size == 2 ? "short" : size == 4 ? "int" : "long";
  const bool is_signed = IsSignedInteger(dtype);
  return absl::StrFormat("-DT=%s%s -DBITS=%d -DIS_SIGNED=%d -DFRACTION_BITS=%d",
                         is_signed ? "" : "u", name, 8 * size, is_signed, FractionBits(dtype));
}

std::string_view RealSource() { return kRealSource; }

std::vector<GpuLaunch> MapLaunches(std::string_view source, DType dtype, const Window& window,
                                   const GpuLimits& limits) {
  const GpuProgram program = {absl::StrFormat("%s -DSTEPS=%d", TypeOptions(dtype), kMapSteps),
                              {source, kMapSource},
                              /*needs_long=*/SizeOf(dtype) == 8};
  const Window ordered = window.InMemoryOrder(1);
  const Window::Dim row = ordered.inner();
  const int64_t size = SizeOf(dtype);
  const int64_t width = kGpuVectorBytes / size;
  // Rows that are whole vectors, or long enough to be worth a second launch for their ends.
  const bool vectors = row.strides[0] == size && row.strides[1] == size &&
                       (row.extent % width == 0 || ordered.size() >= 1 << 16) &&
                       row.extent >= width;
  if (!vectors) return {MapLaunch(program, ordered, 1, limits)};
  const int inner = ordered.rank() - 1;
  Window body = ordered;
  body.dim(inner) = {row.extent / width, {kGpuVectorBytes, kGpuVectorBytes}};
  return {
      MapLaunch(program, body, width, limits),
      MapLaunch(program, ordered.Slice(inner, row.extent / width * width, row.extent), 1, limits)};
}

}  // namespace tensord
