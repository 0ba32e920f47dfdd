// Winograd's transforms of data, at the points 0, 1, -1, (2, -2,) and infinity.
#include "kernels/base/vector_math.h"
#include "kernels/conv/micro.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using gemm::kFloat;
using V = Vec<float>;

// ToPoints and FromPoints are the one-dimensional transforms. They read a row or a column of a tile
// from in(i), and call out(i, value) with the results.
template <int kSide, typename In, typename Out>
HWY_INLINE void ToPoints(In in, Out out) {
  const V x0 = in(0);
  const V x1 = in(1);
  const V x2 = in(2);
  const V x3 = in(3);
  if constexpr (kSide == 2) {
    out(0, x0 - x2);
    out(1, x1 + x2);
    out(2, x2 - x1);
    out(3, x3 - x1);
  } else {
    const V x4 = in(4);
    const V two = hn::Set(Tag<float>(), 2);
    const V four = hn::Set(Tag<float>(), 4);
    const V even_at_one = hn::NegMulAdd(four, x2, x4);
    const V odd_at_one = hn::NegMulAdd(four, x1, x3);
    const V even_at_two = x4 - x2;
    const V odd_at_two = x3 - x1;
    out(0, hn::MulAdd(four, x0 - x2, even_at_two));
    out(1, even_at_one + odd_at_one);
    out(2, even_at_one - odd_at_one);
    out(3, hn::MulAdd(two, odd_at_two, even_at_two));
    out(4, hn::NegMulAdd(two, odd_at_two, even_at_two));
    out(5, hn::NegMulAdd(four, odd_at_two, in(5) - x3));
  }
}

template <int kSide, typename In, typename Out>
HWY_INLINE void FromPoints(In in, Out out) {
  const V even_at_one = in(1) + in(2);
  const V odd_at_one = in(1) - in(2);
  if constexpr (kSide == 2) {
    out(0, in(0) + even_at_one);
    out(1, odd_at_one + in(3));
  } else {
    const Tag<float> d;
    const V even_at_two = in(3) + in(4);
    const V odd_at_two = in(3) - in(4);
    const V last = odd_at_one + in(5);
    out(0, in(0) + even_at_one + even_at_two);
    out(1, hn::MulAdd(hn::Set(d, 2), odd_at_two, odd_at_one));
    out(2, hn::MulAdd(hn::Set(d, 4), even_at_two, even_at_one));
    out(3, hn::MulAdd(hn::Set(d, 8), odd_at_two, last));
  }
}

template <int kSide>
void Input(const std::byte* const* pixels, int64_t channels, gemm::RowsOf<std::byte> points) {
  constexpr int kSpan = kSide + 2;
  const Tag<float> d;
  const int64_t bytes = channels * kFloat;
  for (int64_t next = 0; next < bytes; next += kVectorBytes) {
    const int64_t at = std::min(next, bytes - kVectorBytes);  // The last may overlap.
    V half[kSpan][kSpan];
#pragma GCC unroll 6
    for (int j = 0; j < kSpan; ++j) {
      ToPoints<kSide>([&](int i) INLINE_LAMBDA { return LoadBytes(d, pixels[i * kSpan + j] + at); },
                      [&](int i, V v) INLINE_LAMBDA { half[i][j] = v; });
    }
#pragma GCC unroll 1
    for (int i = 0; i < kSpan; ++i) {
      std::byte* line = points.start + points.stride * i * kSpan + at;
      ToPoints<kSide>([&](int j) INLINE_LAMBDA { return half[i][j]; },
                      [&](int j, V v) INLINE_LAMBDA { StoreBytes(v, line + j * points.stride); });
    }
  }
}

// The arguments are passed by value, so that the compiler knows that no store changes them.
template <int kSide>
void Output(const gemm::Rows points, int64_t channels, const gemm::WinogradTile tile,
            const gemm::Target target) {
  constexpr int kSpan = kSide + 2;
  const Tag<float> d;
  const V min = hn::Set(d, target.epilogue.min);
  const V max = hn::Set(d, target.epilogue.max);
  for (int64_t at = 0; at < channels * kFloat; at += kVectorBytes) {
    V half[kSide][kSpan];
#pragma GCC unroll 1
    for (int j = 0; j < kSpan; ++j) {
      const std::byte* line = points.start + j * points.stride + at;
      FromPoints<kSide>(
          [&](int i) INLINE_LAMBDA { return LoadBytes(d, line + points.stride * i * kSpan); },
          [&](int i, V v) INLINE_LAMBDA { half[i][j] = v; });
    }
    const V bias =
        target.bias.start != nullptr ? LoadBytes(d, target.bias.start + at) : hn::Zero(d);
    for (int64_t i = 0; i < tile.height; ++i) {
      const auto store = [&](int j, V v) INLINE_LAMBDA {
        if (j >= tile.width) return;
        v += bias;
        if (target.residual.start != nullptr) {
          v += LoadBytes(
              d, target.residual.start + i * tile.residual_line + j * target.residual.stride + at);
        }
        StoreBytes(AtMost(AtLeast(v, min), max),
                   target.y.start + i * tile.y_line + j * target.y.stride + at);
      };
      FromPoints<kSide>([&](int j) INLINE_LAMBDA { return half[i][j]; }, store);
    }
  }
}

// Without its sign, a float's bits are in the order of its magnitude, and a NaN's are greatest.
float Greatest(const std::byte* const* runs, int64_t count, int64_t channels) {
  const Tag<int32_t> d;
  const auto magnitude = [d](const std::byte* at) INLINE_LAMBDA {
    return hn::And(LoadBytes(d, at), hn::Set(d, INT32_MAX));
  };
  const int64_t last = channels * kFloat - kVectorBytes;  // It may overlap the one before.
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t at = 0; at < last; at += 2 * kVectorBytes) {
      even = hn::Max(even, magnitude(runs[i] + at));
      odd = hn::Max(odd, magnitude(runs[i] + std::min(at + kVectorBytes, last)));
    }
    even = hn::Max(even, magnitude(runs[i] + last));
  }
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(d, hn::Max(even, odd))));
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

void WinogradInput(int side, const std::byte* const* pixels, int64_t channels,
                   RowsOf<std::byte> points) {
  (side == 2 ? simd::Input<2> : simd::Input<4>)(pixels, channels, points);
}

float GreatestMagnitude(const std::byte* const* runs, int64_t count, int64_t channels) {
  return simd::Greatest(runs, count, channels);
}

void WinogradOutput(int side, Rows points, int64_t channels, const WinogradTile& tile,
                    const Target& target) {
  (side == 2 ? simd::Output<2> : simd::Output<4>)(points, channels, tile, target);
  if (target.epilogue.activation <= Activation::kClamp) return;
  for (int64_t i = 0; i < tile.height; ++i) {
    ActivateRows(
        {.y = {target.y.start + i * tile.y_line, target.y.stride}, .epilogue = target.epilogue},
        tile.width, channels);
  }
}

}  // namespace tensord::gemm
