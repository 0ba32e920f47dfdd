#include "kernels/image/grid.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/dcheck.h"

namespace tensord::image {
namespace {

constexpr int64_t kLongestMerged = 4096;

template <typename T>
double Blend(std::span<const Grid::Dim> dims, const Tap* taps, const std::byte* from) {
  if (dims.empty()) {
    T value;
    std::memcpy(&value, from, sizeof(T));
    if constexpr (std::is_class_v<T>) {
      return static_cast<float>(value);
    } else {
      return value;
    }
  }
  const double first = Blend<T>(dims.subspan(1), taps + 1, from);
  if (taps->weight == 0) return first;
  return first * (1.0 - taps->weight) +
         Blend<T>(dims.subspan(1), taps + 1, from + dims[0].from_stride) * taps->weight;
}

template <typename T>
void BlendInto(std::span<const Grid::Dim> dims, const Tap* taps, const std::byte* from,
               std::byte* to) {
  const double sum = Blend<T>(dims, taps, from);
  T value;
  if constexpr (std::is_class_v<T>) {
    value = T::From(static_cast<float>(sum));
  } else {
    value = static_cast<T>(std::is_integral_v<T> ? std::nearbyint(sum) : sum);
  }
  std::memcpy(to, &value, sizeof(T));
}

auto BlenderFor(DType dtype) {
  return dtype == DType::kF32    ? BlendInto<float>
         : dtype == DType::kF16  ? BlendInto<Float16>
         : dtype == DType::kBF16 ? BlendInto<BFloat16>
         : dtype == DType::kF64  ? BlendInto<double>
         : dtype == DType::kI8   ? BlendInto<int8_t>
                                 : BlendInto<uint8_t>;
}

}  // namespace

void Grid::Simplify() {
  std::ranges::stable_sort(dims, std::greater(), [](const Dim& dim) {
    return dim.axis.out == 1 ? INT64_MAX : std::abs(dim.to_stride);
  });
  std::vector<Dim> kept;
  for (const Dim& dim : dims) {
    const int64_t extent = dim.axis.out;
    if (dim.axis.is_identity() && extent == 1) continue;
    // Rows that are not plain runs need tables, which must stay small.
    const bool may_merge =
        dim.axis.is_identity() && !kept.empty() && kept.back().axis.is_identity() &&
        (dim.from_stride == SizeOf(dtype) || kept.back().axis.out * extent <= kLongestMerged);
    if (may_merge && kept.back().from_stride == dim.from_stride * extent &&
        kept.back().to_stride == dim.to_stride * extent) {
      kept.back() = {Axis::Identity(kept.back().axis.out * extent), dim.from_stride, dim.to_stride};
    } else {
      kept.push_back(dim);
    }
  }
  if (kept.empty()) kept.emplace_back();
  dims = std::move(kept);
}

bool Grid::blends() const {
  return std::ranges::any_of(dims, [](const Dim& dim) { return dim.axis.kind != Axis::kNearest; });
}

ParallelLoop GridReference(const Grid& grid) {
  TD_DCHECK(!grid.dims.empty());
  const auto run = [grid, blend = grid.blends() ? BlenderFor(grid.dtype) : nullptr](
                       const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& position) {
      const std::byte* from = operands.inputs[0] + grid.from;
      std::byte* to = operands.outputs[0] + grid.to;
      Tap taps[Window::kMaxDims];
      for (int64_t d = std::ssize(grid.dims) - 1, rest = position[0]; d >= 0; --d) {
        const Grid::Dim& dim = grid.dims[d];
        taps[d] = dim.At(rest % dim.axis.out);
        from += taps[d].index * dim.from_stride;
        to += rest % dim.axis.out * dim.to_stride;
        rest /= dim.axis.out;
      }
      if (blend != nullptr) {
        blend(grid.dims, taps, from, to);
      } else {
        std::memcpy(to, from, SizeOf(grid.dtype));
      }
    });
  };
  int64_t count = 1;
  for (const Grid::Dim& dim : grid.dims) count *= dim.axis.out;
  const Window positions = Window::Counting(count);
  return {positions, kWindowBytes / 64, run};
}

}  // namespace tensord::image
