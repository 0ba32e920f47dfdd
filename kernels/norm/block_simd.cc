// The micro-kernels of softmax and the norms that block_kernel.h declares.
#include <cstring>
#include <limits>

#include "kernels/base/vector_math.h"
#include "kernels/norm/block_kernel.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using V = Vec<float>;
constexpr Tag<float> kD;
constexpr int64_t kStep = kLanes<float>;
constexpr int kStrip = kLeastRow / kStep;  // Vectors that are worked on together.

// A centre of minus infinity would make exp(x - centre) NaN, and not 0, for terms of minus
// infinity.
constexpr float kLeastCentre = std::numeric_limits<float>::lowest();

template <typename T>
HWY_INLINE V LoadAt(const std::byte* row, int64_t index) {
  return LoadAs<T>(kD, row + index * sizeof(T));
}

template <typename T>
HWY_INLINE void StoreAt(V v, std::byte* row, int64_t index) {
  StoreAs<T>(v, row + index * sizeof(T));
}

// A NaN may be passed over here, as it reaches the sum anyway.
struct Greatest {
  static HWY_INLINE V Combine(V a, V b) { return hn::Max(a, b); }
};
struct Total {
  static HWY_INLINE V Combine(V a, V b) { return hn::Add(a, b); }
};

// Combines term(index) over a row, into every lane. The last vector overlaps the one before, and
// its repeated lanes count as `nothing`.
template <class Op, typename Term>
HWY_INLINE V ReduceRow(int64_t length, V nothing, Term term) {
  V a = nothing, b = nothing, c = nothing, d = nothing;
  int64_t i = 0;
  for (; i + 4 * kStep <= length; i += 4 * kStep) {
    a = Op::Combine(a, term(i));
    b = Op::Combine(b, term(i + kStep));
    c = Op::Combine(c, term(i + 2 * kStep));
    d = Op::Combine(d, term(i + 3 * kStep));
  }
  for (; i + kStep <= length; i += kStep) a = Op::Combine(a, term(i));
  if (const int64_t last = length - kStep; i < length)
    b = Op::Combine(b, hn::IfThenElse(hn::FirstN(kD, i - last), nothing, term(last)));
  return CombineLanes<Op>(Op::Combine(Op::Combine(a, b), Op::Combine(c, d)));
}

// Stores result(index) over a row. The result may come from the row itself.
template <typename T, typename Result>
HWY_INLINE void MapRow(std::byte* row, int64_t length, Result result) {
  const V last = result(length - kStep);
#pragma GCC unroll 2
  for (int64_t i = 0; i < length - kStep; i += kStep) StoreAt<T>(result(i), row, i);
  StoreAt<T>(last, row, length - kStep);
}

enum class Measured : uint8_t { kExponentials, kExcesses, kMoments, kSquares, kSoftmax };

constexpr bool IsExponential(Measured what) {
  return what != Measured::kMoments && what != Measured::kSquares;
}

// What a value adds to the spread. For a softmax, that is kept in the output.
template <typename T, Measured kWhat>
HWY_INLINE V Spread(const std::byte* x, std::byte* y, int64_t index, V centre) {
  const V distance = hn::Sub(LoadAt<T>(x, index), centre);
  if constexpr (!IsExponential(kWhat)) return hn::Mul(distance, distance);
  const V power = FastExp(distance);
  if constexpr (kWhat == Measured::kExcesses)
    return hn::IfThenZeroElse(hn::Eq(distance, hn::Zero(kD)), power);
  if constexpr (kWhat == Measured::kSoftmax) StoreAt<T>(power, y, index);
  return power;
}

// 1 for a value that equals the centre. kExcesses leaves those out of the spread, and counts them
// apart.
template <typename T>
HWY_INLINE V Tie(const std::byte* x, int64_t index, V centre) {
  return hn::IfThenElseZero(hn::Eq(LoadAt<T>(x, index), centre), SplatFloat(1));
}

