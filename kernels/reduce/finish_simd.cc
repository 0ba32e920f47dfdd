// Implements finish.h. The common conversions are plain loops that the compiler vectorizes. The
// rest go one element at a time through LastStep.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/base/simd.h"
#include "kernels/reduce/finish.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

// Stores the low bytes of convert(from[i]).
template <typename Out, typename In, class Convert>
void StoreWrapped(const In* HWY_RESTRICT from, int64_t count, Convert convert, std::byte* to) {
  Out* HWY_RESTRICT out = reinterpret_cast<Out*>(to);
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<Out>(convert(from[i]));
}

template <typename In, class Convert>
void StoreIntegers(DType output, const In* from, int64_t count, Convert convert, std::byte* to) {
  switch (SizeOf(output)) {
    case 1:
      return StoreWrapped<uint8_t>(from, count, convert, to);
    case 2:
      return StoreWrapped<uint16_t>(from, count, convert, to);
    case 4:
      return StoreWrapped<uint32_t>(from, count, convert, to);
    default:
      return StoreWrapped<uint64_t>(from, count, convert, to);
  }
}

struct Unchanged {
  template <typename T>
  HWY_INLINE T operator()(T x) const {
    return x;
  }
};

// Adding 1.5 * 2^52 leaves a whole number below 2^51 in the low bits of the mantissa.
struct WholeBits {
  HWY_INLINE int64_t operator()(double x) const {
    return std::bit_cast<int64_t>(x + 0x1.8p52) - std::bit_cast<int64_t>(0x1.8p52);
  }
};

// The reverse of WholeBits, for the types of totals that need it.
template <typename In>
HWY_INLINE double ToDouble(In x) {
  if constexpr (std::is_same_v<In, int64_t>) {
    return std::bit_cast<double>(x + std::bit_cast<int64_t>(0x1.8p52)) - 0x1.8p52;
  } else {
    return x;
  }
}

// The added half keeps a quotient clear of whole numbers, so the reciprocal's error cannot matter.
// Taking a half off turns rounding into truncation.
struct TruncatedMean {
  template <typename In>
  HWY_INLINE int64_t operator()(In total) const {
    const double x = ToDouble(total);
    const double half = std::copysign(0.5, x);
    return WholeBits()((x + half) * reciprocal - half);
  }
  double reciprocal;
};

// The same for totals up to 2^22. The reciprocal is rounded up, so a whole quotient is never
// missed, and at that size no other is carried to the next.
struct SmallTruncatedMean {
  explicit SmallTruncatedMean(int64_t divisor) : reciprocal(1 / static_cast<float>(divisor)) {
    if (double{reciprocal} * static_cast<double>(divisor) < 1)
      reciprocal = std::nextafter(reciprocal, 1.0F);
  }
  HWY_INLINE int32_t operator()(int32_t x) const {
    return static_cast<int32_t>(static_cast<float>(x) * reciprocal);
  }
  float reciprocal;
};

struct Divided {
  HWY_INLINE float operator()(float x) const { return x / divisor; }
  float divisor;
};

struct ToReal {
  template <typename In>
  HWY_INLINE float operator()(In x) const {
    return static_cast<float>((ToDouble(x) - offset) * factor);
  }
  double offset;
  double factor;
};

// Dividing makes the mean of equal terms exact.
struct ToWideReal {
  template <typename In>
  HWY_INLINE double operator()(In x) const {
    return (ToDouble(x) - offset) * gain / divisor;
  }
  double offset;
  double gain;
  double divisor;
};

// Rounding to float on the way also restores an exact tie that the factor's own rounding has moved.
struct Requantized {
  template <typename In>
  HWY_INLINE int32_t operator()(In x) const {
    // Adding 2^23 rounds to even. Past 2^23 the bits no longer hold the value, but still rise with
    // it.
    const float shifted = std::abs(real(x)) + 0x1p23F;
    const int32_t magnitude = std::bit_cast<int32_t>(shifted) - std::bit_cast<int32_t>(0x1p23F);
    const int32_t steps = std::bit_cast<int32_t>(real(x)) < 0 ? -magnitude : magnitude;
    return std::min(std::max(steps + zero_point, lowest), highest);
  }
  ToReal real;
  int32_t zero_point;
  int32_t lowest;
  int32_t highest;
};

