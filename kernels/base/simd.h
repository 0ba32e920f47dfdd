// The Highway SIMD library, fixed to NEON or AVX2, and the loads and stores that kernels share. The
// vector kernels of most families include it; they run on the CPU worker threads.
//
// Put vector code between HWY_BEFORE_NAMESPACE() and HWY_AFTER_NAMESPACE().
// Only that code is compiled for AVX2, so a CPU without it still runs the rest.
#ifndef TENSORD_KERNELS_BASE_SIMD_H_
#define TENSORD_KERNELS_BASE_SIMD_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/half.h"
#include "kernels/base/isa.h"

// Highway's dynamic NEON target needs AES, which Raspberry Pi 3 and 4 lack.
#define HWY_COMPILE_ONLY_STATIC 1
#if defined(__x86_64__)
#define HWY_BASELINE_TARGETS HWY_AVX2
#else
// Even its static target would mark each function as needing AES, unless told there is no dispatch.
#include "hwy/detect_targets.h"
#undef HWY_HAVE_RUNTIME_DISPATCH
#define HWY_HAVE_RUNTIME_DISPATCH 0
#endif
#include "hwy/highway.h"

// Goes after the parameters of a lambda that holds vector code.
#define INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Lane>
using Tag = hn::ScalableTag<Lane>;
template <typename Lane>
using Vec = hn::Vec<Tag<Lane>>;

inline constexpr int64_t kVectorBytes = HWY_LANES(uint8_t);
template <typename Lane>
inline constexpr int64_t kLanes = kVectorBytes / sizeof(Lane);

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// How far ahead of a stream to prefetch.
inline constexpr int64_t kPrefetchBytes = 4096;

// An address to prefetch. It is a number, since it may lie outside any object.
HWY_API uintptr_t Ahead(const std::byte* at, int64_t distance = kPrefetchBytes) {
  return reinterpret_cast<uintptr_t>(at) + distance;
}

// Asks for the cache lines of `size` bytes. x86's own prefetchers stop at each 4 KB page of a
// memfd; Arm is left to its own, for want of a board to measure on.
HWY_API void Prefetch([[maybe_unused]] uintptr_t at, [[maybe_unused]] int64_t size) {
#if defined(__x86_64__)
  for (int64_t i = 0; i < size; i += 64) __builtin_prefetch(reinterpret_cast<const void*>(at + i));
#endif
}

// Steps a pointer where the compiler cannot see it. Otherwise it keeps every multiple of the
// stride, and has to fetch them from the stack.
template <typename Byte>
HWY_API void StepOn(Byte*& at, int64_t stride) {
  asm("" : "=r"(at) : "0"(reinterpret_cast<uintptr_t>(at) + stride));
}

// Loads and stores at any alignment.
template <class D>
HWY_API hn::Vec<D> LoadBytes(D d, const std::byte* from) {
  const hn::Repartition<uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from)));
}

// Whether large outputs need non-temporal stores. Arm cores notice a stream of stores, and bypass
// the caches by themselves.
inline constexpr bool kNeedsStreaming = kSimdIsa == Isa::kAvx2;

// With kStream, the store is non-temporal, and `to` must be aligned.
template <bool kStream = false, class V>
HWY_API void StoreBytes(V v, std::byte* to) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  if constexpr (kStream) {
    hn::Stream(hn::BitCast(bytes, v), bytes, reinterpret_cast<uint8_t*>(to));
  } else {
    hn::StoreU(hn::BitCast(bytes, v), bytes, reinterpret_cast<uint8_t*>(to));
  }
}

// Loads one T for each lane of `d`, converting it. Integers of the lane's size keep their bits.
template <typename T, class D>
HWY_API hn::Vec<D> LoadAs(D d, const std::byte* from) {
  using Lane = hn::TFromD<D>;
  constexpr bool kRealLane = std::is_floating_point_v<Lane>;
  if constexpr (std::is_same_v<T, bool>) {
    return hn::Min(LoadAs<uint8_t>(d, from), hn::Set(d, 1));
  } else if constexpr (std::is_same_v<T, Lane> || (!kRealLane && sizeof(T) == sizeof(Lane))) {
    return LoadBytes(d, from);
  } else if constexpr (std::is_same_v<Lane, double>) {
    if constexpr (!std::is_integral_v<T>) {
      return hn::PromoteTo(d, LoadAs<T>(hn::Rebind<float, D>(), from));
    } else if constexpr (sizeof(T) < 4 || std::is_same_v<T, int32_t>) {
      return hn::PromoteTo(d, LoadAs<T>(hn::Rebind<int32_t, D>(), from));
    } else {
      using Wide = std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>;
      return hn::ConvertTo(d, LoadAs<T>(hn::Rebind<Wide, D>(), from));
    }
  } else if constexpr (std::is_same_v<T, Float16>) {
    return hn::PromoteTo(d, LoadBytes(hn::Rebind<hwy::float16_t, D>(), from));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(LoadAs<uint16_t>(hn::Rebind<uint32_t, D>(), from)));
  } else {
    // Widening keeps T's signedness, and reaches 64 bits by way of 32.
    using Wide =
        std::conditional_t<std::is_signed_v<T>, hwy::MakeSigned<Lane>, hwy::MakeUnsigned<Lane>>;
    using Narrow =
        std::conditional_t<sizeof(Lane) == 8,
                           std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>, T>;
    return hn::BitCast(
        d, hn::PromoteTo(hn::Rebind<Wide, D>(), LoadAs<T>(hn::Rebind<Narrow, D>(), from)));
  }
}

// Stores each float as a T, rounding to nearest, ties to even.
template <typename T, bool kStream = false, class V>
HWY_API void StoreAs(V v, std::byte* to) {
  using D = hn::DFromV<V>;
  if constexpr (std::is_same_v<T, Float16>) {
    StoreBytes<kStream>(hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v), to);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::BitCast(du, v);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(v)), hn::Set(du, 0x7fc00000),
                                        hn::Add(hn::Add(bits, odd), hn::Set(du, 0x7fff)));
    const auto upper = hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<16>(rounded));
    StoreBytes<kStream>(hn::DemoteTo(hn::Rebind<uint16_t, D>(), upper), to);
  } else {
    StoreBytes<kStream>(v, to);
  }
}

// `v` with each lane swapped for the one kBytes away, wrapping within each 16 bytes; or, for
// kBytes = 16, with its halves swapped.
template <int kBytes, class V>
HWY_API V Rotate(V v) {
  const hn::DFromV<V> d;
  if constexpr (kBytes == 16) {
    return hn::ConcatLowerUpper(d, v, v);
  } else {
    return hn::CombineShiftRightBytes<kBytes>(d, v, v);
  }
}

// Combines all lanes of `v` with Op::Combine, in a fixed order. The result is in every lane.
template <class Op, int kBytes = kVectorBytes / 2, class V>
HWY_API V CombineLanes(V v) {
  if constexpr (kBytes < sizeof(hn::TFromV<V>)) {
    return v;
  } else {
    return CombineLanes<Op, kBytes / 2>(Op::Combine(v, Rotate<kBytes>(v)));
  }
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_BASE_SIMD_H_
