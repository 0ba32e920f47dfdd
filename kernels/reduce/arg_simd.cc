// argmin and argmax: the table of vector kernels.
#include <array>

#include "kernels/reduce/arg_reducer.h"

namespace tensord::simd {
namespace {

template <typename... T>
constexpr auto Rows(TypeList<T...> /*types*/) {
  return std::array{ArgReducer<Order<T>, false>::Row(kSimdIsa)...,
                    ArgReducer<Order<T>, true>::Row(kSimdIsa)...};
}

constexpr auto kKernels = Rows(OrderedTypes());

}  // namespace
}  // namespace tensord::simd

namespace tensord::ops::arg {

std::span<const ReduceKernel> SimdKernels() { return simd::kKernels; }

}  // namespace tensord::ops::arg
