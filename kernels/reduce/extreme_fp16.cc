// min and max, for Arm cores with f16 arithmetic.
#include "kernels/reduce/tables.h"

#if defined(__aarch64__)
#include "kernels/reduce/extreme.h"

namespace tensord::simd {
namespace {

constexpr FoldKernel kKernels[] = {
    MakeRow<ExtremeFold<NativeHalfOrder, false>>(Fold::kMin, DType::kF16, 0, Isa::kNeonFp16),
    MakeRow<ExtremeFold<NativeHalfOrder, true>>(Fold::kMax, DType::kF16, 0, Isa::kNeonFp16),
};

}  // namespace
}  // namespace tensord::simd

std::span<const tensord::FoldKernel> tensord::ops::reduce::ExtremeFp16Kernels() {
  return simd::kKernels;
}
#else
std::span<const tensord::FoldKernel> tensord::ops::reduce::ExtremeFp16Kernels() { return {}; }
#endif