template <typename T, Measured kWhat>
void MeasureAlong(const NormalizationBlock& given, Statistics statistics) {
  const NormalizationBlock block = given;  // A copy that stores cannot alias.
  // Each step goes through a few rows, to overlap the latency of each row's last sums.
  constexpr int64_t kRows = 4;
  for (int64_t first = 0; first < block.rows; first += kRows) {
    const int64_t count = std::min(kRows, block.rows - first);
    V found[kRows];
    for (int64_t r = 0; r < count; ++r) {
      const std::byte* x = block.x + (first + r) * block.x_stride;
      const auto value = [&](int64_t i) INLINE_LAMBDA { return LoadAt<T>(x, i); };
      if constexpr (IsExponential(kWhat)) {
        found[r] = ReduceRow<Greatest>(block.length, SplatFloat(kLeastCentre), value);
      } else if constexpr (kWhat == Measured::kMoments) {
        // Summing the distances from one of the values makes the mean of equal values exact.
        const V pivot = hn::Set(kD, hn::GetLane(value(0)));
        const V total = ReduceRow<Total>(block.length, hn::Zero(kD), [&](int64_t i) INLINE_LAMBDA {
          return hn::Sub(value(i), pivot);
        });
        found[r] = hn::Add(pivot, hn::Div(total, SplatFloat(static_cast<float>(block.length))));
      } else {
        found[r] = hn::Zero(kD);
      }
    }
    for (int64_t r = 0; r < count; ++r) {
      const std::byte* x = block.x + (first + r) * block.x_stride;
      std::byte* y = block.y + (first + r) * block.y_stride;
      const V centre = found[r];
      found[r] = ReduceRow<Total>(block.length, hn::Zero(kD), [&](int64_t i) INLINE_LAMBDA {
        return Spread<T, kWhat>(x, y, i, centre);
      });
      if constexpr (kWhat == Measured::kExcesses) {
        const auto tie = [&](int64_t i) INLINE_LAMBDA { return Tie<T>(x, i, centre); };
        const V ties = ReduceRow<Total>(block.length, hn::Zero(kD), tie);
        found[r] = hn::Add(found[r], hn::Sub(ties, SplatFloat(1)));
      }
      if constexpr (kWhat != Measured::kSoftmax) {
        statistics.centres[first + r] = hn::GetLane(centre);
        statistics.spreads[first + r] = hn::GetLane(found[r]);
      }
    }
    for (int64_t r = 0; kWhat == Measured::kSoftmax && r < count; ++r) {
      std::byte* y = block.y + (first + r) * block.y_stride;
      const V scale = hn::Div(SplatFloat(1), found[r]);
      MapRow<T>(y, block.length,
                [&](int64_t i) INLINE_LAMBDA { return hn::Mul(LoadAt<T>(y, i), scale); });
    }
  }
}

template <typename T, Measured kWhat>
void MeasureAcross(const NormalizationBlock& given, Statistics statistics) {
  const NormalizationBlock block = given;
  for (int64_t next = 0; next < block.length; next += kLeastRow) {
    const int64_t first = std::min(next, block.length - kLeastRow);
    // Rows far apart are more streams than a CPU prefetches by itself.
    for (int64_t r = 0; block.x_stride > kPrefetchBytes && r < block.rows; ++r) {
      const int64_t ahead = (first + 8 * kLeastRow) * sizeof(T);
      Prefetch(Ahead(block.x + r * block.x_stride, ahead), 1);
      Prefetch(Ahead(block.y + r * block.y_stride, ahead), 1);
    }
    // Calls visit(x, y, index, s) for vector s of each row of this strip.
    const auto for_each = [&](auto visit) INLINE_LAMBDA {
      for (int64_t r = 0; r < block.rows; ++r) {
#pragma GCC unroll 4
        for (int s = 0; s < kStrip; ++s)
          visit(block.x + r * block.x_stride, block.y + r * block.y_stride, first + s * kStep, s);
      }
    };
    V centres[kStrip];
    V spreads[kStrip];
    for (int s = 0; s < kStrip; ++s) {
      centres[s] = SplatFloat(IsExponential(kWhat) ? kLeastCentre : 0);
      spreads[s] = hn::Zero(kD);
    }
    if constexpr (IsExponential(kWhat)) {
      for_each([&](const std::byte* x, std::byte*, int64_t i, int s)
                   INLINE_LAMBDA { centres[s] = Greatest::Combine(centres[s], LoadAt<T>(x, i)); });
    } else if constexpr (kWhat == Measured::kMoments) {
      V pivots[kStrip];
      for (int s = 0; s < kStrip; ++s) pivots[s] = LoadAt<T>(block.x, first + s * kStep);
      for_each([&](const std::byte* x, std::byte*, int64_t i, int s) INLINE_LAMBDA {
        centres[s] = hn::Add(centres[s], hn::Sub(LoadAt<T>(x, i), pivots[s]));
      });
      for (int s = 0; s < kStrip; ++s)
        centres[s] =
            hn::Add(pivots[s], hn::Div(centres[s], SplatFloat(static_cast<float>(block.rows))));
    }
    if constexpr (kWhat == Measured::kExcesses) {
      for (V& spread : spreads) spread = SplatFloat(-1);
      for_each([&](const std::byte* x, std::byte*, int64_t i, int s)
                   INLINE_LAMBDA { spreads[s] = hn::Add(spreads[s], Tie<T>(x, i, centres[s])); });
    }
    for_each([&](const std::byte* x, std::byte* y, int64_t i, int s) INLINE_LAMBDA {
      spreads[s] = hn::Add(spreads[s], Spread<T, kWhat>(x, y, i, centres[s]));
    });
    if constexpr (kWhat == Measured::kSoftmax) {
      for (V& spread : spreads) spread = hn::Div(SplatFloat(1), spread);
      for_each([&](const std::byte*, std::byte* y, int64_t i, int s)
                   INLINE_LAMBDA { StoreAt<T>(hn::Mul(LoadAt<T>(y, i), spreads[s]), y, i); });
    } else {
      for (int s = 0; s < kStrip; ++s) {
        hn::StoreU(centres[s], kD, statistics.centres + first + s * kStep);
        hn::StoreU(spreads[s], kD, statistics.spreads + first + s * kStep);
      }
    }
  }
}

