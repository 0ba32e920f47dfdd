// Copies between a tensor, in its own type and strides, and the type that the kernels work on.
#include <cstring>

#include "kernels/base/move.h"
#include "kernels/base/simd.h"
#include "kernels/conv/float_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

template <typename From, typename To>
void ConvertRow(const Window::Dim& row, const std::byte* from, std::byte* to) {
  constexpr int64_t kCount = kLanes<float>;
  const int64_t from_stride = row.strides[0];
  const int64_t to_stride = row.strides[1];
  int64_t i = 0;
  if (from_stride == sizeof(From) && to_stride == sizeof(To)) {
    for (; i + kCount <= row.extent; i += kCount)
      StoreAs<To>(LoadAs<From>(Tag<float>(), from + i * from_stride), to + i * to_stride);
  }
  for (; i < row.extent; i += kCount) {
    const int64_t count = std::min(kCount, row.extent - i);
    std::byte before[kCount * sizeof(From)] = {};
    std::byte after[kCount * sizeof(To)];
    for (int64_t j = 0; j < count; ++j)
      std::memcpy(before + j * sizeof(From), from + (i + j) * from_stride, sizeof(From));
    StoreAs<To>(LoadAs<From>(Tag<float>(), before), after);
    for (int64_t j = 0; j < count; ++j)
      std::memcpy(to + (i + j) * to_stride, after + j * sizeof(To), sizeof(To));
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

void Convert(const Window& window, DType from_type, const std::byte* from, DType to_type,
             std::byte* to) {
  if (from_type == to_type) return MoveSimd(window, SizeOf(to_type), from, to);
  const auto convert = from_type == DType::kF16    ? simd::ConvertRow<Float16, float>
                       : from_type == DType::kBF16 ? simd::ConvertRow<BFloat16, float>
                       : to_type == DType::kF16    ? simd::ConvertRow<float, Float16>
                                                   : simd::ConvertRow<float, BFloat16>;
  const Window rows = window.InMemoryOrder(1);
  const Window::Dim row = rows.inner();
  rows.ForEach(1, [&](const Window::Offsets& at) { convert(row, from + at[0], to + at[1]); });
}

}  // namespace tensord::gemm
