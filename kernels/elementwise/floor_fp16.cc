// floor: the kernel for Arm cores with f16 arithmetic.
#include "kernels/base/map.h"

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace tensord::ops::floor {

#if defined(__aarch64__)
namespace {

constexpr int kUnroll = 4;

void Floor(const std::byte* from, std::byte* to, int64_t count) {
  const auto* source = reinterpret_cast<const uint8_t*>(from);
  auto* target = reinterpret_cast<uint8_t*>(to);
  for (const uint8_t* end = source + count * 2; source < end;
       source += kUnroll * 16, target += kUnroll * 16) {
    float16x8_t v[kUnroll];
    for (int i = 0; i < kUnroll; ++i)
      v[i] = vrndmq_f16(vreinterpretq_f16_u8(vld1q_u8(source + i * 16)));
    for (int i = 0; i < kUnroll; ++i) vst1q_u8(target + i * 16, vreinterpretq_u8_f16(v[i]));
  }
}

constexpr MapKernel kKernels[] = {{Isa::kNeonFp16, DType::kF16, kUnroll * 8, Floor}};

}  // namespace

std::span<const MapKernel> Fp16Kernels() { return kKernels; }
#else
std::span<const MapKernel> Fp16Kernels() { return {}; }
#endif

}  // namespace tensord::ops::floor
