// The vector loops that reduce across the rows of a matrix: each lane accumulates one column. They
// are templates over a reducer F, which reducer.h describes. strategies.h and arg_reducer.h make
// them a ReduceKernel's `across`, which TileReducer calls on the CPU workers.
#ifndef TENSORD_KERNELS_REDUCE_ACROSS_H_
#define TENSORD_KERNELS_REDUCE_ACROSS_H_

#include <cstdlib>

#include "core/arithmetic.h"
#include "kernels/base/simd.h"
#include "kernels/reduce/reducer.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// How many independent accumulators (chains) AcrossWide uses. More would not fit the registers.
template <class F>
inline constexpr int kWideChains = sizeof(typename F::Acc) == kVectorBytes&& kLoadBytes<F> <= 16
                                       ? 2 * kChains
                                       : kChains;

// Rows are taken this many at a time, so that a prefetcher can follow each.
inline constexpr int64_t kRowsAtOnce = 8;

// Where to prefetch, and how far that moves with each row.
struct Lookahead {
  uintptr_t at;
  int64_t step;
};

// Adds rows [begin, end) of kVectors vectors, which lie `gap` bytes apart. Row 0 is at `at`, and
// starts the accumulators.
template <class F, int kVectors>
HWY_INLINE void ReduceRows(const F& reducer, const std::byte* at, int64_t gap, int64_t stride,
                           int64_t begin, int64_t end, Lookahead& ahead,
                           typename F::Acc (&acc)[kVectors]) {
  constexpr int64_t kBytes = kVectors * kLoadBytes<F>;
  at += begin * stride;
  if (begin == 0) {
    Prefetch(ahead.at, kBytes);
    for (int i = 0; i < kVectors; ++i) acc[i] = Start(reducer, reducer.Load(at + i * gap));
    ++begin, at += stride, ahead.at += ahead.step;
  }
  for (int64_t row = begin; row < end; ++row, at += stride, ahead.at += ahead.step) {
    Prefetch(ahead.at, kBytes);
    for (int i = 0; i < kVectors; ++i)
      acc[i] = reducer.Step(acc[i], reducer.Load(at + i * gap), row);
  }
}

// Rows [begin, end) of kVectors vectors of columns. The accumulators are kept in `saved` from one
// range of rows to the next.
template <class F, int kVectors>
HWY_INLINE void AcrossColumns(const F& reducer, const Block& block, int64_t column, int64_t begin,
                              int64_t end, Lookahead& ahead, typename F::Acc* saved,
                              Totals totals) {
  typename F::Acc acc[kVectors];
  for (int i = 0; i < kVectors; ++i) acc[i] = begin == 0 ? reducer.Identity() : saved[i];
  ReduceRows(reducer, block.data + column * sizeof(typename F::Input), kLoadBytes<F>, block.stride,
             begin, end, ahead, acc);
  if (end < block.rows) {
    for (int i = 0; i < kVectors; ++i) saved[i] = acc[i];
  } else {
    const Totals to = F::kFormat.At(totals, column);
    for (int i = 0; i < kVectors; ++i) reducer.Store(acc[i], to, i * F::kCount);
  }
}

// One plane of few rows and at least kChains vectors, with all the rows taken at once. Each row is
// prefetched along its length.
template <class F>
HWY_NOINLINE void AcrossFewRows(const Block block, const ReduceArgs& args, Totals totals) {
  const F reducer(args);
  const int64_t distance = block.rows <= 4 ? 1024 : 512;
  const int64_t last = block.columns - kChains * F::kCount;
  for (int64_t column = 0;; column = std::min(column + kChains * F::kCount, last)) {
    const std::byte* at = block.data + column * sizeof(typename F::Input);
    Lookahead ahead = {Ahead(at, distance), block.stride};
    typename F::Acc acc[kChains];
    ReduceRows(reducer, at, kLoadBytes<F>, block.stride, 0, block.rows, ahead, acc);
    const Totals to = F::kFormat.At(totals, column);
    for (int i = 0; i < kChains; ++i) reducer.Store(acc[i], to, i * F::kCount);
    if (column == last) return;
  }
}

