// The two vector loops that every fold shares: across rows, and along a row.
//
// A fold F is a class made from FoldArgs, with:
//   Input, kCount           the input's type, and how many values a vector takes
//   kMaxRows                how many steps an accumulator can take and stay accurate
//   Acc                     an accumulator: one running state for each lane
//   Identity()              the accumulator of no terms
//   Load(bytes)             a vector of terms
//   Step(acc, terms, row)   the accumulator after them; `row` counts steps from 0
//   Store(acc, totals, i)   writes each lane as a total, from position i on
//   Merge, kFormat, kMaxTerms   as in FoldKernel
// AlongRow also needs:
//   Neutral()               terms that change nothing
//   Total, Reduce(accs)     all lanes of kChains accumulators as one total
//   Join(total, total), Put(total, totals, i)
#ifndef TENSORD_KERNELS_REDUCTION_STRATEGIES_H_
#define TENSORD_KERNELS_REDUCTION_STRATEGIES_H_

#include <cstdlib>

#include "core/arithmetic.h"
#include "kernels/cpu/simd.h"
#include "kernels/reduction/fold_kernel.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// Independent accumulators, to hide the latency of a step.
inline constexpr int kChains = 4;

// What to prefetch: `distance` past each load or, if `in_order` is set, past a pointer that runs
// straight through memory. Hardware prefetchers go on from the second, but not from columns.
struct Lookahead {
  int64_t distance;
  const std::byte* in_order = nullptr;
};

// Rows [begin, end) of kVectors vectors of columns. Accumulators wait in `saved` between passes.
template <class F, int kVectors>
HWY_INLINE void AcrossColumns(const F& fold, const Block& block, int64_t column, int64_t begin,
                              int64_t end, Lookahead& ahead, typename F::Acc* saved,
                              Totals totals) {
  constexpr int64_t kSize = sizeof(typename F::Input);
  typename F::Acc acc[kVectors];
  for (int i = 0; i < kVectors; ++i) acc[i] = begin == 0 ? fold.Identity() : saved[i];
  const std::byte* at = block.data + begin * block.stride + column * kSize;
  constexpr int64_t kBytes = kVectors * F::kCount * kSize;
  const std::byte* next = ahead.in_order != nullptr ? ahead.in_order : at;
  const int64_t next_step = ahead.in_order != nullptr ? kBytes : block.stride;
  if (ahead.in_order != nullptr) ahead.in_order += (end - begin) * kBytes;
  for (int64_t row = begin; row < end; ++row, at += block.stride) {
    Prefetch(next, ahead.distance, kBytes);
    next += next_step;
    for (int i = 0; i < kVectors; ++i) {
      acc[i] = fold.Step(acc[i], fold.Load(at + i * F::kCount * kSize), row);
    }
  }
  if (end < block.rows) {
    for (int i = 0; i < kVectors; ++i) saved[i] = acc[i];
  } else {
    for (int i = 0; i < kVectors; ++i) fold.Store(acc[i], totals, column + i * F::kCount);
  }
}

template <class F>
void Across(const Block& given, const FoldArgs& args, Totals totals) {
  const Block block = given;  // A copy that stores cannot alias.
  const F fold(args);
  // Far-apart rows are taken a few at a time, so that the prefetcher can follow each.
  const int64_t most =
      std::max<int64_t>(8, kPrefetchBytes / 2 / std::max<int64_t>(std::abs(block.stride), 1));
  const int64_t rows_per_pass = CeilDiv(block.rows, CeilDiv(block.rows, most));
  // Far-apart rows are prefetched along their length, and near ones into the next pass.
  const bool near =
      block.stride > 0 && block.stride < kPrefetchBytes / 2 &&
      block.stride <= 2 * block.columns * static_cast<int64_t>(sizeof(typename F::Input));
  Lookahead ahead = {near ? std::max(kPrefetchBytes, 2 * most * block.stride) : 512};
  const int64_t last_group = block.columns - kChains * F::kCount;
  const int64_t last_vector = std::max<int64_t>(block.columns - F::kCount, 0);
  typename F::Acc saved[kMaxTotals / F::kCount];
  for (int64_t begin = 0; begin < block.rows; begin += rows_per_pass) {
    const int64_t end = std::min(begin + rows_per_pass, block.rows);
    if (near) ahead.in_order = block.data + begin * block.stride;
    typename F::Acc* slot = saved;
    int64_t column = 0;
    // The last group, or vector, overlaps the one before, and writes the same totals again.
    for (; last_group >= 0 && column < last_vector;
         column += kChains * F::kCount, slot += kChains) {
      AcrossColumns<F, kChains>(fold, block, std::min(column, last_group), begin, end, ahead, slot,
                                totals);
    }
    for (; column < block.columns; column += F::kCount, ++slot) {
      AcrossColumns<F, 1>(fold, block, std::min(column, last_vector), begin, end, ahead, slot,
                          totals);
    }
  }
}

