// The vector reducer (see reducer.h) of argmin and argmax. O is an Order from extreme.h.
// arg_simd.cc and arg_fp16.cc instantiate it for their kernel tables, and the kernels run on the
// CPU workers.
#ifndef TENSORD_KERNELS_REDUCE_ARG_REDUCER_H_
#define TENSORD_KERNELS_REDUCE_ARG_REDUCER_H_

#include "kernels/reduce/extreme.h"
#include "kernels/reduce/short_rows.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

template <class O, bool kGreatest>
class ArgReducer {
  using Extreme = ExtremeReducer<O, kGreatest>;
  using Scalar = typename O::Scalar;
  using D = typename O::D;
  using V = typename O::V;
  // A row number, as narrow as the data. So one call takes only as many rows as this can count.
  using Index = hwy::UnsignedFromSize<sizeof(Scalar)>;

 public:
  using Input = typename O::Input;
  struct Acc {
    V best;
    Vec<Index> row;
  };
  static constexpr int64_t kCount = Extreme::kCount;
  static constexpr TotalsFormat kFormat = {O::kType, TotalsFormat::Second::kIndices};

  static constexpr ReduceKernel Row(Isa needs) {
    return {
        .needs = needs,
        .reducer = kGreatest ? Reducer::kArgMax : Reducer::kArgMin,
        .dtype = kDTypeOf<Input>,
        .wrap_bits = 0,
        .max_terms = int64_t{1} << 32,
        .lanes = kCount,
        .max_rows = sizeof(Index) == 1 ? 256 : 4096,
        .shortest_row = kShortestRow<Extreme> + (sizeof(Scalar) > 1 ? 2 * 16 / sizeof(Scalar) : 0),
        .format = kFormat,
        .along = AlongRows,
        .across = AcrossRows,
        .merge = Merge};
  }

  explicit ArgReducer(const ReduceArgs& args) : first_(args.first_index), step_(args.index_step) {}

  static HWY_INLINE Acc Identity() { return {Extreme::Identity(), hn::Zero(Tag<Index>())}; }
  static HWY_INLINE V Load(const std::byte* from) { return O::Load(from); }
  static HWY_INLINE Acc First(V x) { return {x, hn::Zero(Tag<Index>())}; }
  // A NaN takes over `best` and leaves any `row`, which AcrossRows corrects afterwards.
  static HWY_INLINE Acc Step(Acc acc, V x, int64_t row) {
    V best = Extreme::Combine(acc.best, x);  // If it is const, GCC 12 keeps it in memory.
    return {best, hn::IfThenElse(hn::RebindMask(Tag<Index>(), O::Equal(best, acc.best)), acc.row,
                                 hn::Set(Tag<Index>(), static_cast<Index>(row)))};
  }
  HWY_INLINE void Store(Acc acc, Totals totals, int64_t at) const {
    Extreme::Store(acc.best, totals, at);
    alignas(kVectorBytes) Index rows[kCount];
    hn::Store(acc.row, Tag<Index>(), rows);
    if constexpr (sizeof(Index) < 4 && kSimdIsa == Isa::kAvx2) {
      asm(""
          : "+m"(rows));  // x86 widens from memory in one instruction, and from a vector in three.
    }
    if constexpr (sizeof(Index) == 8) {
      for (int i = 0; i < kCount; ++i)
        totals.Second<uint32_t>()[at + i] = first_ + static_cast<uint32_t>(rows[i]) * step_;
    } else {
      const Tag<uint32_t> d;
      for (int i = 0; i < kCount; i += kLanes<uint32_t>) {
        const auto row = LoadAs<Index>(d, reinterpret_cast<const std::byte*>(rows + i));
        StoreBytes(hn::Add(hn::Set(d, first_), hn::Mul(row, hn::Set(d, step_))),
                   totals.second + (at + i) * 4);
      }
    }
  }

