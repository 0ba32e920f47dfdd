// exp, log, erf and the activation functions, on a full vector of floats. The element-wise,
// normalization and convolution kernels inline them, and run them on the CPU worker threads.
//
// NaN gives NaN. Unless a comment says otherwise, results are within 4 ulp, and right for
// infinities, zeros and subnormals. The polynomials are minimax fits on the ranges named.
#ifndef TENSORD_KERNELS_BASE_VECTOR_MATH_H_
#define TENSORD_KERNELS_BASE_VECTOR_MATH_H_

#include <limits>
#include <numbers>

#include "kernels/base/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

HWY_API Vec<float> SplatFloat(float value) { return hn::Set(Tag<float>(), value); }

// Min and Max that keep a NaN in `x` on every CPU. The limit must be a number.
HWY_API Vec<float> AtMost(Vec<float> x, Vec<float> limit) {
#if defined(__aarch64__)
  return Vec<float>(vminq_f32(x.raw, limit.raw));
#else
  return hn::Min(limit, x);
#endif
}

HWY_API Vec<float> AtLeast(Vec<float> x, Vec<float> limit) {
#if defined(__aarch64__)
  return Vec<float>(vmaxq_f32(x.raw, limit.raw));
#else
  return hn::Max(limit, x);
#endif
}

HWY_API Vec<float> Clip(Vec<float> x, float low, float high) {
  return AtMost(AtLeast(x, SplatFloat(low)), SplatFloat(high));
}

namespace math_internal {

// The constant term comes first.
template <typename... Rest>
HWY_API Vec<float> Polynomial([[maybe_unused]] Vec<float> x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return SplatFloat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, SplatFloat(first));
  }
}

// x = n ln 2 + rest, where |rest| <= ln 2 / 2.
struct Reduced {
  Vec<int32_t> exponent;  // Its low bits hold n + bias.
  Vec<float> rest;
};

HWY_API Reduced ReduceByLn2(Vec<float> x, float bias) {
  // Adding this leaves no room for a fraction, so the sum is rounded to a whole number.
  const Vec<float> shift = SplatFloat(0x1.8p23F + bias);
  const Vec<float> shifted = hn::MulAdd(x, SplatFloat(std::numbers::log2e_v<float>), shift);
  const Vec<float> n = hn::Sub(shifted, shift);
  const Vec<float> rest = hn::MulAdd(n, SplatFloat(-0x1.62e43p-1F), x);
  return {hn::BitCast(Tag<int32_t>(), shifted), hn::MulAdd(n, SplatFloat(0x1.05c61p-29F), rest)};
}

// The float whose exponent field is the low 8 bits: 0 for 0, and infinity for 255.
HWY_API Vec<float> FromExponent(Vec<int32_t> exponent) {
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(exponent));
}

// For |r| <= ln 2 / 2.
HWY_API Vec<float> ExpNearZero(Vec<float> r) {
  return Polynomial(r, 1.0F, 0.9999997F, 0.49999148F, 0.16667649F, 0.041898157F, 0.008289621F);
}

HWY_API Vec<float> Expm1NearZero(Vec<float> r) {
  const Vec<float> tail =
      Polynomial(r, 0.49999997F, 0.16666546F, 0.041667435F, 0.00836626F, 0.0013870646F);
  return hn::MulAdd(hn::Mul(r, r), tail, r);
}

// For |x| < 87.
HWY_API Vec<float> Expm1Moderate(Vec<float> x) {
  const Reduced reduced = ReduceByLn2(x, 127);
  const Vec<float> scale = FromExponent(reduced.exponent);
  return hn::MulAdd(scale, Expm1NearZero(reduced.rest), hn::Sub(scale, SplatFloat(1)));
}

// log(1 - erf(a)) for a >= 0: fitted for erf's sake up to 4, and falling ever faster after that.
HWY_API Vec<float> LogErfc(Vec<float> a) {
  return hn::Mul(a, Polynomial(a, -1.1283792F, -0.63661516F, -0.102829285F, 0.01938027F,
                               -0.00031006467F, -0.0011605402F, 0.0003430745F, -3.4743207e-05F));
}

}  // namespace math_internal

HWY_API Vec<float> Exp(Vec<float> x) {
  using namespace math_internal;
  // The power of two is applied in halves, each of which is a normal float.
  const Reduced reduced = ReduceByLn2(Clip(x, -104, 89), 254);
  const Vec<int32_t> half = hn::ShiftRight<1>(reduced.exponent);
  return hn::Mul(hn::Mul(ExpNearZero(reduced.rest), FromExponent(half)),
                 FromExponent(hn::Sub(reduced.exponent, half)));
}

// A cheaper Exp for sums and quotients, as in softmax: it gives 0 below -87.7, where Exp is
// subnormal, and infinity from 88.4, just before Exp does.
HWY_API Vec<float> FastExp(Vec<float> x) {
  using namespace math_internal;
  const Reduced reduced = ReduceByLn2(Clip(x, -88, 89), 127);
  return hn::Mul(ExpNearZero(reduced.rest), FromExponent(reduced.exponent));
}

