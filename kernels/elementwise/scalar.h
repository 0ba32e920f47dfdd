// The definition of each Opcode on one value. The reference evaluates expressions with these, and
// the integer and f64 micro-kernels are loops over them; functions.cl and doubles.cl must agree.
// They are pure, and run on the CPU worker threads. No argument causes undefined behaviour.
#ifndef TENSORD_KERNELS_ELEMENTWISE_SCALAR_H_
#define TENSORD_KERNELS_ELEMENTWISE_SCALAR_H_

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernels/elementwise/expr.h"

namespace tensord::expr {

// Floats become integers by truncating and saturating, and NaN gives 0. Integers wrap.
template <typename To, typename From>
To Convert(From value, const Settings& settings) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    const auto low = static_cast<To>(settings.bounds[0]);
    const auto high = static_cast<To>(settings.bounds[1]);
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(low)) return low;
    if (value >= static_cast<From>(high)) return high;
  }
  return static_cast<To>(value);
}

// These are always inlined, so that a loop with a fixed opcode loses the switch.
template <typename T>
[[gnu::always_inline]] inline bool Test(Opcode code, T a, T b) {
  using enum Opcode;
  // clang-format off
  switch (code) {
    case kEqual: return a == b;
    case kNotEqual: return a != b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kIsZero: return a == 0;
    case kIsNonZero: return a != 0;
    case kIsNan: return std::isnan(a);
    default: return std::isinf(a);
  }
  // clang-format on
}

// kDivide, kMod or kFmod. Dividing by zero gives zero.
template <std::integral T>
T DivideWhole(Opcode code, T a, T b) {
  // Keeps the compiler from loading the divisor again, from memory that a client can rewrite.
  asm("" : "+r"(b));
  if (b == 0) return 0;
  if (std::is_signed_v<T> && b == T(-1))
    return code == Opcode::kDivide ? static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a)) : 0;
  if (code == Opcode::kDivide) return a / b;
  const T rest = a % b;
  return code == Opcode::kMod && rest != 0 && (rest < T{}) != (b < T{}) ? rest + b : rest;
}

// A negative exponent gives the fraction, truncated.
template <std::integral T>
T PowerWhole(T base, T exponent) {
  if (exponent < T{} && base != 1 && base != T(-1)) return 0;
  using Bits = std::make_unsigned_t<T>;
  Bits result = 1;
  for (Bits square = base, left = exponent; left != 0; left >>= 1, square *= square) {
    if (left % 2 == 1) result *= square;
  }
  return static_cast<T>(result);
}

// T has 8, 32 or 64 bits. A shift by a negative count, or by all the bits, shifts everything out.
template <std::integral T>
[[gnu::always_inline]] inline T Apply(Opcode code, T a, T b, const Settings& settings) {
  using enum Opcode;
  const std::make_unsigned_t<T> x = a;
  const std::make_unsigned_t<T> y = b;
  const bool negative = a < T{};
  const auto low = static_cast<T>(settings.bounds[0]);
  const auto high = static_cast<T>(settings.bounds[1]);
  // clang-format off
  switch (code) {
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kNot: return ~a;
    case kShiftLeft: return y < 8 * sizeof(T) ? x << y : 0;
    case kShiftRight: return y < 8 * sizeof(T) ? a >> y : -static_cast<T>(negative);
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kPower: return PowerWhole(a, b);
    case kMinimum: return std::min(a, b);
    case kMaximum: return std::max(a, b);
    case kPrelu: return negative ? x * y : x;
    case kClip: return std::min(std::max(a, low), high);
    case kAbs: return negative ? -x : x;
    case kNegative: return -x;
    case kSign: return negative ? T(-1) : T(a != 0);
    default: return DivideWhole(code, a, b);
  }
  // clang-format on
}

// The remainder with the sign of `b`.
inline double Mod(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Replaces -infinity with the lowest finite value, so that x * gate(x) is 0 and not NaN where the
// gate is 0.
inline double Gateable(double a) { return std::max(a, std::numeric_limits<double>::lowest()); }

inline double Softplus(double a) { return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a))); }

// Half of 1 + tanh(u) is sigmoid(2 u), which does not cancel.
inline double GeluByTanh(double a) {
  const double u = std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (a + 0.044715 * a * a * a);
  return Gateable(a) / (1 + std::exp(-2 * u));
}

[[gnu::always_inline]] inline double Apply(Opcode code, double a, double b,
                                           const Settings& settings) {
  using enum Opcode;
  const auto [alpha, beta] = settings.reals;
  // std::min and std::max keep a NaN in their first argument.
  // clang-format off
  switch (code) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower: return std::pow(a, b);
    case kMinimum: return std::isnan(b) ? b : std::min(a, b);
    case kMaximum: return std::isnan(b) ? b : std::max(a, b);
    case kMod: return Mod(a, b);
    case kFmod: return std::fmod(a, b);
    case kPrelu: return a < 0 ? a * b : a;
    case kClip: return std::min(std::max(a, alpha), beta);
    case kAbs: return std::abs(a);
    case kNegative: return -a;
    case kSign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kTrunc: return std::trunc(a);
    case kReciprocal: return 1 / a;
    case kSqrt: return std::sqrt(a);
    case kLeakyRelu: return a < 0 ? alpha * a : a;
    case kHardSigmoid: return std::clamp(alpha * a + beta, 0.0, 1.0);
    case kHardSwish: return Gateable(a) * (std::clamp(a + 3, 0.0, 6.0) / 6);
    case kSoftsign: return std::isinf(a) ? std::copysign(1.0, a) : a / (1 + std::abs(a));
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kErf: return std::erf(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTanh: return std::tanh(a);
    case kSigmoid: return 1 / (1 + std::exp(-a));
    case kSilu: return Gateable(a) / (1 + std::exp(-a));
    case kSoftplus: return Softplus(a);
    case kMish: return Gateable(a) * std::tanh(Softplus(a));
    case kElu: return a < 0 ? alpha * std::expm1(a) : a;
    case kGelu: return Gateable(a) * (std::erfc(-a / std::numbers::sqrt2) / 2);
    default: return GeluByTanh(a);
  }
  // clang-format on
}

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_SCALAR_H_