 private:
  // One bit for each lane.
  template <class Mask>
  static HWY_INLINE uint64_t Bits(Mask mask) {
    uint64_t bits = 0;
    hn::StoreMaskBits(D(), mask, reinterpret_cast<uint8_t*>(&bits));
    return bits;
  }

  static HWY_INLINE auto Nans(V x) { return hn::Not(O::Equal(x, x)); }

  static void AcrossRows(const Block& block, const ReduceArgs& args, Totals totals) {
    if (args.last_index) {
      // The last extreme is the first one met going backwards.
      const int64_t last = block.rows - 1;
      const ReduceArgs backwards = {
          .first_index = args.first_index + static_cast<uint32_t>(last) * args.index_step,
          .index_step = -args.index_step};
      Block reversed = block;
      reversed.data += last * block.stride;
      reversed.stride = -block.stride;
      Across<ArgReducer>(reversed, backwards, totals);
    } else {
      Across<ArgReducer>(block, args, totals);
    }
    if (!AnyNan(totals, block.planes * block.columns)) return;
    const int64_t last_vector = std::max<int64_t>(block.columns - kCount, 0);
    for (int64_t plane = 0; plane < block.planes; ++plane) {
      for (int64_t c = 0; c < block.columns; c += kCount) {
        PointAtFirstNans(block.Plane(plane), std::min(c, last_vector), args,
                         kFormat.At(totals, plane * block.columns));
      }
    }
  }

  // Whether any of `count` totals is NaN. With less than a vector of them, it may also be true for
  // a NaN in the spare lanes.
  static HWY_INLINE bool AnyNan(Totals totals, int64_t count) {
    if constexpr (!O::kHasNan) return false;
    const int64_t last = std::max<int64_t>(count - kCount, 0);
    auto any = Nans(LoadBytes(D(), totals.first + last * sizeof(Scalar)));
    for (int64_t i = 0; i < last; i += kCount)
      any = hn::Or(any, Nans(LoadBytes(D(), totals.first + i * sizeof(Scalar))));
    return !hn::AllFalse(D(), any);
  }

  static void PointAtFirstNans(const Block& block, int64_t column, const ReduceArgs& args,
                               Totals totals) {
    uint64_t wanted = Bits(Nans(LoadBytes(D(), totals.first + column * sizeof(Scalar)))) &
                      ((uint64_t{1} << std::min(block.columns, kCount)) - 1);
    for (int64_t row = 0; wanted != 0 && row < block.rows; ++row) {
      uint64_t found =
          wanted & Bits(Nans(Load(block.data + row * block.stride + column * sizeof(Input))));
      for (wanted &= ~found; found != 0; found &= found - 1) {
        totals.Second<uint32_t>()[column + std::countr_zero(found)] =
            args.first_index + static_cast<uint32_t>(row) * args.index_step;
      }
    }
  }

  // The index of the first, or last, of a row's values [begin, end) that equals `target`. A client
  // may have rewritten the row since `target` was found, so there may be none; the answer is then
  // still in range.
  template <bool kNan>
  static HWY_INLINE int64_t Find(const std::byte* row, int64_t begin, int64_t end, V target,
                                 bool last) {
    const int64_t final_start = std::max<int64_t>(end - kCount, 0);
    const int64_t step = last ? -kCount : kCount;
    int64_t at = last ? final_start : begin;
    for (int64_t left = end - begin; left > 0; left -= kCount, at += step) {
      // Skips four vectors at a time while it can: testing a mask is slow on Arm.
      for (; left >= kChains * kCount; left -= kChains * kCount, at += kChains * step) {
        auto any = Matches<kNan>(row, at, target);
        for (int i = 1; i < kChains; ++i)
          any = hn::Or(any, Matches<kNan>(row, at + i * step, target));
        if (!hn::AllFalse(D(), any)) break;
      }
      if (left == 0) break;
      const int64_t start = std::clamp<int64_t>(at, 0, final_start);
      const uint64_t inside = (uint64_t{1} << std::min(end - start, kCount)) - 1;
      const uint64_t found = Bits(Matches<kNan>(row, start, target)) & inside;
      if (found != 0)
        return start + (last ? 63 - std::countl_zero(found) : std::countr_zero(found));
    }
    return begin;
  }

