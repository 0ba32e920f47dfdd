// The GEMM micro-kernel for AVX-512.
#include "kernels/conv/gemm_x86_inl.h"

#if defined(__x86_64__)
namespace tensord::gemm {
namespace {

struct Floats {
  using Sums = float __attribute__((vector_size(64)));
  static constexpr int kVectors = 4;
  static constexpr int64_t kWeightBytes = 64;

  static Sums Weights(const std::byte* b) { return LoadUnaligned<Sums>(b); }
  static Sums MulAdd(Sums a, Sums b, Sums sums) { return _mm512_fmadd_ps(a, b, sums); }
  static Sums LoadSome(const std::byte* at, uint16_t lanes) {
    return _mm512_maskz_loadu_ps(lanes, at);
  }
  static void StoreSome(Sums x, std::byte* at, uint16_t lanes) {
    _mm512_mask_storeu_ps(at, lanes, x);
  }
  // GCC 12 warns of the forms without a mask.
  static Sums Clamp(Sums x, Sums min, Sums max) {
    return _mm512_maskz_min_ps(0xffff, max, _mm512_maskz_max_ps(0xffff, min, x));
  }
};

}  // namespace

extern constinit const StripFunctions kGemmF32Avx512 = FunctionsOf<Floats>();

}  // namespace tensord::gemm
#endif
