// argmin and argmax, for Arm cores with f16 arithmetic.
#include "kernels/reduce/reduce_kernel.h"

#if defined(__aarch64__)
#include "kernels/reduce/arg_reducer.h"
#endif

namespace tensord::ops::arg {

std::span<const ReduceKernel> Fp16Kernels() {
#if defined(__aarch64__)
  static constexpr ReduceKernel kKernels[] = {
      simd::ArgReducer<simd::NativeHalfOrder, false>::Row(Isa::kNeonFp16),
      simd::ArgReducer<simd::NativeHalfOrder, true>::Row(Isa::kNeonFp16)};
  return kKernels;
#else
  return {};
#endif
}

}  // namespace tensord::ops::arg
