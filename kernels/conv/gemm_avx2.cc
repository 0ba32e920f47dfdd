// The GEMM micro-kernels for AVX2.
#include "kernels/conv/gemm_x86_inl.h"

#if defined(__x86_64__)
namespace tensord::gemm {
namespace {

struct Floats {
  using Sums = float __attribute__((vector_size(32)));
  static constexpr int kVectors = 2;
  static constexpr int64_t kWeightBytes = 32;

  static Sums Weights(const std::byte* b) { return LoadUnaligned<Sums>(b); }
  static Sums MulAdd(Sums a, Sums b, Sums sums) { return _mm256_fmadd_ps(a, b, sums); }
  static Sums Clamp(Sums x, Sums min, Sums max) {
    return _mm256_min_ps(max, _mm256_max_ps(min, x));
  }
};

struct Shorts {
  using Sums = int32_t __attribute__((vector_size(32)));
  static constexpr int kVectors = 2;
  static constexpr int64_t kWeightBytes = 16;

  static Sums Weights(const std::byte* b) {
    return Sums(_mm256_cvtepi8_epi16(LoadUnaligned<__m128i>(b)));
  }
  static Sums MulAdd(Sums a, Sums b, Sums sums) {
    return sums + Sums(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }
};

struct Bytes {
  using Sums = Shorts::Sums;
  static constexpr int kVectors = 2;
  static constexpr int64_t kWeightBytes = 32;

  static Sums Weights(const std::byte* b) { return LoadUnaligned<Sums>(b); }
  static Sums MulAdd(Sums a, Sums b, Sums sums) {
    // The ones stay in memory, since no register is free.
    alignas(32) static constexpr int16_t kOnes[16] = {1, 1, 1, 1, 1, 1, 1, 1,
                                                      1, 1, 1, 1, 1, 1, 1, 1};
    __m256i pairs = _mm256_maddubs_epi16(__m256i(a), __m256i(b));
    asm("vpmaddwd %1, %0, %0" : "+x"(pairs) : "m"(kOnes));
    return sums + Sums(pairs);
  }
};

}  // namespace

extern constinit const StripFunctions kGemmU8Avx2 = FunctionsOf<Bytes>();
extern constinit const StripFunctions kGemmF32Avx2 = FunctionsOf<Floats>();
extern constinit const StripFunctions kGemmI16Avx2 = FunctionsOf<Shorts>();

}  // namespace tensord::gemm
#endif
