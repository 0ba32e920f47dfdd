// Winograd's transforms of data, for a vector class L of float_kernels_inl.h. winograd_weights.cc
// has those of the weights.
//
// Two outputs use the points 0, 1, -1 and infinity. Four use 0, +-1/sqrt(2), +-sqrt(2) and
// infinity, which round less than whole numbers would. With a stride of 2, two outputs share one
// product:
//
//   y0 = (x0 - x2) g0 + x1 g1 + x2 (g0 + g2)      y1 = x2 (g0 + g2) + x3 g1 + (x4 - x2) g2
#ifndef TENSORD_KERNELS_CONV_WINOGRAD_INL_H_
#define TENSORD_KERNELS_CONV_WINOGRAD_INL_H_

#include <algorithm>
#include <numbers>

#include "kernels/base/simd.h"
#include "kernels/conv/float_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

inline constexpr float kRootTwo = std::numbers::sqrt2_v<float>;

// ToPoints and FromPoints are the one-dimensional transforms. They read a row or a column of a tile
// from in(i), and call out(i, value) with the results, in order.
template <class L, gemm::WinogradAxis kAxis, typename In, typename Out>
HWY_INLINE void ToPoints(In in, Out out) {
  using V = typename L::V;
  const V x0 = in(0);
  if constexpr (kAxis == gemm::kOneTap) return out(0, x0);
  const V x1 = in(1);
  const V x2 = in(2);
  const V x3 = in(3);
  if constexpr (kAxis == gemm::kTwoOutputs) {
    out(0, x0 - x2);
    out(1, x1 + x2);
    out(2, x2 - x1);
    out(3, x3 - x1);
  } else if constexpr (kAxis == gemm::kTwoStrided) {
    out(0, x0 - x2);
    out(1, x1);
    out(2, x2);
    out(3, x3);
    out(4, in(4) - x2);
  } else if constexpr (kAxis == gemm::kFourOutputs) {
    const V x4 = in(4);
    const V near_even = L::NegMulAdd(L::Set(2), x2, x4);
    const V near_odd = L::NegMulAdd(L::Set(2), x1, x3) * L::Set(kRootTwo / 2);
    const V far_even = L::NegMulAdd(L::Set(0.5F), x2, x4);
    const V far_odd = L::NegMulAdd(L::Set(0.5F), x1, x3) * L::Set(kRootTwo);
    out(0, L::NegMulAdd(L::Set(2), x2, x0) + far_even);
    out(1, near_even + near_odd);
    out(2, near_even - near_odd);
    out(3, far_even + far_odd);
    out(4, far_even - far_odd);
    out(5, L::NegMulAdd(L::Set(2.5F), x3, in(5) + x1));
  }
}

// For four outputs, the weights of the points +-1/sqrt(2) and +-sqrt(2) are scaled so that the
// first output needs no factors.
template <class L, gemm::WinogradAxis kAxis, typename In, typename Out>
HWY_INLINE void FromPoints(In in, Out out) {
  using V = typename L::V;
  const V m0 = in(0);
  if constexpr (kAxis == gemm::kOneTap) return out(0, m0);
  const V m1 = in(1);
  const V m2 = in(2);
  const V m3 = in(3);
  if constexpr (kAxis == gemm::kTwoOutputs) {
    out(0, m0 + (m1 + m2));
    out(1, (m1 - m2) + m3);
  } else if constexpr (kAxis == gemm::kTwoStrided) {
    out(0, (m0 + m1) + m2);
    out(1, (m3 + in(4)) + m2);
  } else if constexpr (kAxis == gemm::kFourOutputs) {
    const V m4 = in(4);
    const V near_even = m1 + m2;
    const V near_odd = m1 - m2;
    const V far_even = m3 + m4;
    const V far_odd = m3 - m4;
    out(0, (m0 + near_even) + far_even);
    out(1, L::MulAdd(L::Set(kRootTwo), far_odd, near_odd * L::Set(kRootTwo / 2)));
    out(2, L::MulAdd(L::Set(2), far_even, near_even * L::Set(0.5F)));
    out(3,
        L::MulAdd(L::Set(2 * kRootTwo), far_odd, L::MulAdd(L::Set(kRootTwo / 4), near_odd, in(5))));
  }
}

// Points 0, 1 and the last together hold every input, and no edge or spike cancels in all of them.
constexpr bool IsProbe(gemm::WinogradAxis axis, int point) {
  return axis.stride > 1 || point < 2 || point == axis.points - 1;
}

// Every output sees one of these inputs.
constexpr bool IsMiddle(gemm::WinogradAxis axis, int input) {
  return input >= axis.taps() - 1 && input <= axis.points / 2;
}

