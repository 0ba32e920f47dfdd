// The common conversions are plain loops that the compiler vectorizes. The rest go one element at a
// time through LastStep.
#include <cmath>
#include <cstring>

#include "kernels/cpu/simd.h"
#include "kernels/reduction/finish.h"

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

// The added half keeps a quotient clear of whole numbers, so the reciprocal's error cannot matter.
// Taking a half off turns rounding into truncation.
struct TruncatedMean {
  HWY_INLINE int64_t operator()(double x) const {
    const double half = std::copysign(0.5, x);
    return WholeBits()((x + half) * reciprocal - half);
  }
  double reciprocal;
};

// The reverse of WholeBits.
struct FromWhole {
  HWY_INLINE double operator()(int64_t x) const {
    return std::bit_cast<double>(x + std::bit_cast<int64_t>(0x1.8p52)) - 0x1.8p52;
  }
};

struct ToReal {
  HWY_INLINE float operator()(double x) const { return static_cast<float>((x - offset) * factor); }
  double offset;
  double factor;
};

// Going through float also snaps a tie that the factor's rounding has moved.
struct Requantized {
  HWY_INLINE int32_t operator()(double x) const {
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

// `to` may be `from`.
template <typename Half>
void Narrow(const std::byte* from, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; i += kLanes<float>) {
    StoreAs<Half>(LoadBytes(Tag<float>(), from + i * sizeof(float)), to + i * sizeof(Half));
  }
}

const std::byte* FromFloats(DType output, const std::byte* from, int64_t count, std::byte* buffer) {
  if (output == DType::kF32) return from;
  (output == DType::kF16 ? Narrow<Float16> : Narrow<BFloat16>)(from, count, buffer);
  return buffer;
}

// Null if no loop here serves.
const std::byte* FromDoubles(const LastStep& last, const double* from, int64_t count,
                             std::byte* buffer) {
  const auto divisor = static_cast<double>(last.divisor);
  if (last.mode == LastStep::Mode::kInteger) {
    // Only totals below 2^51 get here.
    if (last.divisor == 1) {
      StoreIntegers(last.output, from, count, WholeBits(), buffer);
    } else {
      StoreIntegers(last.output, from, count, TruncatedMean{1 / divisor}, buffer);
    }
    return buffer;
  }
  if (std::abs(last.gain.exponent) > 500) return nullptr;
  const ToReal real = {static_cast<double>(last.offset), last.gain.ToDouble() / divisor};
  if (last.mode == LastStep::Mode::kReal && last.output != DType::kF64) {
    StoreWrapped<float>(from, count, real, buffer);
    return FromFloats(last.output, buffer, count, buffer);
  }
  if (last.mode == LastStep::Mode::kRequantize && SizeOf(last.output) <= 2) {
    const Requantized requantized = {real, static_cast<int32_t>(last.zero_point),
                                     static_cast<int32_t>(LowestOf(last.output)),
                                     static_cast<int32_t>(HighestOf(last.output))};
    StoreIntegers(last.output, from, count, requantized, buffer);
    return buffer;
  }
  return nullptr;
}

const std::byte* FromIndices(DType output, Totals totals, int64_t count, std::byte* buffer) {
  if (SizeOf(output) == 4) return totals.second;
  StoreWrapped<uint64_t>(totals.Second<uint32_t>(), count, Unchanged(), buffer);
  return buffer;
}

// Null if no loop here serves.
const std::byte* FromPlain(const LastStep& last, DType type, Totals totals, int64_t count,
                           std::byte* buffer) {
  const bool plain =
      last.divisor == 1 && last.offset == 0 && last.gain.mantissa == 1 && last.gain.exponent == 0;
  if (plain && last.mode == LastStep::Mode::kInteger && IsInteger(type)) {
    if (SizeOf(type) == SizeOf(last.output)) return totals.first;
    if (SizeOf(type) == 8)
      return StoreIntegers(last.output, totals.First<uint64_t>(), count, Unchanged(), buffer),
             buffer;
    if (SizeOf(type) == 4 && SizeOf(last.output) < 4) {
      return StoreIntegers(last.output, totals.First<uint32_t>(), count, Unchanged(), buffer),
             buffer;
    }
  }
  if (plain && last.mode == LastStep::Mode::kReal) {
    if (type == last.output) return totals.first;
    if (type == DType::kF32 && last.output != DType::kF64)
      return FromFloats(last.output, totals.first, count, buffer);
  }
  if (type == DType::kI64 && last.divisor > 1 && last.divisor <= 1 << 16) {
    // A mean of few 32-bit terms, which a double holds exactly.
    StoreWrapped<double>(totals.First<int64_t>(), count, FromWhole(), totals.second);
    return FromDoubles(last, totals.Second<double>(), count, buffer);
  }
  return type == DType::kF64 ? FromDoubles(last, totals.First<double>(), count, buffer) : nullptr;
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

const std::byte* FinishSimd(const LastStep& last, TotalsFormat format, Totals totals, int64_t count,
                            std::byte* buffer) {
  if (format.second == TotalsFormat::Second::kIndices)
    return simd::FromIndices(last.output, totals, count, buffer);
  if (format.second == TotalsFormat::Second::kNone) {
    if (const std::byte* done = simd::FromPlain(last, format.type, totals, count, buffer))
      return done;
  }
  VisitDType(format.type,
             [&](auto x) { FinishEach<decltype(x)>(last, format, totals, count, buffer); });
  return buffer;
}

}  // namespace tensord
