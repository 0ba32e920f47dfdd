// sum, mean and sum_square of narrower floats, added in f64.
#include "kernels/reduce/sum_reducer.h"

namespace tensord::ops::reduce {

std::span<const ReduceKernel> WideSumKernels() {
  using simd::SquareRow;
  using simd::SumRow;
  static constexpr ReduceKernel kKernels[] = {
      SumRow<float, double>(),    SumRow<Float16, double>(),    SumRow<BFloat16, double>(),
      SquareRow<float, double>(), SquareRow<Float16, double>(), SquareRow<BFloat16, double>(),
  };
  return kKernels;
}

}  // namespace tensord::ops::reduce