template <class L, gemm::WinogradAxis kDown, gemm::WinogradAxis kAcross>
gemm::WinogradKernels::Magnitudes TileToPoints(const std::byte* const* pixels, int64_t channels,
                                               gemm::RowsOf<std::byte> points) {
  using V = typename L::V;
  using Bits = typename L::Bits;
  const Bits zero = L::Magnitude(L::Set(0));
  Bits greatest = zero;
  Bits middle[2][2] = {{zero, zero}, {zero, zero}};
  const int64_t bytes = channels * sizeof(typename L::T);
  for (int64_t next = 0; next < bytes; next += kVectorBytes) {
    const int64_t at = std::min(next, bytes - kVectorBytes);  // The last may overlap.
    V half[kDown.points][kAcross.points];
#pragma GCC unroll 6
    for (int j = 0; j < kAcross.points; ++j) {
      const auto load = [&](int i) INLINE_LAMBDA {
        const V v = L::Load(pixels[i * kAcross.points + j] + at);
        if (IsMiddle(kDown, i) && IsMiddle(kAcross, j))
          middle[i % 2][j % 2] = hn::Max(middle[i % 2][j % 2], L::Magnitude(v));
        return v;
      };
      ToPoints<L, kDown>(load, [&](int i, V v) INLINE_LAMBDA { half[i][j] = v; });
    }
    std::byte* to = points.start + at;
#pragma GCC unroll 6
    for (int i = 0; i < kDown.points; ++i) {
      const auto store = [&](int j, V v) INLINE_LAMBDA {
        if (IsProbe(kDown, i) && IsProbe(kAcross, j)) greatest = hn::Max(greatest, L::Magnitude(v));
        L::Store(v, to);
        StepOn(to, points.stride);
      };
      ToPoints<L, kAcross>([&](int j) INLINE_LAMBDA { return half[i][j]; }, store);
    }
  }
  Bits least = middle[0][0];
  if (IsMiddle(kAcross, 3)) least = hn::Min(least, middle[0][1]);
  if (IsMiddle(kDown, 3)) least = hn::Min(least, middle[1][0]);
  if (IsMiddle(kDown, 3) && IsMiddle(kAcross, 3)) least = hn::Min(least, middle[1][1]);
  return {L::Greatest(greatest), L::Greatest(least)};
}

// Unless kWhole, some of the tile lies outside the output.
template <class L, gemm::WinogradAxis kDown, gemm::WinogradAxis kAcross, bool kWhole>
HWY_INLINE void MakeOutputs(gemm::Rows products, int64_t bytes, const gemm::WinogradTile tile,
                            const gemm::WinogradKernels::Lines lines, const gemm::Target target) {
  using V = typename L::V;
  const V min = L::Set(target.epilogue.min);
  const V max = L::Set(target.epilogue.max);
  const bool clamps = target.epilogue.activation == gemm::Activation::kClamp;
  const std::byte* biases = target.bias.start != nullptr ? target.bias.start : gemm::Zeros();
  for (int64_t at = 0; at < bytes; at += kVectorBytes) {
    V half[kDown.points][kAcross.outputs];
    const std::byte* from = products.start + at;
    const auto next = [&](int) INLINE_LAMBDA {
      const V v = L::Load(from);
      StepOn(from, products.stride);
      return v;
    };
#pragma GCC unroll 6
    for (int i = 0; i < kDown.points; ++i)
      FromPoints<L, kAcross>(next, [&](int j, V v) INLINE_LAMBDA { half[i][j] = v; });
    const V bias = L::Load(biases + at);
#pragma GCC unroll 4
    for (int j = 0; j < kAcross.outputs; ++j) {
      if (!kWhole && j >= tile.width) break;
      V column[kDown.outputs];
      FromPoints<L, kDown>([&](int i) INLINE_LAMBDA { return half[i][j]; },
                           [&](int i, V v) INLINE_LAMBDA { column[i] = v + bias; });
      const auto for_each = [&](auto visit) INLINE_LAMBDA {
#pragma GCC unroll 4
        for (int i = 0; i < kDown.outputs; ++i) {
          if (kWhole || i < tile.height) visit(column[i], i);
        }
      };
      if (target.residual.start != nullptr) {
        const std::byte* top = target.residual.From(j, tile.residual + at).start;
        for_each([&](V& v, int i) INLINE_LAMBDA { v = v + L::Load(top + i * lines.residual); });
      }
      if (clamps)
        for_each([&](V& v, int) INLINE_LAMBDA { v = L::AtMost(L::AtLeast(v, min), max); });
      std::byte* top = target.y.start + j * target.y.stride + tile.y + at;
      for_each([&](V& v, int i) INLINE_LAMBDA { L::Store(v, top + i * lines.y); });
    }
  }
}

template <class L, gemm::WinogradAxis kDown, gemm::WinogradAxis kAcross>
void TileFromPoints(gemm::Rows products, int64_t channels, const gemm::WinogradTile& tile,
                    const gemm::WinogradKernels::Lines& lines, const gemm::Target& target) {
  const int64_t bytes = channels * sizeof(typename L::T);
  if (tile.height == kDown.outputs && tile.width == kAcross.outputs)
    return MakeOutputs<L, kDown, kAcross, true>(products, bytes, tile, lines, target);
  MakeOutputs<L, kDown, kAcross, false>(products, bytes, tile, lines, target);
}

template <class L, gemm::WinogradAxis kDown, gemm::WinogradAxis kAcross>
inline constexpr gemm::WinogradKernels kWinograd = {kDown, kAcross, TileToPoints<L, kDown, kAcross>,
                                                    TileFromPoints<L, kDown, kAcross>};

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_CONV_WINOGRAD_INL_H_
