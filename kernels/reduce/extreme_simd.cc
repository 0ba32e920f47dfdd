// min and max: the table of vector kernels.
#include <array>

#include "kernels/reduce/extreme.h"
#include "kernels/reduce/tables.h"

namespace tensord::simd {
namespace {

template <typename... T>
constexpr auto Rows(TypeList<T...> /*types*/) {
  return std::array{MakeRow<ExtremeFold<Order<T>, false>>(Fold::kMin, kDTypeOf<T>)...,
                    MakeRow<ExtremeFold<Order<T>, true>>(Fold::kMax, kDTypeOf<T>)...};
}

constexpr auto kKernels = Rows(OrderedTypes());

}  // namespace
}  // namespace tensord::simd

std::span<const tensord::FoldKernel> tensord::ops::reduce::ExtremeKernels() {
  return simd::kKernels;
}
