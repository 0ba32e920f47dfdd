// Makes a fold, with the loops that all folds share, into a row of a kernel table.
#ifndef TENSORD_KERNELS_REDUCE_STRATEGIES_H_
#define TENSORD_KERNELS_REDUCE_STRATEGIES_H_

#include "kernels/reduce/across.h"
#include "kernels/reduce/along.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// Shorter rows are one block of a transpose, which is faster.
template <class F>
inline constexpr int64_t kShortestRow = 16 / sizeof(typename F::Input) + 1;

// The table row of fold F, for input type `dtype`.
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
