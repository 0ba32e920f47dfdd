// The kernels of float_kernels.h in f16, for Arm cores that have that arithmetic.
#include "kernels/conv/float_kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#include <cmath>

#include "kernels/base/vector_math.h"
#include "kernels/conv/float_kernels_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

struct F16 {
  using T = float16_t;
  using V = float16x8_t;
  using Bits = Vec<int16_t>;
  static constexpr float kLeastGate = -11;

  static HWY_INLINE V Load(const std::byte* from) {
    return vreinterpretq_f16_u8(LoadBytes(Tag<uint8_t>(), from).raw);
  }
  static HWY_INLINE void Store(V v, std::byte* to) {
    StoreBytes(Vec<uint8_t>(vreinterpretq_u8_f16(v)), to);
  }
  // A limit beyond the type's range must not raise the flag of an overflow.
  static HWY_INLINE V Set(float value) {
    return vdupq_n_f16(static_cast<T>(value * (std::abs(value) > 65504 ? INFINITY : 1)));
  }
  static HWY_INLINE V MulAdd(V a, V b, V c) { return vfmaq_f16(c, a, b); }
  static HWY_INLINE V NegMulAdd(V a, V b, V c) { return vfmsq_f16(c, a, b); }
  static HWY_INLINE V AtLeast(V x, V limit) { return vmaxq_f16(x, limit); }
  static HWY_INLINE V AtMost(V x, V limit) { return vminq_f16(x, limit); }
  static HWY_INLINE V FromExponent(V v) {
    return vreinterpretq_f16_s16(vshlq_n_s16(vreinterpretq_s16_f16(v), 10));
  }
  static HWY_INLINE Bits Magnitude(V v) { return Bits(vreinterpretq_s16_f16(vabsq_f16(v))); }
  static HWY_INLINE float Greatest(Bits bits) { return std::bit_cast<T>(vmaxvq_s16(bits.raw)); }

  // Within 2e-3, with 2^f as a quotient of two lines.
  static HWY_INLINE V Sigmoid(V x) {
    const auto [scale, f] = SplitPower<F16, 10, 15>(x);
    const V under = Set(2.906F) - f;
    const V sum = MulAdd(Set(2.906F) + f, scale, under);
    const V estimate = vrecpeq_f16(sum);
    return under * estimate * vrecpsq_f16(sum, estimate);
  }
  static HWY_INLINE V LeakyRelu(V x, V alpha) { return vbslq_f16(vcltzq_f16(x), x * alpha, x); }
  static HWY_INLINE V HardSwish(V x) {
    x = AtLeast(x, Set(-3));
    return x * AtMost((x + Set(3)) * Set(1.0F / 6), Set(1));
  }
  static HWY_INLINE V Gelu(V x) {
    const Vec<float> low = simd::Gelu(Vec<float>(vcvt_f32_f16(vget_low_f16(x))));
    const Vec<float> high = simd::Gelu(Vec<float>(vcvt_high_f32_f16(x)));
    return vcvt_high_f16_f32(vcvt_f16_f32(low.raw), high.raw);
  }
};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();
#endif

namespace tensord::gemm {

#if defined(__aarch64__)
constinit const FloatKernels kF16Kernels = simd::kFloatKernels<simd::F16>;
#else
constinit const FloatKernels kF16Kernels = {};
#endif

}  // namespace tensord::gemm
