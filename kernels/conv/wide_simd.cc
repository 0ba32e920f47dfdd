// The micro-kernel of wide.h. It uses the compiler's own vectors, since Highway 1.0.3 cannot
// multiply 64-bit integers.
#include <cstring>

#include "kernels/base/simd.h"
#include "kernels/conv/wide.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

// kRows rows of two vectors.
template <typename Wide, int kRows>
void MultiplyTile(const Wide* a, const Wide* b, int64_t depth, int64_t pitch, Wide* sums) {
  using V [[gnu::vector_size(kVectorBytes)]] = Wide;
  V left[kRows];
  V right[kRows];
  for (int i = 0; i < kRows; ++i) {
    std::memcpy(&left[i], sums + i * pitch, kVectorBytes);
    std::memcpy(&right[i], sums + i * pitch + kLanes<Wide>, kVectorBytes);
  }
  for (int64_t k = 0; k < depth; ++k, b += pitch) {
    V first;
    V second;
    std::memcpy(&first, b, kVectorBytes);
    std::memcpy(&second, b + kLanes<Wide>, kVectorBytes);
    for (int i = 0; i < kRows; ++i) {
      left[i] += first * a[i * depth + k];
      right[i] += second * a[i * depth + k];
    }
  }
  for (int i = 0; i < kRows; ++i) {
    std::memcpy(sums + i * pitch, &left[i], kVectorBytes);
    std::memcpy(sums + i * pitch + kLanes<Wide>, &right[i], kVectorBytes);
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

template <typename Wide>
void MultiplyWide(const Wide* a, const Wide* b, int64_t rows, int64_t depth, int64_t columns,
                  int64_t pitch, Wide* sums) {
  static_assert(kWideTileColumns % (2 * simd::kLanes<Wide>) == 0);
  for (int64_t j = 0; j < columns; j += 2 * simd::kLanes<Wide>) {
    int64_t i = 0;
    for (; i + kWideTileRows <= rows; i += kWideTileRows)
      simd::MultiplyTile<Wide, kWideTileRows>(a + i * depth, b + j, depth, pitch,
                                              sums + i * pitch + j);
    for (; i < rows; ++i)
      simd::MultiplyTile<Wide, 1>(a + i * depth, b + j, depth, pitch, sums + i * pitch + j);
  }
}

template void MultiplyWide(const double*, const double*, int64_t, int64_t, int64_t, int64_t,
                           double*);
template void MultiplyWide(const uint64_t*, const uint64_t*, int64_t, int64_t, int64_t, int64_t,
                           uint64_t*);
template void MultiplyWide(const uint32_t*, const uint32_t*, int64_t, int64_t, int64_t, int64_t,
                           uint32_t*);

}  // namespace tensord::gemm