template <typename T, bool kAcross, Measured kWhat>
void Measure(const NormalizationBlock& block, Statistics statistics) {
  if constexpr (kAcross) {
    MeasureAcross<T, kWhat>(block, statistics);
  } else {
    MeasureAlong<T, kWhat>(block, statistics);
  }
}

template <bool kAcross>
void Softmax(const NormalizationBlock& block) {
  Measure<float, kAcross, Measured::kSoftmax>(block, {});
}

// Floats that go either with a row's values, or with the row as a whole.
template <bool kWithValues>
class Factor {
 public:
  HWY_INLINE Factor(const void* floats, int64_t row)
      : floats_(static_cast<const std::byte*>(floats)) {
    float value = 0;
    if (!kWithValues && floats != nullptr)
      std::memcpy(&value, floats_ + row * sizeof(float), sizeof(float));
    whole_ = SplatFloat(value);
  }
  HWY_INLINE V At(int64_t index) const {
    return kWithValues ? LoadAt<float>(floats_, index) : whole_;
  }

 private:
  const std::byte* floats_;
  V whole_;
};

template <typename T, bool kAcross, bool kExponential>
void Apply(const NormalizationBlock& given, const Coefficients& coefficients) {
  const NormalizationBlock block = given;
  for (int64_t r = 0; r < block.rows; ++r) {
    const std::byte* x = block.x + r * block.x_stride;
    std::byte* y = block.y + r * block.y_stride;
    const Factor<kAcross> shift(coefficients.shifts, r);
    const Factor<kAcross> scale(coefficients.scales, r);
    const Factor<kAcross> offset(coefficients.offsets, r);
    const auto result = [&](int64_t i) INLINE_LAMBDA {
      const V distance = hn::Sub(LoadAt<T>(x, i), shift.At(i));
      return kExponential ? hn::Mul(FastExp(distance), scale.At(i))
                          : hn::MulAdd(distance, scale.At(i), offset.At(i));
    };
    if (kExponential || coefficients.gains == nullptr) {
      MapRow<T>(y, block.length, result);
      continue;
    }
    const Factor<!kAcross> gain(coefficients.gains, r);
    const Factor<!kAcross> bias(coefficients.biases, r);
    MapRow<T>(y, block.length, [&](int64_t i) INLINE_LAMBDA {
      return hn::MulAdd(result(i), gain.At(i), bias.At(i));
    });
  }
}

bool Invert(float* spreads, int64_t count, float terms, float epsilon) {
  bool are_finite = true;
  const auto invert = [&](auto d, float* at) INLINE_LAMBDA {
    const auto variance = hn::Div(hn::LoadU(d, at), hn::Set(d, terms));
    are_finite &= hn::AllTrue(d, hn::IsFinite(variance));
    hn::StoreU(hn::Div(hn::Set(d, 1), hn::Sqrt(hn::Add(variance, hn::Set(d, epsilon)))), d, at);
  };
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) invert(kD, spreads + i);
  for (; i < count; ++i) invert(hn::CappedTag<float, 1>(), spreads + i);
  return are_finite;
}

template <typename T, bool kAcross>
constexpr BlockKernel kRow = {kSimdIsa,
                              kDTypeOf<T>,
                              kAcross,
                              Measure<T, kAcross, Measured::kExponentials>,
                              Measure<T, kAcross, Measured::kExcesses>,
                              Measure<T, kAcross, Measured::kMoments>,
                              Measure<T, kAcross, Measured::kSquares>,
                              Apply<T, kAcross, false>,
                              Apply<T, kAcross, true>,
                              kIsHalf<T> ? nullptr : Softmax<kAcross>};

constexpr BlockKernel kKernels[] = {kRow<float, false>,    kRow<float, true>,
                                    kRow<Float16, false>,  kRow<Float16, true>,
                                    kRow<BFloat16, false>, kRow<BFloat16, true>};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord {

std::span<const BlockKernel> BlockKernels() { return simd::kKernels; }

bool InvertDeviations(float* spreads, int64_t count, float terms, float epsilon) {
  return simd::Invert(spreads, count, terms, epsilon);
}

}  // namespace tensord
