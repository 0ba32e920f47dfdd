// The GEMM micro-kernel for AVX-VNNI.
#include "kernels/conv/gemm_x86_inl.h"

#if defined(__x86_64__)
namespace tensord::gemm {
namespace {

struct Bytes {
  using Sums = int32_t __attribute__((vector_size(32)));
  static constexpr int kVectors = 2;
  static constexpr int64_t kWeightBytes = 32;

  static Sums Weights(const std::byte* b) { return LoadUnaligned<Sums>(b); }
  static Sums MulAdd(Sums a, Sums b, Sums sums) {
    return Sums(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(a), __m256i(b)));
  }
};

}  // namespace

extern constinit const StripFunctions kGemmU8AvxVnni = FunctionsOf<Bytes>();

}  // namespace tensord::gemm
#endif
