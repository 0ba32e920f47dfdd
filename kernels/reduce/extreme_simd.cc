// min and max: the table of vector kernels.
#include <array>

#include "kernels/reduce/extreme.h"
#include "kernels/reduce/tables.h"

namespace tensord::simd {
namespace {

template <typename... T>
constexpr auto Rows(TypeList<T...> /*types*/) {
  return std::array{MakeRow<ExtremeReducer<Order<T>, false>>(Reducer::kMin, kDTypeOf<T>)...,
                    MakeRow<ExtremeReducer<Order<T>, true>>(Reducer::kMax, kDTypeOf<T>)...};
}

constexpr auto kKernels = Rows(OrderedTypes());

}  // namespace
}  // namespace tensord::simd

std::span<const tensord::ReduceKernel> tensord::ops::reduce::ExtremeKernels() {
  return simd::kKernels;
}
