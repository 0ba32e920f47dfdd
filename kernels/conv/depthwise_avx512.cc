// Depthwise convolution in f32, for AVX-512. It gives the bits of the kernel in f32_simd.cc.
#include "kernels/conv/float_kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "kernels/conv/depthwise_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

struct Wide {
  using T = float;
  using V = float __attribute__((vector_size(64)));

  static HWY_INLINE V Load(const std::byte* from) { return _mm512_loadu_ps(from); }
  static HWY_INLINE void Store(V v, std::byte* to) { _mm512_storeu_ps(to, v); }
  static HWY_INLINE V Set(float value) { return _mm512_set1_ps(value); }
  static HWY_INLINE V MulAdd(V a, V b, V c) { return _mm512_fmadd_ps(a, b, c); }
  // GCC 12 warns of the forms without a mask.
  static HWY_INLINE V AtLeast(V x, V limit) { return _mm512_maskz_max_ps(0xffff, limit, x); }
  static HWY_INLINE V AtMost(V x, V limit) { return _mm512_maskz_min_ps(0xffff, limit, x); }
};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();
#endif

namespace tensord::gemm {

#if defined(__x86_64__)
constinit const DepthwiseFunction kDepthwiseAvx512 = simd::Depthwise<simd::Wide>;
#else
constinit const DepthwiseFunction kDepthwiseAvx512 = nullptr;
#endif

}  // namespace tensord::gemm
