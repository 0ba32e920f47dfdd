#include "kernels/conv/gemm_kernel.h"

#include <cstddef>

namespace tensord::gemm {

#if defined(__aarch64__)
static_assert(offsetof(Strip, taps) == 32 && offsetof(Strip, bias) == 48 &&
              offsetof(Strip, y) == 64 && offsetof(Strip, ahead) == 80 &&
              offsetof(Strip, residual) == 96 && offsetof(Strip, min) == 120);
extern "C" const StripFunctions kGemmF32, kGemmF16, kGemmDot, kGemmI8mm, kGemmPaired, kGemmWidening;
#else
extern const StripFunctions kGemmF32Avx2, kGemmU8Avx2, kGemmI16Avx2, kGemmU8AvxVnni, kGemmF32Avx512,
    kGemmU8Avx512Vnni;
#endif

namespace {

using enum DType;
using enum Isa;

// clang-format off
constexpr GemmKernel kKernels[] = {
    // needs       a     functions           rows vectors lanes group terms speed weight masks
#if defined(__aarch64__)
    {kNeon,        kF32, &kGemmF32,          6,   4,      4,    1,    384,  1},
    {kNeonFp16,    kF16, &kGemmF16,          6,   4,      8,    1,    128,  2},
    {kNeonI8mm,    kI8,  &kGemmI8mm,         6,   4,      4,    8,    1536, 8},
    {kNeonDotProd, kI8,  &kGemmDot,          6,   4,      4,    4,    1536, 4},
    {kNeon,        kI8,  &kGemmPaired,       2,   4,      4,    4,    1536, 2, 127},
    {kNeon,        kI8,  &kGemmWidening,     2,   4,      4,    4,    1536, 2},
#else
    {kAvx512,      kF32, &kGemmF32Avx512,    6,   4,      16,   1,    128,  2, 128, true},
    {kAvx2,        kF32, &kGemmF32Avx2,      6,   2,      8,    1,    384,  1},
    {kAvx512Vnni,  kU8,  &kGemmU8Avx512Vnni, 6,   4,      16,   4,    512,  8},
    {kAvxVnni,     kU8,  &kGemmU8AvxVnni,    6,   2,      8,    4,    1536, 4},
    // AVX2's product of bytes saturates unless the weights have 7 bits. Others are widened.
    {kAvx2,        kU8,  &kGemmU8Avx2,       6,   2,      8,    4,    1536, 2, 64},
    {kAvx2,        kI16, &kGemmI16Avx2,      6,   2,      8,    2,    1536, 2},
#endif
};
// clang-format on

}  // namespace

const GemmKernel* SelectGemm(DType weights, IsaSet isa, int greatest) {
  return SelectKernel<GemmKernel>({kKernels}, isa, [=](const GemmKernel& row) {
    return (IsFloat(row.a) ? row.a : kI8) == weights && row.most_weight >= greatest;
  });
}

}  // namespace tensord::gemm
