// The micro-kernels on f32 lanes.
#include <utility>

#include "kernels/base/vector_math.h"
#include "kernels/elementwise/micro_kernels.h"
#include "kernels/elementwise/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using expr::kStep;
using expr::Opcode;
using expr::Settings;
using enum Opcode;
using V = Vec<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Leaves the rare and the hard cases to the C library.
HWY_NOINLINE V ByLane(Opcode code, V a, V b) {
  const Tag<float> d;
  HWY_ALIGN float x[kLanes<float>];
  HWY_ALIGN float y[kLanes<float>];
  hn::Store(a, d, x);
  hn::Store(b, d, y);
  for (int i = 0; i < kLanes<float>; ++i) {
    x[i] = code == kSin     ? std::sin(x[i])
           : code == kCos   ? std::cos(x[i])
           : code == kPower ? std::pow(x[i], y[i])
           : code == kFmod  ? std::fmod(x[i], y[i])
                            : static_cast<float>(expr::Mod(x[i], y[i]));
  }
  return hn::Load(d, x);
}

// Keeps `result` in the lanes that are `served`, and asks the C library for the others. A lane's
// result must not depend on its neighbours, which differ with the tensor's layout.
template <class Mask>
HWY_INLINE V OrByLane(Mask served, V result, Opcode code, V a, V b) {
  if (hn::AllTrue(Tag<float>(), served)) return result;
  return hn::IfThenElse(served, result, ByLane(code, a, b));
}

template <Opcode kCode>
HWY_INLINE V Sine(V x) {
  // |x| = k pi / 2 + r, where k is even for the sine and odd for the cosine.
  const V a = hn::Abs(x);
  const V shift = SplatFloat(0x1.8p23F);
  const V turns = hn::MulAdd(a, SplatFloat(std::numbers::inv_pi_v<float>),
                             SplatFloat(kCode == kCos ? 0.5F : 0));
  const V shifted = hn::Add(turns, shift);
  const V k = hn::MulAdd(hn::Sub(shifted, shift), SplatFloat(2), SplatFloat(-(kCode == kCos)));
  V r = a;
  for (const float part : {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F})
    r = hn::NegMulAdd(k, SplatFloat(part), r);
  const V square = hn::Mul(r, r);
  const V tail = math_internal::Polynomial(square, -0.16666658F, 0.008333031F, -0.00019806955F,
                                           2.5997876e-06F);
  V sign = hn::BitCast(Tag<float>(), hn::ShiftLeft<31>(hn::BitCast(Tag<int32_t>(), shifted)));
  if (kCode == kSin) sign = hn::Xor(sign, hn::Xor(x, a));
  const V result = hn::Xor(hn::MulAdd(hn::Mul(r, square), tail, r), sign);
  return OrByLane(hn::Le(a, SplatFloat(0x1p15F)), result, kCode, x, x);
}

// b log(2^n m), in double because exp magnifies its error. m is near 1.
template <class Half>
HWY_INLINE std::pair<Half, Half> ScaledLog(Half b, Half n, Half m) {
  const Tag<double> d;
  const hn::DFromV<Half> half;
  const auto one = hn::Set(d, 1);
  const auto s = hn::Div(hn::Sub(hn::PromoteTo(d, m), one), hn::Add(hn::PromoteTo(d, m), one));
  auto series = hn::Set(d, 2.0 / 13);
  for (const double term : {2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0})
    series = hn::MulAdd(series, hn::Mul(s, s), hn::Set(d, term));
  const auto log =
      hn::MulAdd(hn::PromoteTo(d, n), hn::Set(d, std::numbers::ln2), hn::Mul(series, s));
  const auto y = hn::Clamp(hn::Mul(log, hn::PromoteTo(d, b)), hn::Set(d, -200), hn::Set(d, 200));
  const Half high = hn::DemoteTo(half, y);
  return {high, hn::DemoteTo(half, hn::Sub(y, hn::PromoteTo(d, high)))};
}

