// argmin and argmax along rows of at most 255 values, a vector's worth of rows at a time, with no
// branch on their content. arg_reducer.h calls it, on the CPU workers.
#ifndef TENSORD_KERNELS_REDUCE_SHORT_ROWS_H_
#define TENSORD_KERNELS_REDUCE_SHORT_ROWS_H_

#include "kernels/reduce/extreme.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// Each position of a row has a rank, and the highest rank wins a tie. Ranks run from the row's
// length, at the preferred end, down to 1 at the other. Lanes past the row have rank 0.
template <class O, bool kGreatest>
class ShortRowSearch {
  using Extreme = ExtremeReducer<O, kGreatest>;
  using V = typename O::V;
  using Index = hwy::UnsignedFromSize<sizeof(typename O::Scalar)>;
  using Ranks = Vec<Index>;
  static constexpr int64_t kCount = Extreme::kCount;
  static constexpr int64_t kSize = sizeof(typename O::Input);

 public:
  HWY_INLINE ShortRowSearch(const Block& block, bool last_index)
      : extremes_(Extreme(ReduceArgs()), block),
        stride_(block.stride),
        columns_(block.columns),
        last_(std::max<int64_t>(block.columns - kCount, 0)),
        last_index_(last_index),
        inside_(hn::FirstN(Tag<Index>(), std::min(block.columns, kCount))),
        lowest_(hn::IfThenElseZero(
            inside_, last_index ? hn::Iota(Tag<Index>(), 1)
                                : hn::Sub(All(columns_ - last_), hn::Iota(Tag<Index>(), 0)))) {}

  // The extremes of kCount rows, and their indices. A row with a NaN, or one that a client rewrites
  // meanwhile, gets any index in range.
  HWY_INLINE void Find(const std::byte* row, V& best, Ranks& index) const {
    Ranks rank;
    if constexpr (kSize == 1) {
      RankByKeys(row, best, rank);
    } else {
      best = extremes_.Reduce(row);
      rank = hn::Max(RankByMatches(row, best), All(1));
    }
    index = last_index_ ? hn::Sub(rank, All(1)) : hn::Sub(All(columns_), rank);
  }

 private:
  template <typename T>
  using Greatest = ExtremeReducer<Order<T>, true>;

  static HWY_INLINE Ranks All(int64_t x) { return hn::Set(Tag<Index>(), static_cast<Index>(x)); }

  // Where the vector with the lowest ranks starts, in bytes.
  HWY_INLINE int64_t first_offset() const { return last_index_ ? 0 : last_ * kSize; }

  // Calls visit(offset, ranks) for the other vectors, as the ranks rise. The last one overlaps.
  template <class Visit>
  HWY_INLINE void ForOtherVectors(Visit visit) const {
    if (last_ == 0) return;
    const int64_t step = (last_index_ ? kCount : -kCount) * kSize;
    int64_t at = first_offset();
    Ranks ranks = lowest_;
    for (int64_t done = kCount; done < last_; done += kCount)
      visit(at += step, ranks = hn::Add(ranks, All(kCount)));
    visit(last_ * kSize - first_offset(), hn::Add(lowest_, All(last_)));
  }

  // A second look at the rows, for the values that equal their extremes.
  HWY_INLINE Ranks RankByMatches(const std::byte* row, V best) const {
    alignas(kVectorBytes) typename O::Scalar extremes[kCount];
    StoreBytes(best, reinterpret_cast<std::byte*>(extremes));
    asm("" : "+m"(extremes));  // Broadcasting from memory needs no shuffle.
    return OneRowEachLane<Greatest<Index>, Ranks>([&]<int kRows>(int first,
                                                                 Ranks(&acc)[kRows]) INLINE_LAMBDA {
      V target[kRows];
      const auto matches = [&](int i, int64_t at) INLINE_LAMBDA {
        return hn::RebindMask(Tag<Index>(), O::Equal(O::Load(row + i * stride_ + at), target[i]));
      };
      for (int i = 0; i < kRows; ++i) {
        target[i] = O::Broadcast(extremes[first + i]);
        acc[i] = hn::IfThenElseZero(matches(i, first_offset()), lowest_);
      }
      ForOtherVectors([&](int64_t at, Ranks ranks) INLINE_LAMBDA {
        for (int i = 0; i < kRows; ++i) acc[i] = hn::IfThenElse(matches(i, at), ranks, acc[i]);
      });
      row += kRows * stride_;
    });
  }

  // For bytes: the value and its rank are the high and low bytes of a 16-bit key, so one maximum
  // finds both.
  HWY_INLINE void RankByKeys(const std::byte* row, V& best, Ranks& rank) const {
    using Keys = Vec<uint16_t>;
    const Tag<uint8_t> d;
    const Ranks flip =
        All((std::is_signed_v<typename O::Scalar> ? 0x80 : 0) ^ (kGreatest ? 0 : 0xff));
    const auto values = [&](const std::byte* at)
                            INLINE_LAMBDA { return hn::Xor(hn::BitCast(d, O::Load(at)), flip); };
    const auto keys = [&](Ranks ranks, Ranks x) INLINE_LAMBDA {
      return hn::Max(hn::BitCast(Tag<uint16_t>(), hn::InterleaveLower(d, ranks, x)),
                     hn::BitCast(Tag<uint16_t>(), hn::InterleaveUpper(d, ranks, x)));
    };
    const Ranks inside = hn::VecFromMask(d, inside_);
    Ranks halves[2];
#pragma GCC unroll 2
    for (Ranks& half : halves) {
      half = hn::BitCast(
          d, OneRowEachLane<Greatest<uint16_t>, Keys>(
                 [&]<int kRows>(int /*first*/, Keys(&acc)[kRows]) INLINE_LAMBDA {
                   uintptr_t ahead = Ahead(row);
                   Prefetch(ahead, kRows * kVectorBytes);
                   for (int i = 0; i < kRows; ++i)
                     acc[i] =
                         keys(lowest_, hn::And(inside, values(row + i * stride_ + first_offset())));
                   ForOtherVectors([&](int64_t at, Ranks ranks) INLINE_LAMBDA {
                     Prefetch(ahead += kRows * kVectorBytes, kRows * kVectorBytes);
                     for (int i = 0; i < kRows; ++i)
                       acc[i] = hn::Max(acc[i], keys(ranks, values(row + i * stride_ + at)));
                   });
                   row += kRows * stride_;
                 }));
    }
    rank = hn::ConcatEven(d, halves[1], halves[0]);
    best = hn::BitCast(typename O::D(), hn::Xor(hn::ConcatOdd(d, halves[1], halves[0]), flip));
  }

  const ShortRows<Extreme> extremes_;
  const int64_t stride_;
  const int64_t columns_;
  const int64_t last_;  // Where the last vector of a row starts.
  const bool last_index_;
  const hn::Mask<Tag<Index>> inside_;
  const Ranks lowest_;
};

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_SHORT_ROWS_H_
