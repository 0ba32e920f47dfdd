// The quantized depthwise kernel for plain NEON and for AVX2. Both add neighbouring products.
#include "kernels/quantized/depthwise_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

struct Pairs {
  static constexpr int kRows = 2;
  static constexpr int kValueSize = kSimdIsa == Isa::kNeon ? 1 : 2;
  using Group = std::array<Vec<int8_t>, 2>;

  static HWY_INLINE void Interleave(const std::array<ByteBlock, kRows>& rows, std::byte* to) {
#if defined(__aarch64__)
    vst2q_s8(reinterpret_cast<int8_t*>(to), {{rows[0].raw, rows[1].raw}});
#else
    const hn::Full128<int8_t> d;
    StoreBytes(hn::PromoteTo(Tag<int16_t>(), hn::InterleaveLower(d, rows[0], rows[1])), to);
    StoreBytes(hn::PromoteTo(Tag<int16_t>(), hn::InterleaveUpper(d, rows[0], rows[1])),
               to + kVectorBytes);
#endif
  }

  static HWY_INLINE void MulAdd(const Group& x, const Group& weights, BlockOf<int32_t>& sums) {
    for (size_t i = 0; i < 2; ++i) {
#if defined(__aarch64__)
      int32x4_t& low = sums[2 * i].raw;
      int32x4_t& high = sums[2 * i + 1].raw;
      low = vpadalq_s16(low, vmull_s8(vget_low_s8(x[i].raw), vget_low_s8(weights[i].raw)));
      high = vpadalq_s16(high, vmull_high_s8(x[i].raw, weights[i].raw));
#else
      sums[i] += Vec<int32_t>{_mm256_madd_epi16(x[i].raw, weights[i].raw)};
#endif
    }
  }
};

constexpr quantized::DepthwiseKernel kKernels[] = {DepthwiseKernelOf<Pairs>(kSimdIsa)};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::quantized {

std::span<const DepthwiseKernel> SimdDepthwiseKernels() { return simd::kKernels; }

}  // namespace tensord::quantized