template <typename Half>
void Narrow(const float* from, int64_t count, float factor, std::byte* to) {
  const Tag<float> d;
  const auto narrow = [&](int64_t i, std::byte* target) INLINE_LAMBDA {
    StoreAs<Half>(hn::Mul(hn::LoadU(d, from + i), hn::Set(d, factor)), target);
  };
  const int64_t whole = count - count % kLanes<float>;
#pragma GCC unroll 4
  for (int64_t i = 0; i < whole; i += kLanes<float>) narrow(i, to + i * sizeof(Half));
  std::byte rest[kVectorBytes];
  narrow(whole, rest);
  std::memcpy(to + whole * sizeof(Half), rest, (count - whole) * sizeof(Half));
}

void FromFloats(DType output, const float* from, int64_t count, int64_t divisor, std::byte* to) {
  // Dividing makes the mean of equal terms exact. Rounding to 16 bits does that anyway.
  const auto terms = static_cast<float>(divisor);
  if (output == DType::kF32) return StoreWrapped<float>(from, count, Divided{terms}, to);
  (output == DType::kF16 ? Narrow<Float16> : Narrow<BFloat16>)(from, count, 1 / terms, to);
}

// For totals that a double holds exactly, and that are below 2^51 if they are whole.
template <typename In>
void ToIntegers(const LastStep& last, const In* from, int64_t count, std::byte* to) {
  if (last.divisor == 1) {
    using Convert = std::conditional_t<std::is_integral_v<In>, Unchanged, WholeBits>;
    return StoreIntegers(last.output, from, count, Convert(), to);
  }
  // Totals of 16 bits are of bytes, and those of 32 bits are of 16-bit terms.
  if constexpr (sizeof(In) <= 4) {
    if (sizeof(In) == 2 || last.divisor <= 64)
      return StoreIntegers(last.output, from, count, SmallTruncatedMean(last.divisor), to);
  }
  StoreIntegers(last.output, from, count, TruncatedMean{1 / static_cast<double>(last.divisor)}, to);
}

// For the same totals as ToIntegers. False if no loop here serves.
template <typename In>
bool FromExact(const LastStep& last, Totals totals, int64_t count, std::byte* to) {
  const In* from = totals.First<In>();
  if (last.mode == LastStep::Mode::kInteger) return ToIntegers(last, from, count, to), true;
  if (std::abs(last.gain.exponent) > 500) return false;
  const ToReal real = {static_cast<double>(last.offset),
                       last.gain.ToDouble() / static_cast<double>(last.divisor)};
  if (last.output == DType::kF64) {
    const ToWideReal wide = {real.offset, last.gain.ToDouble(), static_cast<double>(last.divisor)};
    return StoreWrapped<double>(from, count, wide, to), true;
  }
  if (last.mode == LastStep::Mode::kReal) {
    const bool half = last.output != DType::kF32;
    StoreWrapped<float>(from, count, real, half ? totals.second : to);
    if (half) FromFloats(last.output, totals.Second<float>(), count, 1, to);
    return true;
  }
  if (last.mode != LastStep::Mode::kRequantize || SizeOf(last.output) > 2) return false;
  const Requantized requantized = {real, static_cast<int32_t>(last.zero_point),
                                   static_cast<int32_t>(LowestOf(last.output)),
                                   static_cast<int32_t>(HighestOf(last.output))};
  (SizeOf(last.output) == 1
       ? StoreWrapped<uint8_t, In, Requantized>
       : StoreWrapped<uint16_t, In, Requantized>)(from, count, requantized, to);
  return true;
}

