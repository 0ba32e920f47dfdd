// The vector reducer (see reducer.h) of sums and sums of squares, for input type T and accumulator
// lanes of type Lane. The sum_*.cc files instantiate it for their kernel tables, and the kernels
// run on the CPU workers.
#ifndef TENSORD_KERNELS_REDUCE_SUM_REDUCER_H_
#define TENSORD_KERNELS_REDUCE_SUM_REDUCER_H_

#include "kernels/reduce/strategies.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// The type of a total. Unsigned lanes wrap, and are their own totals. Other lanes accumulate a
// block of terms, whose sum is then converted to a double: exactly, for integers.
template <typename Lane>
using SumTotal = std::conditional_t<std::is_unsigned_v<Lane>, Lane, double>;

template <typename T, typename Lane, bool kSquare, typename Number = SumTotal<Lane>>
class SumReducer : public PlainTotal<SumReducer<T, Lane, kSquare, Number>, Number> {
 public:
  using Input = T;
  using Total = Number;
  using Acc = Vec<Lane>;
  static constexpr int64_t kCount = kLanes<Lane>;
  // 128 float additions err by at most 7.7e-6, and the sum of 128 bytes fits 16 bits. 1,024 terms
  // below 2^16 leave room in 32 bits to add up all lanes of all chains.
  static constexpr int64_t kMaxRows = std::is_same_v<Lane, float> || std::is_same_v<Lane, int16_t>
                                          ? 128
                                      : std::is_same_v<Lane, int32_t> ? 1024
                                                                      : 4096;
  static constexpr int64_t kMaxTerms = !std::is_same_v<Total, SumTotal<Lane>> ? kMaxRows
                                       : std::is_floating_point_v<Lane> ? ReduceKernel::kNoLimit
                                       : std::is_unsigned_v<Lane>       ? int64_t{1} << 31
                                                                        : int64_t{1} << 34;
  static constexpr TotalsFormat kFormat = {std::is_same_v<Total, uint64_t> ? DType::kI64
                                                                           : kDTypeOf<Total>};

  explicit SumReducer(const ReduceArgs& args)
      : zero_point_(hn::Set(D(), static_cast<Lane>(args.zero_point))) {}

  static HWY_INLINE Acc Identity() { return hn::Zero(D()); }
  static HWY_INLINE Acc Neutral() { return Identity(); }
  HWY_INLINE Acc Load(const std::byte* from) const {
    const Acc x = LoadAs<T>(D(), from);
    return kSquare && std::is_integral_v<T> ? hn::Sub(x, zero_point_) : x;
  }
  static HWY_INLINE Acc Combine(Acc a, Acc b) { return hn::Add(a, b); }
  static HWY_INLINE Acc Step(Acc acc, Acc x, int64_t /*row*/) {
    if constexpr (!kSquare) {
      return hn::Add(acc, x);
    } else if constexpr (std::is_floating_point_v<Lane>) {
      return hn::MulAdd(x, x, acc);
    } else if constexpr (sizeof(Lane) == 1) {
      return hn::Add(acc, WrappedSquares(x));
    } else if constexpr (sizeof(Lane) == 8 && sizeof(T) <= 2) {
      const auto low = hn::BitCast(Tag<int32_t>(), x);
      return hn::Add(acc, hn::BitCast(D(), hn::MulEven(low, low)));
    } else {
      return hn::Add(acc, hn::Mul(x, x));
    }
  }
  static HWY_INLINE void Store(Acc acc, Totals totals, int64_t at) {
    StoreWidened(acc, totals.first + at * sizeof(Total));
  }
  static HWY_INLINE Total Reduce(const Acc (&acc)[kChains]) {
    if constexpr (sizeof(Lane) == 2 && sizeof(Total) == 8) {
      const Tag<int32_t> wide;
      const hn::Half<D> half;
      Vec<int32_t> widened[kChains];
      for (int i = 0; i < kChains; ++i) {
        widened[i] = hn::Add(hn::PromoteTo(wide, hn::LowerHalf(half, acc[i])),
                             hn::PromoteTo(wide, hn::UpperHalf(half, acc[i])));
      }
      return SumReducer<T, int32_t, false>::Reduce(widened);
    } else {
      return CombineAll<SumReducer>(acc);
    }
  }
  static HWY_INLINE Total Join(Total a, Total b) { return static_cast<Total>(a + b); }

 private:
  using D = Tag<Lane>;

  // x86 cannot multiply bytes, so even and odd ones are squared in 16-bit lanes.
  static HWY_INLINE Acc WrappedSquares(Acc x) {
#if defined(__aarch64__)
    return Acc(vmulq_u8(x.raw, x.raw));
#else
    const Tag<uint16_t> d;
    const auto pairs = hn::BitCast(d, x);
    const auto low = hn::Set(d, 0xff);
    return hn::BitCast(D(), hn::Or(hn::And(low, hn::Mul(pairs, pairs)),
                                   hn::Mul(hn::ShiftRight<8>(pairs), hn::AndNot(low, pairs))));
#endif
  }

  template <class V>
  static HWY_INLINE void StoreWidened(V v, std::byte* to) {
    using From = hn::TFromV<V>;
    if constexpr (std::is_same_v<From, Total>) {
      StoreBytes(v, to);
    } else {
      const Tag<std::conditional_t<sizeof(From) == 2, int32_t, double>> wide;
      const hn::Half<hn::DFromV<V>> half;
      StoreWidened(hn::PromoteTo(wide, hn::LowerHalf(half, v)), to);
      StoreWidened(hn::PromoteTo(wide, hn::UpperHalf(half, v)),
                   to + kLanes<From> / 2 * sizeof(Total));
    }
  }

  Acc zero_point_;
};

template <typename T, typename Lane>
constexpr ReduceKernel SumRow(DType dtype = kDTypeOf<T>, int wrap_bits = 0) {
  return MakeRow<SumReducer<T, Lane, false>>(Reducer::kSum, dtype, wrap_bits);
}

template <typename T, typename Lane>
constexpr ReduceKernel SquareRow(DType dtype = kDTypeOf<T>, int wrap_bits = 0) {
  return MakeRow<SumReducer<T, Lane, true>>(Reducer::kSumSquare, dtype, wrap_bits);
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_SUM_REDUCER_H_