  template <bool kNan>
  static HWY_INLINE auto Matches(const std::byte* row, int64_t at, V target) {
    const V x = Load(row + at * sizeof(Input));
    return kNan ? Nans(x) : O::Equal(x, target);
  }

  static HWY_NOINLINE void AlongShortRows(const Block block, const ReduceArgs args, Totals totals) {
    const ArgReducer reducer(args);
    const ShortRowSearch<O, kGreatest> search(block, args.last_index);
    for (int64_t next = 0; next < block.rows; next += kCount) {
      const int64_t r = std::min(next, block.rows - kCount);
      Acc acc;
      search.Find(block.data + r * block.stride, acc.best, acc.row);
      reducer.Store(acc, totals, r);
    }
    if (!AnyNan(totals, block.rows)) return;
    for (int64_t r = 0; r < block.rows; ++r) {
      if (!IsNan(totals.First<Scalar>()[r])) continue;
      const int64_t index =
          Find<true>(block.data + r * block.stride, 0, block.columns, Extreme::Identity(), false);
      totals.Second<uint32_t>()[r] = args.first_index + static_cast<uint32_t>(index);
    }
  }

  // Finds the extreme of each span, which needs no indices, then searches only the best span.
  static void AlongRows(const Block& given, const ReduceArgs& args, Totals totals) {
    if (HasShortRows<Extreme>(given)) return AlongShortRows(given, args, totals);
    constexpr int64_t kSpan = 256 * kCount;
    const Block block = given;
    const Extreme extreme(args);
    for (int64_t r = 0; r < block.rows; ++r) {
      const std::byte* row = block.data + r * block.stride;
      Scalar best = 0;
      int64_t best_begin = 0;
      for (int64_t begin = 0; begin < block.columns && !IsNan(best); begin += kSpan) {
        const Scalar x = AlongRow(extreme, row, begin, std::min(begin + kSpan, block.columns));
        if (begin == 0 || Extreme::Beats(x, best) || IsNan(x) || (args.last_index && x == best)) {
          best = x;
          best_begin = begin;
        }
      }
      const int64_t end = std::min(best_begin + kSpan, block.columns);
      const int64_t index =
          IsNan(best) ? Find<true>(row, best_begin, end, O::Broadcast(best), false)
                      : Find<false>(row, best_begin, end, O::Broadcast(best), args.last_index);
      totals.First<Scalar>()[r] = best;
      totals.Second<uint32_t>()[r] = args.first_index + static_cast<uint32_t>(index);
    }
  }

  static void Merge(Totals into, Totals from, int64_t count, const ReduceArgs& args) {
    Scalar* HWY_RESTRICT values = into.First<Scalar>();
    uint32_t* HWY_RESTRICT indices = into.Second<uint32_t>();
    const Scalar* HWY_RESTRICT other_values = from.First<Scalar>();
    const uint32_t* HWY_RESTRICT other_indices = from.Second<uint32_t>();
    const uint32_t first = args.first_index;
    const uint32_t flip = args.last_index ? ~0U : 0U;
    for (int64_t i = 0; i < count; ++i) {
      const Scalar a = values[i];
      const Scalar b = other_values[i];
      const uint32_t own = indices[i];
      const uint32_t other = other_indices[i] + first;
      // Bitwise, with no branches, so that the loop vectorizes.
      const bool wins = Extreme::Beats(b, a) | ((a == b) & ((other ^ flip) < (own ^ flip))) |
                        (IsNan(b) & (!IsNan(a) | (other < own)));
      values[i] = wins ? b : a;
      indices[i] = wins ? other : own;
    }
  }

  uint32_t first_;
  uint32_t step_;
};

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_ARG_REDUCER_H_
