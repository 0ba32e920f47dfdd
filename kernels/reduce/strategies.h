// Combines a reducer with the loops of along.h and across.h into a ReduceKernel, one row of a
// kernel table. The files that define the tables (tables.h) use it at compile time.
#ifndef TENSORD_KERNELS_REDUCE_STRATEGIES_H_
#define TENSORD_KERNELS_REDUCE_STRATEGIES_H_

#include "kernels/reduce/across.h"
#include "kernels/reduce/along.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// ReduceKernel::shortest_row. Shorter rows fit one block of a transpose, and transposing them and
// going across is faster.
template <class F>
inline constexpr int64_t kShortestRow = 16 / sizeof(typename F::Input) + 1;

// The table row of reducer F, for input type `dtype`.
template <class F>
constexpr ReduceKernel MakeRow(Reducer reducer, DType dtype, int wrap_bits = 0,
                               Isa needs = kSimdIsa) {
  return {.needs = needs,
          .reducer = reducer,
          .dtype = dtype,
          .wrap_bits = wrap_bits,
          .max_terms = wrap_bits != 0 ? ReduceKernel::kNoLimit : F::kMaxTerms,
          .lanes = F::kCount,
          .max_rows = F::kMaxRows,
          .shortest_row = kReducesShortRows<F> ? kShortestRow<F> : kChains * F::kCount,
          .format = F::kFormat,
          .along = Along<F>,
          .across = Across<F>,
          .merge = F::Merge};
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_REDUCE_STRATEGIES_H_