HWY_NOINLINE V AnyPower(V a, V b) {
  const Tag<float> d;
  const Tag<int32_t> di;
  const hn::Half<Tag<float>> half;
  const auto bits = hn::BitCast(di, a);
  const auto whole = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(di, 0x3f3504f3)));
  const V m = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(whole)));
  const V n = hn::ConvertTo(d, whole);
  const auto lower = ScaledLog(hn::LowerHalf(b), hn::LowerHalf(n), hn::LowerHalf(m));
  const auto upper =
      ScaledLog(hn::UpperHalf(half, b), hn::UpperHalf(half, n), hn::UpperHalf(half, m));
  const V result = hn::Mul(Exp(hn::Combine(d, upper.first, lower.first)),
                           hn::Add(hn::Combine(d, upper.second, lower.second), SplatFloat(1)));
  // Powers that are whole numbers come out exact from the library.
  const auto exact = hn::And(hn::Eq(a, hn::Trunc(a)), hn::Eq(b, hn::Trunc(b)));
  const auto plain = hn::And(hn::Ge(a, SplatFloat(0x1p-126F)), hn::IsFinite(hn::Mul(a, b)));
  return OrByLane(hn::AndNot(exact, plain), result, kPower, a, b);
}

HWY_INLINE V Power(V a, V b) {
  const Tag<float> d;
  const auto square = hn::Eq(b, SplatFloat(2));
  if (hn::AllTrue(d, square)) return hn::Mul(a, a);
  const auto cube = hn::Eq(b, SplatFloat(3));
  V result = hn::Mul(hn::Mul(a, a), hn::IfThenElse(cube, a, SplatFloat(1)));
  auto served = hn::Or(square, cube);
  if (hn::AllTrue(d, served)) return result;
  const auto root = hn::And(hn::Eq(b, SplatFloat(0.5F)), hn::Ge(a, hn::Zero(d)));
  result = hn::IfThenElse(root, hn::Abs(hn::Sqrt(a)), result);
  served = hn::Or(served, root);
  return hn::AllTrue(d, served) ? result : hn::IfThenElse(served, result, AnyPower(a, b));
}

HWY_INLINE V Softplus(V x) {
  return hn::Add(AtLeast(x, SplatFloat(0)), Log1p(Exp(hn::Neg(hn::Abs(x)))));
}

HWY_INLINE V Mish(V x) {
  // tanh(log(1 + e)) is n / (n + 2), where n = e (e + 2).
  const V e = Exp(AtMost(x, SplatFloat(20)));
  const V n = hn::Mul(e, hn::Add(e, SplatFloat(2)));
  return hn::Mul(Gateable(x), hn::Div(n, hn::Add(n, SplatFloat(2))));
}

HWY_INLINE V Softsign(V x) {
  x = Clip(x, -0x1p60F, 0x1p60F);
  return hn::Div(x, hn::Add(hn::Abs(x), SplatFloat(1)));
}

// The bits of an i32 that is 1 or 0.
template <class Mask>
HWY_INLINE V Bool(Mask mask) {
  return hn::IfThenElseZero(mask, hn::BitCast(Tag<float>(), hn::Set(Tag<int32_t>(), 1)));
}

HWY_INLINE V IfNegative(V x, V then) { return hn::IfThenElse(hn::Lt(x, SplatFloat(0)), then, x); }