// For totals of one number. False if no loop here serves.
bool FromPlain(const LastStep& last, DType type, Totals totals, int64_t count, std::byte* to) {
  const bool wraps = last.mode == LastStep::Mode::kInteger && last.divisor == 1;
  switch (type) {
    case DType::kI16:
      return FromExact<int16_t>(last, totals, count, to);
    case DType::kI32:
      return FromExact<int32_t>(last, totals, count, to);
    case DType::kF64:
      return FromExact<double>(last, totals, count, to);
    case DType::kI64:
      // A mean's totals are of 32-bit terms.
      return (wraps || (last.divisor > 1 && last.divisor <= 1 << 16)) &&
             FromExact<int64_t>(last, totals, count, to);
    case DType::kU32:
      if (wraps) StoreIntegers(last.output, totals.First<uint32_t>(), count, Unchanged(), to);
      return wraps;
    case DType::kU64:
      if (wraps) StoreIntegers(last.output, totals.First<uint64_t>(), count, Unchanged(), to);
      return wraps;
    case DType::kF32:
      if (last.mode != LastStep::Mode::kReal || last.output == DType::kF64) return false;
      return FromFloats(last.output, totals.First<float>(), count, last.divisor, to), true;
    default:
      return false;
  }
}

// For products of floats, whose mantissas are below 2^20. False if no loop here serves.
bool FromScaled(const LastStep& last, Totals totals, int64_t count, std::byte* to) {
  if (last.mode != LastStep::Mode::kReal || last.gain.mantissa != 1 || last.gain.exponent != 0)
    return false;
  double* HWY_RESTRICT mantissas = totals.First<double>();
  const int64_t* HWY_RESTRICT exponents = totals.Second<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    // Two factors, each of which is a normal double, so that only the second product is rounded.
    const uint64_t biased = std::clamp<int64_t>(exponents[i], -2000, 2000) + 2 * 1023;
    mantissas[i] = mantissas[i] * std::bit_cast<double>(biased / 2 << 52) *
                   std::bit_cast<double>((biased - biased / 2) << 52);
  }
  return FromExact<double>(last, totals, count, to);
}

void FromIndices(Totals totals, int64_t count, std::byte* to) {
  StoreWrapped<uint64_t>(totals.Second<uint32_t>(), count, Unchanged(), to);
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord {
namespace {

template <typename T>
void FinishEach(const LastStep& last, TotalsFormat format, Totals totals, int64_t count,
                std::byte* to) {
  const int size = SizeOf(last.output);
  for (int64_t i = 0; i < count; ++i, to += size) {
    const T first = totals.First<T>()[i];
    const int64_t second =
        format.second == TotalsFormat::Second::kNone ? 0 : totals.Second<int64_t>()[i];
    if constexpr (std::is_integral_v<T>) {
      last.StoreWhole(Int128{second} * (int64_t{1} << 32) + first, to);
    } else if constexpr (std::is_floating_point_v<T>) {
      last.StoreReal({first, second}, to);
    } else if constexpr (simd::kIsHalf<T>) {
      last.StoreReal({static_cast<float>(first)}, to);
    }
  }
}

}  // namespace

std::byte* Totals::*FinishedArray(const LastStep& last, TotalsFormat format) {
  if (format.second == TotalsFormat::Second::kIndices)
    return SizeOf(last.output) == 4 ? &Totals::second : nullptr;
  const bool same = last.mode == LastStep::Mode::kInteger
                        ? IsInteger(format.type) && SizeOf(format.type) == SizeOf(last.output)
                        : last.mode == LastStep::Mode::kReal && format.type == last.output;
  const bool plain = format.second == TotalsFormat::Second::kNone && last.divisor == 1 &&
                     last.offset == 0 && last.gain.mantissa == 1 && last.gain.exponent == 0;
  return same && plain ? &Totals::first : nullptr;
}

void FinishSimd(const LastStep& last, TotalsFormat format, Totals totals, int64_t count,
                std::byte* to) {
  if (format.second == TotalsFormat::Second::kIndices) return simd::FromIndices(totals, count, to);
  if (format.second == TotalsFormat::Second::kNone &&
      simd::FromPlain(last, format.type, totals, count, to)) {
    return;
  }
  if (format.second == TotalsFormat::Second::kExponents &&
      simd::FromScaled(last, totals, count, to)) {
    return;
  }
  VisitDType(format.type,
             [&](auto x) { FinishEach<decltype(x)>(last, format, totals, count, to); });
}

}  // namespace tensord
