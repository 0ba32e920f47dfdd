// Depthwise convolution, along the channels. Neighbouring pixels share each load of the weights.
#include "core/element.h"
#include "kernels/base/vector_math.h"
#include "kernels/conv/micro.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using gemm::kFloat;
using V = Vec<float>;

// Adds one row of three taps. Each input is loaded once, for all the output pixels that read it.
template <int kStep, int kPixels, int kVectors>
HWY_INLINE void AddThreeTaps(const std::byte* x, const std::byte* weights,
                             const gemm::DepthwiseRun::Taps& across, V (&sums)[kPixels][kVectors]) {
  const Tag<float> d;
#pragma GCC unroll 2
  for (int j = 0; j < kVectors; ++j) {
    const std::byte* first = weights + j * kVectorBytes;
    const V taps[] = {LoadBytes(d, first), LoadBytes(d, first + across.weight_stride),
                      LoadBytes(d, first + 2 * across.weight_stride)};
#pragma GCC unroll 9
    for (int column = 0; column < (kPixels - 1) * kStep + 3; ++column) {
      const V value = LoadBytes(d, x + column * across.x_stride + j * kVectorBytes);
#pragma GCC unroll 4
      for (int i = 0; i < kPixels; ++i) {
        const int tap = column - i * kStep;
        if (tap >= 0 && tap < 3) sums[i][j] = hn::MulAdd(value, taps[tap], sums[i][j]);
      }
    }
  }
}

// The sums of kPixels pixels, for kVectors vectors of channels from byte `at` on. If kStep is not
// 0, there are three taps across, and pixels are that many taps apart, so they share inputs too.
template <int kPixels, int kVectors, int kStep>
HWY_INLINE void SumTaps(const gemm::DepthwiseRun& run, const gemm::Target& target, int64_t pixel,
                        int64_t at) {
  const Tag<float> d;
  V sums[kPixels][kVectors];
  const auto for_each = [&](auto visit) INLINE_LAMBDA {
#pragma GCC unroll 4
    for (int i = 0; i < kPixels; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(sums[i][j], i, j * kVectorBytes);
    }
  };
  for_each([&](V& sum, int, int64_t j)
               INLINE_LAMBDA { sum = LoadBytes(d, target.bias.start + at + j); });

  for (int64_t row = 0; row < run.down.count; ++row) {
    const std::byte* x = run.x.start + pixel * run.x.stride + row * run.down.x_stride + at;
    const std::byte* weights = run.weights + row * run.down.weight_stride + at;
    if constexpr (kStep > 0) {
      AddThreeTaps<kStep>(x, weights, run.across, sums);
    } else {
      for (int64_t tap = 0; tap < run.across.count; ++tap) {
        for_each([&](V& sum, int i, int64_t j) INLINE_LAMBDA {
          sum = hn::MulAdd(LoadBytes(d, x + tap * run.across.x_stride + i * run.x.stride + j),
                           LoadBytes(d, weights + tap * run.across.weight_stride + j), sum);
        });
      }
    }
  }

  if (const gemm::Rows residual = target.residual.From(pixel, 0); residual.start != nullptr) {
    for_each([&](V& sum, int i, int64_t j) INLINE_LAMBDA {
      sum = hn::Add(sum, LoadBytes(d, residual.start + i * residual.stride + at + j));
    });
  }
  const V min = hn::Set(d, target.epilogue.min);
  const V max = hn::Set(d, target.epilogue.max);
  std::byte* y = target.y.start + pixel * target.y.stride + at;
  const int64_t stride = target.y.stride;
  for_each([&](V& sum, int i, int64_t j)
               INLINE_LAMBDA { StoreBytes(AtMost(AtLeast(sum, min), max), y + i * stride + j); });
}

// The arguments are passed by value, so that the compiler knows that no store changes them.
template <int kPixels, int kVectors, int kStep>
HWY_NOINLINE void SumPixels(const gemm::DepthwiseRun run, gemm::Target target, int64_t begin,
                            int64_t end) {
  if (target.bias.start == nullptr) target.bias.start = gemm::Zeros();
  const int64_t bytes = run.channels * kFloat;
  for (int64_t pixel = begin; pixel < end; pixel += kPixels) {
    int64_t at = 0;
    for (; at + kVectors * kVectorBytes <= bytes; at += kVectors * kVectorBytes)
      SumTaps<kPixels, kVectors, kStep>(run, target, pixel, at);
    // The last vector may overlap the one before.
    for (; at < bytes; at += kVectorBytes)
      SumTaps<kPixels, 1, kStep>(run, target, pixel, std::min(at, bytes - kVectorBytes));
  }
}

// For fewer channels than a vector holds.
void SumLanes(const gemm::DepthwiseRun& run, const gemm::Target& target) {
  const auto load = [](const std::byte* at) { return LoadElement<float>(at); };
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    for (int64_t channel = 0; channel < run.channels; ++channel) {
      const gemm::Target one = target.From(pixel, channel);
      const std::byte* x = run.x.From(pixel, channel).start;
      const std::byte* weights = run.weights + channel * kFloat;
      float sum = one.bias.start != nullptr ? load(one.bias.start) : 0;
      for (int64_t i = 0; i < run.down.count; ++i) {
        for (int64_t j = 0; j < run.across.count; ++j) {
          sum += load(x + i * run.down.x_stride + j * run.across.x_stride) *
                 load(weights + i * run.down.weight_stride + j * run.across.weight_stride);
        }
      }
      if (one.residual.start != nullptr) sum += load(one.residual.start);
      StoreElement<float>(std::clamp(sum, one.epilogue.min, one.epilogue.max), one.y.start);
    }
  }
}

void SumRun(const gemm::DepthwiseRun& run, const gemm::Target& target) {
  if (run.channels < kLanes<float>) return SumLanes(run, target);
  const int64_t blocked = run.pixels & -4;
  const auto has_step = [&](int step) {
    return run.across.count == 3 && run.x.stride == step * run.across.x_stride;
  };
  const auto sum_blocks = has_step(1)   ? SumPixels<4, 2, 1>
                          : has_step(2) ? SumPixels<4, 2, 2>
                                        : SumPixels<4, 2, 0>;
  if (blocked > 0) sum_blocks(run, target, 0, blocked);
  if (blocked < run.pixels) SumPixels<1, 4, 0>(run, target, blocked, run.pixels);
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

void Depthwise(const DepthwiseRun& run, const Target& target) {
  simd::SumRun(run, target);
  if (target.epilogue.activation > Activation::kClamp)
    ActivateRows(target, run.pixels, run.channels);
}

}  // namespace tensord::gemm
