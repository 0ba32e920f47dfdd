// min and max, for Arm cores with f16 arithmetic.
#include "kernels/reduce/tables.h"

#if defined(__aarch64__)
#include "kernels/reduce/extreme.h"

namespace tensord::simd {
namespace {

constexpr ReduceKernel kKernels[] = {
    MakeRow<ExtremeReducer<NativeHalfOrder, false>>(Reducer::kMin, DType::kF16, 0, Isa::kNeonFp16),
    MakeRow<ExtremeReducer<NativeHalfOrder, true>>(Reducer::kMax, DType::kF16, 0, Isa::kNeonFp16),
};

}  // namespace
}  // namespace tensord::simd

std::span<const tensord::ReduceKernel> tensord::ops::reduce::ExtremeFp16Kernels() {
  return simd::kKernels;
}
#else
std::span<const tensord::ReduceKernel> tensord::ops::reduce::ExtremeFp16Kernels() { return {}; }
#endif
