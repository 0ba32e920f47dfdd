// The vector loops that reduce along the rows of a matrix, giving one total for each row. They are
// templates over a reducer F, which reducer.h describes. strategies.h makes them a ReduceKernel's
// `along`, which TileReducer calls on the CPU workers; argmin and argmax build on their parts.
#ifndef TENSORD_KERNELS_REDUCE_ALONG_H_
#define TENSORD_KERNELS_REDUCE_ALONG_H_

#include "kernels/base/simd.h"
#include "kernels/reduce/reducer.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// The total of values [begin, end) of a row: at most kChains * (kMaxRows - kChains) vectors.
template <class F>
HWY_INLINE typename F::Total AlongRow(const F& reducer, const std::byte* row, int64_t begin,
                                      int64_t end) {
  constexpr int64_t kSize = sizeof(typename F::Input);
  typename F::Acc acc[kChains];
  for (auto& chain : acc) chain = reducer.Identity();
  int64_t at = begin;
  for (; at + kChains * F::kCount <= end; at += kChains * F::kCount) {
    Prefetch(Ahead(row + at * kSize), kChains * kLoadBytes<F>);
    for (int i = 0; i < kChains; ++i) {
      acc[i] = reducer.Step(acc[i], reducer.Load(row + (at + i * F::kCount) * kSize), 0);
    }
  }
  if (at < end) Prefetch(Ahead(row + at * kSize), kChains * kLoadBytes<F>);
  for (; at + F::kCount <= end; at += F::kCount)
    acc[0] = reducer.Step(acc[0], reducer.Load(row + at * kSize), 0);
  if (at < end) {
    const hn::DFromV<decltype(reducer.Neutral())> d;
    const int64_t start = std::max<int64_t>(end - F::kCount, 0);
    const auto fresh = hn::AndNot(hn::FirstN(d, at - start), hn::FirstN(d, end - start));
    acc[1] = reducer.Step(
        acc[1], hn::IfThenElse(fresh, reducer.Load(row + start * kSize), reducer.Neutral()), 0);
  }
  return reducer.Reduce(acc);
}

// Halves the lanes that each row has, by zipping units of kBytes from `a` and `b`.
template <class Op, int kBytes, class V>
HWY_INLINE V Zip(V a, V b) {
  const hn::DFromV<V> d;
  if constexpr (kBytes == 16) {
    return Op::Combine(hn::ConcatLowerLower(d, b, a), hn::ConcatUpperUpper(d, b, a));
  } else {
    const Tag<hwy::UnsignedFromSize<kBytes>> units;
    const auto x = hn::BitCast(units, a);
    const auto y = hn::BitCast(units, b);
    return Op::Combine(hn::BitCast(d, hn::InterleaveLower(units, x, y)),
                       hn::BitCast(d, hn::InterleaveUpper(units, x, y)));
  }
}

template <class Op, int kBytes, int kVectors, class V>
HWY_INLINE V ZipAll(const V* v) {
  if constexpr (kVectors == 1) {
    return v[0];
  } else {
    constexpr int kHalf = kVectors / 2;
    return Zip<Op, kBytes * kHalf>(ZipAll<Op, kBytes, kHalf>(v),
                                   ZipAll<Op, kBytes, kHalf>(v + kHalf));
  }
}

// Gives each lane of a V the total of one row, for three instructions a row at any width.
// reduce_rows(first, accs) must fill an array with the accumulators of rows `first` and after.
template <class Op, class V, class ReduceRows>
HWY_INLINE V OneRowEachLane(ReduceRows reduce_rows) {
  constexpr int kSize = sizeof(hn::TFromV<V>);
  constexpr int kRows = kVectorBytes / kSize;
  constexpr int kGroup = std::min(kChains, kRows);
  V groups[kRows / kGroup];
#pragma GCC unroll 4
  for (int group = 0; group < kRows / kGroup; ++group) {
    V acc[kGroup];
    reduce_rows(group * kGroup, acc);
    groups[group] = ZipAll<Op, kSize, kGroup>(acc);
  }
  return ZipAll<Op, kSize * kGroup, kRows / kGroup>(groups);
}

// Reduces as many short rows as a vector has lanes, each into one lane.
template <class F>
class ShortRows {
 public:
  using Acc = typename F::Acc;

  HWY_INLINE ShortRows(const F& reducer, const Block& block)
      : reducer_(reducer),
        stride_(block.stride),
        whole_((block.columns - 1) / F::kCount * F::kCount),
        last_(std::max<int64_t>(block.columns - F::kCount, 0)),
        fresh_(
            hn::AndNot(hn::FirstN(D(), whole_ - last_), hn::FirstN(D(), block.columns - last_))) {}

  HWY_INLINE Acc Reduce(const std::byte* row) const {
    constexpr int64_t kSize = sizeof(typename F::Input);
    return OneRowEachLane<F, Acc>([&]<int kRows>(int /*first*/, Acc(&acc)[kRows]) INLINE_LAMBDA {
      constexpr int64_t kBytes = kRows * kLoadBytes<F>;
      uintptr_t ahead = Ahead(row);
      Prefetch(ahead, kBytes);
      for (int i = 0; i < kRows; ++i) {
        const Acc tail = reducer_.Load(row + i * stride_ + last_ * kSize);
        acc[i] = Start(reducer_, hn::IfThenElse(fresh_, tail, reducer_.Neutral()));
      }
      for (int64_t at = 0; at < whole_ * kSize; at += kLoadBytes<F>) {
        Prefetch(ahead += kBytes, kBytes);
        for (int i = 0; i < kRows; ++i)
          acc[i] = reducer_.Step(acc[i], reducer_.Load(row + i * stride_ + at), 0);
      }
      row += kRows * stride_;
    });
  }

 private:
  using D = hn::DFromV<Acc>;

  const F reducer_;
  const int64_t stride_;
  const int64_t whole_;  // Values in the vectors before the last.
  const int64_t last_;   // Where the last vector starts: it may overlap the others.
  const hn::Mask<D> fresh_;
};

template <class F>
HWY_INLINE bool HasShortRows(const Block& block) {
  return block.rows >= F::kCount && block.columns <= std::min<int64_t>(F::kMaxRows, 255);
}

template <class F>
void Along(const Block& given, const ReduceArgs& args, Totals totals) {
  const Block block = given;  // A copy that stores cannot alias.
  const F reducer(args);
  if constexpr (kReducesShortRows<F>) {
    if (HasShortRows<F>(block)) {
      const ShortRows<F> rows(reducer, block);
      for (int64_t next = 0; next < block.rows; next += F::kCount) {
        const int64_t r = std::min(next, block.rows - F::kCount);
        reducer.Store(rows.Reduce(block.data + r * block.stride), totals, r);
      }
      return;
    }
  }
  constexpr int64_t kSpan = kChains * (F::kMaxRows - kChains) * F::kCount;
  for (int64_t r = 0; r < block.rows; ++r) {
    const std::byte* row = block.data + r * block.stride;
    typename F::Total total = {};
    for (int64_t begin = 0; begin < block.columns; begin += kSpan) {
      const auto part = AlongRow(reducer, row, begin, std::min(begin + kSpan, block.columns));
      total = begin == 0 ? part : F::Join(total, part);
    }
    F::Put(total, totals, r);
  }
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_ALONG_H_
