// The GEMM micro-kernel for AVX-512 with VNNI.
#include "kernels/conv/gemm_x86_inl.h"

#if defined(__x86_64__)
namespace tensord::gemm {
namespace {

struct Bytes {
  using Sums = int32_t __attribute__((vector_size(64)));
  static constexpr int kVectors = 4;
  static constexpr int64_t kWeightBytes = 64;

  static Sums Weights(const std::byte* b) { return LoadUnaligned<Sums>(b); }
  static Sums MulAdd(Sums a, Sums b, Sums sums) {
    return Sums(_mm512_dpbusd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
  }
};

}  // namespace

extern constinit const StripFunctions kGemmU8Avx512Vnni = FunctionsOf<Bytes>();

}  // namespace tensord::gemm
#endif
