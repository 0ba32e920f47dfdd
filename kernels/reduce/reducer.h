// What the vector loops of across.h and along.h require of a reducer (sum, max and so on), and
// parts to build one from. Only files that are built for vector instructions include it, and its
// code runs on the CPU workers.
//
// A reducer F is a class made from ReduceArgs, with:
//   Input, kCount           the input's type, and how many values a vector takes
//   kMaxRows                how many steps an accumulator can take and stay accurate
//   Acc                     an accumulator: one running state for each lane
//   Identity()              the accumulator of no terms
//   Load(bytes)             a vector of terms
//   Step(acc, terms, row)   the accumulator after them; `row` counts steps across, and is 0 along
//   First(terms)            optional: a cheaper Step(Identity(), terms, 0)
//   Store(acc, totals, i)   writes each lane as a total, from position i on
//   Merge, kFormat, kMaxTerms   as in ReduceKernel
// Going along rows also needs:
//   Neutral()               terms that change nothing
//   Combine(acc, acc)       optional: one accumulator for the terms of both
//   Total, Reduce(accs)     all lanes of kChains accumulators as one total
//   Join(total, total), Put(total, totals, i)
#ifndef TENSORD_KERNELS_REDUCE_REDUCER_H_
#define TENSORD_KERNELS_REDUCE_REDUCER_H_

#include "kernels/base/simd.h"
#include "kernels/reduce/reduce_kernel.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// The number of chains: independent accumulators, which hide the latency of a step.
inline constexpr int kChains = 4;

template <class F>
inline constexpr int64_t kLoadBytes = F::kCount * sizeof(typename F::Input);

// Whether the accumulator is a vector like the terms, so that ShortRows can shuffle its lanes.
template <class F>
inline constexpr bool kReducesShortRows =
    std::is_same_v<typename F::Acc, decltype(std::declval<F>().Neutral())>&& requires {
  &F::Store;
};

template <class F, class V>
HWY_INLINE typename F::Acc Start(const F& reducer, V terms) {
  if constexpr (requires { &F::First; }) {
    return reducer.First(terms);
  } else {
    return reducer.Step(reducer.Identity(), terms, 0);
  }
}

// Put and Merge for a reducer F whose total is one number.
template <class F, typename Number>
struct PlainTotal {
  using Total = Number;

  static HWY_INLINE void Put(Total total, Totals totals, int64_t at) {
    totals.First<Total>()[at] = total;
  }
  static void Merge(Totals into, Totals from, int64_t count, const ReduceArgs& /*args*/) {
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
  static void Merge(Totals into, Totals from, int64_t count, const ReduceArgs& /*args*/) {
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

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_REDUCER_H_
