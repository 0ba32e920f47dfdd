// The vector reducer (see reducer.h) of min and max, and the comparisons for each type, on which
// argmin and argmax build too. extreme_simd.cc and extreme_fp16.cc instantiate it for their kernel
// tables, and the kernels run on the CPU workers.
#ifndef TENSORD_KERNELS_REDUCE_EXTREME_H_
#define TENSORD_KERNELS_REDUCE_EXTREME_H_

#include <limits>

#include "kernels/reduce/strategies.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

template <typename... T>
struct TypeList {};
using OrderedTypes = TypeList<float, Float16, BFloat16, double, int8_t, uint8_t, int16_t, uint16_t,
                              int32_t, uint32_t, int64_t, uint64_t, bool>;

// How values of type T compare, in vectors.
template <typename T>
struct Order {
  using Input = T;
  using Scalar = std::conditional_t<kIsHalf<T>, float,
                                    std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;
  using D = Tag<Scalar>;
  using V = hn::Vec<D>;
  static constexpr DType kType = kDTypeOf<Scalar>;
  static constexpr bool kHasNan = std::is_floating_point_v<Scalar>;

  static HWY_INLINE V Load(const std::byte* from) { return LoadAs<T>(D(), from); }
  static HWY_INLINE V Broadcast(Scalar x) { return hn::Set(D(), x); }
  static HWY_INLINE Scalar FromLane(Scalar lane) { return lane; }
  static HWY_INLINE V Limit(bool highest) {
    using Limits = std::numeric_limits<Scalar>;
    if constexpr (kHasNan) return Broadcast(highest ? Limits::infinity() : -Limits::infinity());
    return Broadcast(highest ? Limits::max() : Limits::lowest());
  }
  static HWY_INLINE auto Greater(V a, V b) { return hn::Gt(a, b); }
  static HWY_INLINE auto Equal(V a, V b) { return hn::Eq(a, b); }

  // The greater or the lesser; NaN if either is.
  template <bool kGreatest>
  static HWY_INLINE V Best(V best, V x) {
    if constexpr (!kHasNan) {
      return kGreatest ? hn::Max(best, x) : hn::Min(best, x);
#if defined(__aarch64__)
    } else if constexpr (sizeof(Scalar) == 4) {
      return V(kGreatest ? vmaxq_f32(best.raw, x.raw) : vminq_f32(best.raw, x.raw));
    } else {
      return V(kGreatest ? vmaxq_f64(best.raw, x.raw) : vminq_f64(best.raw, x.raw));
#else
    } else {
      // With a NaN, x86 returns the second operand; and all ones is a NaN.
      return hn::Or(kGreatest ? hn::Max(x, best) : hn::Min(x, best),
                    hn::VecFromMask(D(), hn::IsNaN(x)));
#endif
    }
  }
};

#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
// f16 without widening: twice the lanes. Highway sees the values as 16-bit integers.
struct NativeHalfOrder {
  using Input = Float16;
  using Scalar = __fp16;
  using D = Tag<uint16_t>;
  using V = hn::Vec<D>;
  static constexpr DType kType = DType::kF16;
  static constexpr bool kHasNan = true;

  static HWY_INLINE float16x8_t Raw(V v) { return vreinterpretq_f16_u16(v.raw); }
  static HWY_INLINE V Load(const std::byte* from) { return LoadBytes(D(), from); }
  static HWY_INLINE V Broadcast(Scalar x) { return V(vreinterpretq_u16_f16(vdupq_n_f16(x))); }
  static HWY_INLINE Scalar FromLane(uint16_t lane) { return std::bit_cast<Scalar>(lane); }
  static HWY_INLINE V Limit(bool highest) { return hn::Set(D(), highest ? 0x7c00 : 0xfc00); }
  static HWY_INLINE auto Greater(V a, V b) { return hn::MaskFromVec(V(vcgtq_f16(Raw(a), Raw(b)))); }
  static HWY_INLINE auto Equal(V a, V b) { return hn::MaskFromVec(V(vceqq_f16(Raw(a), Raw(b)))); }
  template <bool kGreatest>
  static HWY_INLINE V Best(V best, V x) {
    return V(vreinterpretq_u16_f16(kGreatest ? vmaxq_f16(Raw(best), Raw(x))
                                             : vminq_f16(Raw(best), Raw(x))));
  }
};
#endif

template <typename Scalar>
HWY_INLINE bool IsNan(Scalar x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <class O, bool kGreatest>
struct ExtremeReducer : PlainTotal<ExtremeReducer<O, kGreatest>, typename O::Scalar> {
  using Input = typename O::Input;
  using Total = typename O::Scalar;
  using Acc = typename O::V;
  static constexpr int64_t kCount = kLanes<Total>;
  static constexpr int64_t kMaxRows = 1 << 20;
  static constexpr int64_t kMaxTerms = ReduceKernel::kNoLimit;
  static constexpr TotalsFormat kFormat = {O::kType};

  explicit ExtremeReducer(const ReduceArgs& /*args*/) {}

  static HWY_INLINE Acc Identity() { return O::Limit(!kGreatest); }
  static HWY_INLINE Acc Neutral() { return Identity(); }
  static HWY_INLINE Acc Load(const std::byte* from) { return O::Load(from); }
  static HWY_INLINE Acc Combine(Acc a, Acc b) { return O::template Best<kGreatest>(a, b); }
  static HWY_INLINE Acc First(Acc x) { return x; }
  static HWY_INLINE Acc Step(Acc acc, Acc x, int64_t /*row*/) { return Combine(acc, x); }
  static HWY_INLINE void Store(Acc acc, Totals totals, int64_t at) {
    StoreBytes(acc, totals.first + at * sizeof(Total));
  }
  static HWY_INLINE Total Reduce(const Acc (&acc)[kChains]) {
    return O::FromLane(CombineAll<ExtremeReducer>(acc));
  }
  static HWY_INLINE bool Beats(Total x, Total best) { return kGreatest ? x > best : x < best; }
  static HWY_INLINE Total Join(Total a, Total b) { return Beats(b, a) || IsNan(b) ? b : a; }
};

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_EXTREME_H_