// The total of values [begin, end) of a row: at most kChains * (kMaxRows - kChains) vectors.
template <class F>
HWY_INLINE typename F::Total AlongRow(const F& fold, const std::byte* row, int64_t begin,
                                      int64_t end) {
  constexpr int64_t kSize = sizeof(typename F::Input);
  typename F::Acc acc[kChains];
  for (auto& chain : acc) chain = fold.Identity();
  int64_t at = begin;
  for (; at + kChains * F::kCount <= end; at += kChains * F::kCount) {
    Prefetch(row + at * kSize, kPrefetchBytes, kChains * F::kCount * kSize);
    for (int i = 0; i < kChains; ++i) {
      acc[i] = fold.Step(acc[i], fold.Load(row + (at + i * F::kCount) * kSize), 0);
    }
  }
  for (; at + F::kCount <= end; at += F::kCount)
    acc[0] = fold.Step(acc[0], fold.Load(row + at * kSize), 0);
  if (at < end) {
    const hn::DFromV<decltype(fold.Neutral())> d;
    const int64_t start = std::max<int64_t>(end - F::kCount, 0);
    const auto fresh = hn::AndNot(hn::FirstN(d, at - start), hn::FirstN(d, end - start));
    acc[1] =
        fold.Step(acc[1], hn::IfThenElse(fresh, fold.Load(row + start * kSize), fold.Neutral()), 0);
  }
  return fold.Reduce(acc);
}

template <class F>
void Along(const Block& given, const FoldArgs& args, Totals totals) {
  const Block block = given;
  const F fold(args);
  constexpr int64_t kSpan = kChains * (F::kMaxRows - kChains) * F::kCount;
  for (int64_t r = 0; r < block.rows; ++r) {
    const std::byte* row = block.data + r * block.stride;
    typename F::Total total = {};
    for (int64_t begin = 0; begin < block.columns; begin += kSpan) {
      const auto part = AlongRow(fold, row, begin, std::min(begin + kSpan, block.columns));
      total = begin == 0 ? part : F::Join(total, part);
    }
    F::Put(total, totals, r);
  }
}

// Put and Merge for a fold F whose total is one number.
template <class F, typename Number>
struct PlainTotal {
  using Total = Number;

  static HWY_INLINE void Put(Total total, Totals totals, int64_t at) {
    totals.First<Total>()[at] = total;
  }
  static void Merge(Totals into, Totals from, int64_t count, const FoldArgs& /*args*/) {
    Total* HWY_RESTRICT a = into.First<Total>();
    const Total* HWY_RESTRICT b = from.First<Total>();
    for (int64_t i = 0; i < count; ++i) a[i] = F::Join(a[i], b[i]);
  }
};

// The same for a total of two numbers.
template <class F, typename A, typename B>
struct PairTotal {
  struct Total {
    A first;
    B second;
  };

  static HWY_INLINE void Put(Total total, Totals totals, int64_t at) {
    totals.First<A>()[at] = total.first;
    totals.Second<B>()[at] = total.second;
  }
  static void Merge(Totals into, Totals from, int64_t count, const FoldArgs& /*args*/) {
    for (int64_t i = 0; i < count; ++i) {
      Put(F::Join({into.First<A>()[i], into.Second<B>()[i]},
                  {from.First<A>()[i], from.Second<B>()[i]}),
          into, i);
    }
  }
};

// All lanes of all chains combined, for an accumulator that is one vector.
template <class F, class V>
HWY_INLINE auto CombineAll(const V (&acc)[kChains]) {
  return hn::GetLane(
      CombineLanes<F>(F::Combine(F::Combine(acc[0], acc[1]), F::Combine(acc[2], acc[3]))));
}

// The table row of fold F, for input type `dtype`.
template <class F>
constexpr FoldKernel MakeRow(Fold fold, DType dtype, int wrap_bits = 0, Isa needs = kSimdIsa) {
  return {.needs = needs,
          .fold = fold,
          .dtype = dtype,
          .wrap_bits = wrap_bits,
          .max_terms = wrap_bits != 0 ? FoldKernel::kNoLimit : F::kMaxTerms,
          .lanes = F::kCount,
          .max_rows = F::kMaxRows,
          .shortest_row = kChains * F::kCount,
          .format = F::kFormat,
          .along = Along<F>,
          .across = Across<F>,
          .merge = F::Merge};
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCTION_STRATEGIES_H_