template <Opcode kCode>
HWY_INLINE V Apply(V a, [[maybe_unused]] V b, [[maybe_unused]] V c, [[maybe_unused]] float alpha,
                   [[maybe_unused]] float beta) {
  const Tag<float> d;
  const Tag<int32_t> di;
  const V one = SplatFloat(1);
  if constexpr (kCode == kSelect) {
    return hn::IfThenElse(hn::RebindMask(d, hn::Eq(hn::BitCast(di, c), hn::Zero(di))), b, a);
  }
  if constexpr (kCode == kEqual) return Bool(hn::Eq(a, b));
  if constexpr (kCode == kNotEqual) return Bool(hn::Not(hn::Eq(a, b)));
  if constexpr (kCode == kLess) return Bool(hn::Lt(a, b));
  if constexpr (kCode == kLessEqual) return Bool(hn::Le(a, b));
  if constexpr (kCode == kIsZero) return Bool(hn::Eq(a, hn::Zero(d)));
  if constexpr (kCode == kIsNonZero) return Bool(hn::Not(hn::Eq(a, hn::Zero(d))));
  if constexpr (kCode == kIsNan) return Bool(hn::IsNaN(a));
  if constexpr (kCode == kIsInf) return Bool(hn::Eq(hn::Abs(a), SplatFloat(kInfinity)));
  if constexpr (kCode == kAdd) return hn::Add(a, b);
  if constexpr (kCode == kSubtract) return hn::Sub(a, b);
  if constexpr (kCode == kMultiply) return hn::Mul(a, b);
  if constexpr (kCode == kDivide) return hn::Div(a, b);
  if constexpr (kCode == kPower) return Power(a, b);
  if constexpr (kCode == kMinimum) return hn::IfThenElse(hn::IsNaN(b), b, AtMost(a, b));
  if constexpr (kCode == kMaximum) return hn::IfThenElse(hn::IsNaN(b), b, AtLeast(a, b));
  if constexpr (kCode == kMod || kCode == kFmod) return ByLane(kCode, a, b);
  if constexpr (kCode == kPrelu) return IfNegative(a, hn::Mul(a, b));
  if constexpr (kCode == kClip) return Clip(a, alpha, beta);
  if constexpr (kCode == kAbs) return hn::Abs(a);
  if constexpr (kCode == kNegative) return hn::Neg(a);
  if constexpr (kCode == kSign)
    return hn::IfThenElse(hn::Gt(hn::Abs(a), hn::Zero(d)), hn::CopySign(one, a), a);
  if constexpr (kCode == kFloor) return hn::Floor(a);
  if constexpr (kCode == kCeil) return hn::Ceil(a);
  if constexpr (kCode == kRound) return hn::Round(a);
  if constexpr (kCode == kTrunc) return hn::Trunc(a);
  if constexpr (kCode == kReciprocal) return hn::Div(one, a);
  if constexpr (kCode == kSqrt) return hn::Sqrt(a);
  if constexpr (kCode == kLeakyRelu) return IfNegative(a, hn::Mul(a, SplatFloat(alpha)));
  if constexpr (kCode == kHardSigmoid) return HardSigmoid(a, alpha, beta);
  if constexpr (kCode == kHardSwish) return HardSwish(a);
  if constexpr (kCode == kSoftsign) return Softsign(a);
  if constexpr (kCode == kExp) return Exp(a);
  if constexpr (kCode == kExpm1) return Expm1(a);
  if constexpr (kCode == kLog) return Log(a);
  if constexpr (kCode == kLog1p) return Log1p(a);
  if constexpr (kCode == kErf) return Erf(a);
  if constexpr (kCode == kSin || kCode == kCos) return Sine<kCode>(a);
  if constexpr (kCode == kTanh) return Tanh(a);
  if constexpr (kCode == kSigmoid) return Sigmoid(a);
  if constexpr (kCode == kSilu) return Silu(a);
  if constexpr (kCode == kSoftplus) return Softplus(a);
  if constexpr (kCode == kMish) return Mish(a);
  if constexpr (kCode == kElu) return IfNegative(a, hn::Mul(Expm1(a), SplatFloat(alpha)));
  if constexpr (kCode == kGelu) return Gelu(a);
  if constexpr (kCode == kGeluByTanh) return GeluByTanh(a);
}

template <Opcode kCode>
void Loop(const std::byte* a, const std::byte* b, const std::byte* c, std::byte* to, int64_t count,
          const Settings& settings) {
  const Tag<float> d;
  constexpr int kVectors = kStep / kLanes<float>;
  const auto alpha = static_cast<float>(settings.reals[0]);
  const auto beta = static_cast<float>(settings.reals[1]);
  for (int64_t i = 0; i < count * 4; i += kStep * 4) {
    V results[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      const int64_t at = i + j * kVectorBytes;
      results[j] = Apply<kCode>(LoadBytes(d, a + at), LoadBytes(d, b + at), LoadBytes(d, c + at),
                                alpha, beta);
    }
    for (int j = 0; j < kVectors; ++j) StoreBytes(results[j], to + i + j * kVectorBytes);
  }
}

template <Opcode kCode>
constexpr expr::MicroKernel kLoop = nullptr;
template <Opcode kCode>
requires(kCode >= kAdd ||
         (kCode >= kSelect && kCode < kAnd)) constexpr expr::MicroKernel kLoop<kCode> = Loop<kCode>;

template <typename Codes>
constexpr std::nullptr_t kLoops = nullptr;
template <int... kCodes>
constexpr std::array kLoops<std::integer_sequence<int, kCodes...>> = {
    kLoop<static_cast<Opcode>(kCodes)>...};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::expr {

MicroKernel RealKernel(Opcode code) {
  using Codes = std::make_integer_sequence<int, static_cast<int>(Opcode::kGeluByTanh) + 1>;
  return simd::kLoops<Codes>[static_cast<int>(code)];
}

}  // namespace tensord::expr
