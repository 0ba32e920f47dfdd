// Depthwise convolution, along the channels, for a vector class L of float_kernels_inl.h.
// Neighbouring pixels share each load of the weights.
#ifndef TENSORD_KERNELS_CONV_DEPTHWISE_INL_H_
#define TENSORD_KERNELS_CONV_DEPTHWISE_INL_H_

#include <algorithm>

#include "core/element.h"
#include "kernels/base/simd.h"
#include "kernels/conv/float_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

template <class L>
inline constexpr int64_t kBytesOf = sizeof(typename L::V);

// The sums of kPixels pixels, for kVectors vectors of channels. If kStep is not 0, there are kTaps
// taps across, and pixels are kStep taps apart, so they share inputs too.
template <class L, int kPixels, int kVectors, int kTaps, int kStep>
class DepthwiseTile {
 public:
  // `at` is the byte at which the channels start.
  static HWY_INLINE void Make(const gemm::DepthwiseRun& run, const gemm::Target& target,
                              int64_t pixel, int64_t at, typename L::V min, typename L::V max) {
    DepthwiseTile tile;
    tile.ForEach(target.bias.start + at, 0,
                 [](V& sum, const std::byte* bias) INLINE_LAMBDA { sum = L::Load(bias); });
    const std::byte* x = run.x.start + pixel * run.x.stride + at;
    const std::byte* weights = run.weights + at;
    for (int64_t left = run.down.count; left > 0; --left) {
      tile.AddRow(run, x, weights);
      if (left > 1) x += run.down.x_stride, weights += run.down.weight_stride;
    }
    if (const gemm::Rows residual = target.residual.From(pixel, at); residual.start != nullptr) {
      tile.ForEach(residual.start, residual.stride,
                   [](V& sum, const std::byte* more) INLINE_LAMBDA { sum = sum + L::Load(more); });
    }
    tile.ForEach(target.y.start + pixel * target.y.stride + at, target.y.stride,
                 [=](V& sum, std::byte* y)
                     INLINE_LAMBDA { L::Store(L::AtMost(L::AtLeast(sum, min), max), y); });
  }

 private:
  using V = typename L::V;

  // Calls visit(sum, its address) for each vector.
  template <typename Byte, typename Visit>
  HWY_INLINE void ForEach(Byte* start, int64_t stride, Visit visit) {
#pragma GCC unroll 4
    for (int i = 0; i < kPixels; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(sums_[i][j], start + i * stride + j * kBytesOf<L>);
    }
  }

  HWY_INLINE void AddRow(const gemm::DepthwiseRun& run, const std::byte* x,
                         const std::byte* weights) {
    const gemm::DepthwiseRun::Taps& across = run.across;
    if constexpr (kStep == 0) {
      for (int64_t tap = 0; tap < across.count; ++tap) {
        const std::byte* own = x + tap * across.x_stride;
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          const V weight = L::Load(weights + tap * across.weight_stride + j * kBytesOf<L>);
#pragma GCC unroll 4
          for (int i = 0; i < kPixels; ++i) {
            sums_[i][j] =
                L::MulAdd(L::Load(own + i * run.x.stride + j * kBytesOf<L>), weight, sums_[i][j]);
          }
        }
      }
    } else {
      V taps[kTaps][kVectors];
#pragma GCC unroll 11
      for (int column = 0; column < (kPixels - 1) * kStep + kTaps; ++column) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          if (column < kTaps) taps[column][j] = L::Load(weights + j * kBytesOf<L>);
          const V value = L::Load(x + j * kBytesOf<L>);
#pragma GCC unroll 4
          for (int i = 0; i < kPixels; ++i) {
            const int tap = column - i * kStep;
            if (tap >= 0 && tap < kTaps) sums_[i][j] = L::MulAdd(value, taps[tap][j], sums_[i][j]);
          }
        }
        StepOn(x, across.x_stride);
        if (column + 1 < kTaps) StepOn(weights, across.weight_stride);
      }
    }
  }

  V sums_[kPixels][kVectors];
};