HWY_API Vec<float> Expm1(Vec<float> x) {
  using namespace math_internal;
  // Half the result is made first, as the whole power of two may overflow.
  const Reduced reduced = ReduceByLn2(Clip(x, -20, 89), 126);
  const Vec<float> scale = FromExponent(reduced.exponent);
  const Vec<float> half =
      hn::MulAdd(scale, Expm1NearZero(reduced.rest), hn::Sub(scale, SplatFloat(0.5F)));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), SplatFloat(0x1p-30F)), x, hn::Add(half, half));
}

HWY_API Vec<float> Log(Vec<float> x) {
  const Tag<float> d;
  const Tag<int32_t> di;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto tiny = hn::Lt(x, SplatFloat(0x1p-126F));
  const auto bits = hn::BitCast(di, hn::IfThenElse(tiny, hn::Mul(x, SplatFloat(0x1p24F)), x));
  // x = 2^n (1 + f), where 1 + f lies between the square roots of 1/2 and of 2.
  const auto whole = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(di, 0x3f3504f3)));
  const Vec<float> f =
      hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(whole))), SplatFloat(1));
  const Vec<float> n = hn::Sub(hn::ConvertTo(d, whole), hn::IfThenElseZero(tiny, SplatFloat(24)));
  const Vec<float> tail =
      math_internal::Polynomial(f, -0.4999999F, 0.33333948F, -0.25001782F, 0.19962145F,
                                -0.16570123F, 0.1491707F, -0.14309208F, 0.087385654F);
  const Vec<float> y =
      hn::MulAdd(n, SplatFloat(std::numbers::ln2_v<float>), hn::MulAdd(hn::Mul(f, f), tail, f));
  const Vec<float> at_most_zero =
      hn::IfThenElse(hn::Eq(x, hn::Zero(d)), SplatFloat(-kInfinity),
                     SplatFloat(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)),
                        hn::IfThenElse(hn::Eq(x, SplatFloat(kInfinity)), x, y), at_most_zero);
}

HWY_API Vec<float> Log1p(Vec<float> x) {
  const Vec<float> sum = hn::Add(x, SplatFloat(1));
  // What rounding took from the sum, to first order. It is NaN where the logarithm is infinite.
  const Vec<float> lost = hn::Div(hn::Sub(x, hn::Sub(sum, SplatFloat(1))), sum);
  return hn::CopySign(hn::Add(Log(sum), hn::IfThenZeroElse(hn::IsNaN(lost), lost)), x);
}

HWY_API Vec<float> Tanh(Vec<float> x) {
  const Vec<float> a = AtMost(hn::Abs(x), SplatFloat(10));
  const Vec<float> t = math_internal::Expm1Moderate(hn::Add(a, a));
  return hn::CopySign(hn::Div(t, hn::Add(t, SplatFloat(2))), x);
}

HWY_API Vec<float> Erf(Vec<float> x) {
  using namespace math_internal;
  return hn::CopySign(Expm1Moderate(LogErfc(AtMost(hn::Abs(x), SplatFloat(4.25F)))), x);
}

// The activations. Results that would be under 1e-36 may be 0. At an infinity, each gives its
// limit.

// Replaces -infinity with the lowest finite value, so that x * gate(x) is 0 and not NaN where the
// gate is 0.
HWY_API Vec<float> Gateable(Vec<float> x) {
  return AtLeast(x, SplatFloat(std::numeric_limits<float>::lowest()));
}

// x * sigmoid(gate).
HWY_API Vec<float> Gated(Vec<float> x, Vec<float> gate) {
  return hn::Div(x, hn::Add(FastExp(hn::Neg(gate)), SplatFloat(1)));
}

HWY_API Vec<float> Sigmoid(Vec<float> x) { return Gated(SplatFloat(1), x); }
HWY_API Vec<float> Silu(Vec<float> x) { return Gated(Gateable(x), x); }

HWY_API Vec<float> HardSigmoid(Vec<float> x, float alpha, float beta) {
  return Clip(hn::MulAdd(x, SplatFloat(alpha), SplatFloat(beta)), 0, 1);
}

HWY_API Vec<float> HardSwish(Vec<float> x) {
  x = AtLeast(x, SplatFloat(-3));
  return hn::Mul(x,
                 hn::Mul(AtMost(hn::Add(x, SplatFloat(3)), SplatFloat(6)), SplatFloat(1.0F / 6)));
}

// Both are within 4 ulp or 1e-7, whichever is more.
HWY_API Vec<float> Gelu(Vec<float> x) {
  const Vec<float> a = hn::Mul(hn::Abs(x), SplatFloat(std::numbers::sqrt2_v<float> / 2));
  const Vec<float> tail = hn::Mul(FastExp(math_internal::LogErfc(a)), SplatFloat(0.5F));
  return hn::Mul(Gateable(x),
                 hn::IfThenElse(hn::Lt(x, SplatFloat(0)), tail, hn::Sub(SplatFloat(1), tail)));
}

HWY_API Vec<float> GeluByTanh(Vec<float> x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 u), and u = sqrt(2 / pi) (x + 0.044715 x^3).
  return Gated(Gateable(x),
               hn::Mul(x, math_internal::Polynomial(hn::Mul(x, x), 1.5957691F, 0.07135482F)));
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_BASE_VECTOR_MATH_H_
