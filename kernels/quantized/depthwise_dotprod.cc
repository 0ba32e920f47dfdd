// The quantized depthwise kernel for Arm cores with dot products.
#include "kernels/quantized/micro.h"

#if defined(__aarch64__)
#include "kernels/quantized/depthwise_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

struct Quads {
  static constexpr int kRows = 4;
  static constexpr int kValueSize = 1;
  using Group = std::array<Vec<int8_t>, 4>;

  static HWY_INLINE void Interleave(const std::array<ByteBlock, kRows>& rows, std::byte* to) {
    vst4q_s8(reinterpret_cast<int8_t*>(to), {{rows[0].raw, rows[1].raw, rows[2].raw, rows[3].raw}});
  }

  static HWY_INLINE void MulAdd(const Group& x, const Group& weights, BlockOf<int32_t>& sums) {
    for (int i = 0; i < 4; ++i) sums[i].raw = vdotq_s32(sums[i].raw, x[i].raw, weights[i].raw);
  }
};

constexpr quantized::DepthwiseKernel kKernels[] = {DepthwiseKernelOf<Quads>(Isa::kNeonDotProd)};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();
#endif

namespace tensord::quantized {

#if defined(__aarch64__)
std::span<const DepthwiseKernel> DotProdDepthwiseKernels() { return simd::kKernels; }
#else
std::span<const DepthwiseKernel> DotProdDepthwiseKernels() { return {}; }
#endif

}  // namespace tensord::quantized
