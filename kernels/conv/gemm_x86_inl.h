// The GEMM micro-kernel for x86, as gemm_kernel.h describes it. Each gemm_avx*.cc is compiled for
// its own instruction set, and instantiates this with a description of its arithmetic:
//
//   Sums                 a vector type of GCC's, of float or int32_t
//   kVectors             in a row of the largest tile
//   kWeightBytes         of the panel, for one vector of sums and four bytes of a row
//   Weights(bytes)       loads those
//   MulAdd(a, b, sums)   with the row's four bytes in each lane of `a`
//   Clamp(x, min, max)   for floats; it keeps a NaN
//   LoadSome, StoreSome  if the kernel masks: the lanes of a vector that a set of bits names
//
// It calls no library function, since the linker might keep the copy that needs those instructions.
#ifndef TENSORD_KERNELS_CONV_GEMM_X86_INL_H_
#define TENSORD_KERNELS_CONV_GEMM_X86_INL_H_

#if defined(__x86_64__)

#include <immintrin.h>

#include <type_traits>
#include <utility>

#include "kernels/conv/gemm_kernel.h"

#define TD_ALWAYS_INLINE __attribute__((always_inline))

namespace tensord::gemm {

template <typename T>
TD_ALWAYS_INLINE inline T LoadUnaligned(const std::byte* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(T));
  return value;
}

template <class Arithmetic, int kRows, int kVectors>
class Tile {
 public:
  static void Multiply(Strip& strip) {
    const auto* a = static_cast<const std::byte*>(strip.a);
    const auto lanes = static_cast<uint16_t>(0xffff >> strip.spare_lanes);
    for (int64_t left = strip.tiles; left > 0; --left) {
      Tile tile;
      tile.ForEach(strip.bias, strip.bias_stride,
                   [=](V& sum, const std::byte* at, bool is_last)
                       TD_ALWAYS_INLINE { sum = Load(at, is_last, lanes); });
      const std::byte* b = strip.b;
      int64_t tap = 0;
      do {
        const std::byte* rows[kRows];
#pragma GCC unroll 6
        for (int i = 0; i < kRows; ++i) {
          rows[i] =
              strip.taps == 0
                  ? a + i * strip.a_stride
                  : LoadUnaligned<const std::byte*>(a + tap * strip.a_stride + i * sizeof(void*));
        }
        tile.AddRun(rows, b, strip);
      } while (++tap < strip.taps);
      a += kRows * (strip.taps == 0 ? strip.a_stride : sizeof(void*));
      tile.Finish(strip, lanes);
    }
    strip.a = a;
  }

 private:
  using V = typename Arithmetic::Sums;
  using Lane = std::remove_cvref_t<decltype(V()[0])>;
  static constexpr int64_t kStepBytes = Arithmetic::kVectors * Arithmetic::kWeightBytes;

  // Subtracting zero broadcasts, and changes no value.
  TD_ALWAYS_INLINE static V Splat(Lane value) { return value - V(); }

  TD_ALWAYS_INLINE static V Load(const std::byte* at, bool is_last, uint16_t lanes) {
    if constexpr (requires { Arithmetic::LoadSome(at, lanes); }) {
      if (is_last) return Arithmetic::LoadSome(at, lanes);
    }
    return LoadUnaligned<V>(at);
  }

  TD_ALWAYS_INLINE static void Store(V sum, std::byte* at, bool is_last, uint16_t lanes) {
    if constexpr (requires { Arithmetic::StoreSome(sum, at, lanes); }) {
      if (is_last) return Arithmetic::StoreSome(sum, at, lanes);
    }
    __builtin_memcpy(at, &sum, sizeof(V));
  }

  TD_ALWAYS_INLINE void AddStep(const std::byte* const* rows, int64_t at, const std::byte* b,
                                int64_t panel_stride) {
    V weights[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      weights[j] = Arithmetic::Weights(b + j / Arithmetic::kVectors * panel_stride +
                                       j % Arithmetic::kVectors * Arithmetic::kWeightBytes);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const V value = Splat(LoadUnaligned<Lane>(rows[i] + at));
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        V sum = Arithmetic::MulAdd(value, weights[j], sums_[i][j]);
        // With one register to spare, GCC spills sums unless it is held to this order.
        asm volatile("" : "+v"(sum));
        sums_[i][j] = sum;
      }
    }
  }

  TD_ALWAYS_INLINE void AddRun(const std::byte* const* rows, const std::byte*& b, Strip& strip) {
    uintptr_t ahead = strip.ahead;
    const int64_t next = strip.panel_stride;
    int64_t at = 0;
    for (const int64_t end = strip.depth_bytes & -16; at != end; at += 16, b += 4 * kStepBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      ahead += strip.ahead_step;
#pragma GCC unroll 4
      for (int64_t k = 0; k < 4; ++k) AddStep(rows, at + 4 * k, b + k * kStepBytes, next);
    }
#pragma GCC unroll 1
    for (; at != strip.depth_bytes; at += 4, b += kStepBytes) AddStep(rows, at, b, next);
    strip.ahead = ahead;
  }

  TD_ALWAYS_INLINE void Finish(Strip& strip, uint16_t lanes) {
    if constexpr (std::is_same_v<Lane, float>) {
      if (strip.residual != nullptr) {
        ForEach(strip.residual, strip.residual_stride,
                [=](V& sum, const std::byte* at, bool is_last)
                    TD_ALWAYS_INLINE { sum += Load(at, is_last, lanes); });
      }
      if (strip.flags != 0) {
        const V min = Splat(strip.min);
        const V max = Splat(strip.max);
        return ForEach(strip.y, strip.y_stride,
                       [=](const V& sum, std::byte* at, bool is_last) TD_ALWAYS_INLINE {
                         Store(Arithmetic::Clamp(sum, min, max), at, is_last, lanes);
                       });
      }
    }
    ForEach(strip.y, strip.y_stride, [=](V sum, std::byte* at, bool is_last) TD_ALWAYS_INLINE {
      Store(sum, at, is_last, lanes);
    });
  }

  // Calls visit(sum, its address, whether it ends its row) for each vector, and moves `start` on to
  // the next tile.
  template <typename Byte, typename Visit>
  TD_ALWAYS_INLINE void ForEach(Byte*& start, int64_t stride, Visit visit) {
    Byte* row = start;
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i, row += stride) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(sums_[i][j], row + j * sizeof(V), j == kVectors - 1);
    }
    start = row;
  }

  V sums_[kRows][kVectors];
};

template <class Arithmetic>
consteval StripFunctions FunctionsOf() {
  constexpr int kVectors = Arithmetic::kVectors;
  StripFunctions functions = {};
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    ((functions[kIndex / kVectors][kIndex % kVectors] =
          Tile<Arithmetic, kIndex / kVectors + 1, kIndex % kVectors + 1>::Multiply),
     ...);
  }
  (std::make_integer_sequence<int, kMaxTileRows * kVectors>());
  if constexpr (kVectors == 2) {
    functions[0][3] = Tile<Arithmetic, 1, 4>::Multiply;
    functions[1][3] = Tile<Arithmetic, 2, 4>::Multiply;
  }
  if constexpr (kVectors == 2 && std::is_same_v<decltype(+typename Arithmetic::Sums()[0]), float>) {
    functions[2][2] = Tile<Arithmetic, 3, 3>::Multiply;
    functions[3][2] = Tile<Arithmetic, 4, 3>::Multiply;
  }
  return functions;
}

}  // namespace tensord::gemm

#endif  // defined(__x86_64__)
#endif  // TENSORD_KERNELS_CONV_GEMM_X86_INL_H_
