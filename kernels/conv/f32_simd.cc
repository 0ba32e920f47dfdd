// The kernels of float_kernels.h in f32.
#include "kernels/base/vector_math.h"
#include "kernels/conv/float_kernels_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

struct F32 {
  using T = float;
  using V = Vec<float>;
  using Bits = Vec<int32_t>;
  static constexpr float kLeastGate = -89;

  static HWY_INLINE V Load(const std::byte* from) { return LoadBytes(Tag<float>(), from); }
  static HWY_INLINE void Store(V v, std::byte* to) { StoreBytes(v, to); }
  static HWY_INLINE V Set(float value) { return SplatFloat(value); }
  static HWY_INLINE V MulAdd(V a, V b, V c) { return hn::MulAdd(a, b, c); }
  static HWY_INLINE V NegMulAdd(V a, V b, V c) { return hn::NegMulAdd(a, b, c); }
  static HWY_INLINE V AtLeast(V x, V limit) { return simd::AtLeast(x, limit); }
  static HWY_INLINE V AtMost(V x, V limit) { return simd::AtMost(x, limit); }
  static HWY_INLINE V FromExponent(V v) {
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(hn::BitCast(Tag<int32_t>(), v)));
  }
  static HWY_INLINE Bits Magnitude(V v) { return hn::BitCast(Tag<int32_t>(), hn::Abs(v)); }
  static HWY_INLINE float Greatest(Bits bits) {
    return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Tag<int32_t>(), bits)));
  }

  // Within 2e-6, with 2^f as a quotient of two quadratics.
  static HWY_INLINE V Sigmoid(V x) {
    const auto [scale, f] = SplitPower<F32, 23, 127>(x);
    const V even = MulAdd(f, f, Set(25.03775F));
    const V under = NegMulAdd(Set(8.677373F), f, even);
    return under / MulAdd(MulAdd(Set(8.677373F), f, even), scale, under);
  }
  static HWY_INLINE V LeakyRelu(V x, V alpha) { return hn::IfThenElse(x < Set(0), x * alpha, x); }
  static HWY_INLINE V HardSwish(V x) { return simd::HardSwish(x); }
  static HWY_INLINE V Gelu(V x) { return simd::Gelu(x); }
};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

constinit const FloatKernels kF32Kernels = simd::kFloatKernels<simd::F32>;

}  // namespace tensord::gemm