// Makes the pixels from `begin` on, as many whole tiles as there are. Returns the pixel after them.
// The arguments are passed by value, so that the compiler knows that no store changes them.
template <class L, int kPixels, int kVectors, int kTaps, int kStep>
HWY_NOINLINE int64_t DepthwisePixels(const gemm::DepthwiseRun run, gemm::Target target,
                                     int64_t begin) {
  if (target.bias.start == nullptr) target.bias.start = gemm::Zeros();
  const auto min = L::Set(target.epilogue.min);
  const auto max = L::Set(target.epilogue.max);
  const int64_t bytes = run.channels * sizeof(typename L::T);
  for (; begin + kPixels <= run.pixels; begin += kPixels) {
    int64_t at = 0;
    for (; at + kVectors * kBytesOf<L> <= bytes; at += kVectors * kBytesOf<L>)
      DepthwiseTile<L, kPixels, kVectors, kTaps, kStep>::Make(run, target, begin, at, min, max);
    // The last vector may overlap the one before.
    for (; at < bytes; at += kBytesOf<L>) {
      DepthwiseTile<L, kPixels, 1, kTaps, kStep>::Make(run, target, begin,
                                                       std::min(at, bytes - kBytesOf<L>), min, max);
    }
  }
  return begin;
}

// For fewer channels than a vector holds. It depends on L so that the linker cannot take another
// instruction set's copy.
template <class L>
void DepthwiseLanes(const gemm::DepthwiseRun& run, const gemm::Target& target) {
  using T = typename L::T;
  const auto load = [](const std::byte* at) { return static_cast<float>(LoadElement<T>(at)); };
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    for (int64_t at = 0; at < run.channels * int64_t{sizeof(T)}; at += sizeof(T)) {
      const gemm::Target one = target.From(pixel, at);
      const std::byte* x = run.x.From(pixel, at).start;
      float sum = one.bias.start != nullptr ? load(one.bias.start) : 0;
      for (int64_t i = 0; i < run.down.count; ++i) {
        for (int64_t j = 0; j < run.across.count; ++j) {
          sum += load(x + i * run.down.x_stride + j * run.across.x_stride) *
                 load(run.weights + at + i * run.down.weight_stride + j * run.across.weight_stride);
        }
      }
      if (one.residual.start != nullptr) sum += load(one.residual.start);
      StoreElement(static_cast<T>(std::clamp(sum, one.epilogue.min, one.epilogue.max)),
                   one.y.start);
    }
  }
}

template <class L>
void Depthwise(const gemm::DepthwiseRun& run, const gemm::Target& target) {
  if (run.channels < kBytesOf<L> / int64_t{sizeof(typename L::T)})
    return DepthwiseLanes<L>(run, target);
  const auto is = [&](int taps, int step) {
    return run.across.count == taps && run.x.stride == step * run.across.x_stride;
  };
  // Five taps, or AVX2's 16 registers, leave room for fewer sums.
  constexpr int kWide = kBytesOf<L> == 32 ? 2 : 4;
  const auto four_at_once = is(3, 1)   ? DepthwisePixels<L, 4, kWide, 3, 1>
                            : is(3, 2) ? DepthwisePixels<L, 4, kWide, 3, 2>
                            : is(5, 1) ? DepthwisePixels<L, 4, 2, 5, 1>
                            : is(5, 2) ? DepthwisePixels<L, 4, 2, 5, 2>
                                       : DepthwisePixels<L, 4, kWide, 1, 0>;
  int64_t done = run.pixels >= 4 ? four_at_once(run, target, 0) : 0;
  // A last tile may overlap the one before, unless that has written over its residual.
  if (done > 0 && done + 1 < run.pixels && target.residual.start == nullptr)
    done = four_at_once(run, target, run.pixels - 4);
  if (done < run.pixels) DepthwisePixels<L, 1, 4, 1, 0>(run, target, done);
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_CONV_DEPTHWISE_INL_H_