// One plane, with neighbouring vectors as the chains.
template <class F>
HWY_NOINLINE void AcrossWide(const Block block, const ReduceArgs& args, Totals totals) {
  constexpr int64_t kSize = sizeof(typename F::Input);
  const F reducer(args);
  constexpr int kWide = kWideChains<F>;
  const int64_t most =
      std::max(kRowsAtOnce, kPrefetchBytes / 2 / std::max<int64_t>(std::abs(block.stride), 1));
  const int64_t rows_per_pass = CeilDiv(block.rows, CeilDiv(block.rows, most));
  // Near rows are prefetched straight through memory. Far-apart ones are prefetched along their
  // length, and then from the start of the next range of rows.
  const int64_t length = block.columns * kSize;
  const bool near =
      block.stride > 0 && block.stride < kPrefetchBytes / 2 && block.stride <= 2 * length;
  const int64_t distance = near ? std::max(kPrefetchBytes, 2 * most * block.stride) : 512;
  const int64_t last_group = block.columns - kWide * F::kCount;
  const int64_t last_vector = std::max<int64_t>(block.columns - F::kCount, 0);
  typename F::Acc saved[F::kFormat.capacity() / F::kCount];
  for (int64_t begin = 0; begin < block.rows; begin += rows_per_pass) {
    const int64_t end = std::min(begin + rows_per_pass, block.rows);
    const uintptr_t first = Ahead(block.data, begin * block.stride + distance);
    Lookahead ahead = {first, near ? kWide * kLoadBytes<F> : block.stride};
    const int64_t wrap = end < block.rows ? rows_per_pass * block.stride - length : 0;
    typename F::Acc* slot = saved;
    int64_t column = 0;
    // The last group, or vector, overlaps the one before, and writes the same totals again.
    for (; last_group >= 0 && column < last_vector; column += kWide * F::kCount, slot += kWide) {
      if (!near)
        ahead.at = first + column * kSize + (column * kSize + distance >= length ? wrap : 0);
      AcrossColumns<F, kWide>(reducer, block, std::min(column, last_group), begin, end, ahead, slot,
                              totals);
    }
    if (near) ahead.step = kLoadBytes<F>;
    for (; column < block.columns; column += F::kCount, ++slot) {
      if (!near) ahead.at = first + column * kSize;
      AcrossColumns<F, 1>(reducer, block, std::min(column, last_vector), begin, end, ahead, slot,
                          totals);
    }
  }
}

// Planes of few columns, with neighbouring planes as the chains. Where a plane is narrower than a
// vector, the next plane's totals replace those of the spare lanes.
template <class F>
HWY_NOINLINE void AcrossPlanes(const Block block, const ReduceArgs& args, Totals totals) {
  const F reducer(args);
  const int64_t last_vector = std::max<int64_t>(block.columns - F::kCount, 0);
  const int64_t span = kChains * block.plane_stride;
  const int64_t step = span / (block.rows * CeilDiv(block.columns, F::kCount));
  for (int64_t next = 0; next < block.planes; next += kChains) {
    const int64_t plane = std::min(next, block.planes - kChains);
    const std::byte* start = block.data + plane * block.plane_stride;
    Lookahead ahead = {Ahead(start, std::max(kPrefetchBytes, span)), step};
    for (int64_t c = 0; c < block.columns; c += F::kCount) {
      const int64_t column = std::min(c, last_vector);
      typename F::Acc acc[kChains];
      ReduceRows(reducer, start + column * sizeof(typename F::Input), block.plane_stride,
                 block.stride, 0, block.rows, ahead, acc);
      for (int i = 0; i < kChains; ++i)
        reducer.Store(acc[i], totals, (plane + i) * block.columns + column);
    }
  }
}

template <class F>
void Across(const Block& block, const ReduceArgs& args, Totals totals) {
  if (block.columns < kWideChains<F> * F::kCount && block.planes >= kChains)
    return AcrossPlanes<F>(block, args, totals);
  const bool few_rows = block.rows <= kRowsAtOnce && block.columns >= kChains * F::kCount &&
                        (block.planes == 1 || std::abs(block.stride) >= 512);
  for (int64_t plane = 0; plane < block.planes; ++plane)
    (few_rows ? AcrossFewRows<F> : AcrossWide<F>)(block.Plane(plane), args,
                                                  F::kFormat.At(totals, plane * block.columns));
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_ACROSS_H_
