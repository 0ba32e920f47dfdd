// The micro-kernels that lines.h declares.
#include <cmath>

#include "kernels/base/simd.h"
#include "kernels/image/lines.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using image::Job;
using image::kLevelBits;
using image::Line;
using image::Mixer;
using image::Samples;

using Levels = Vec<int16_t>;
constexpr int64_t kPixels = kLanes<int16_t>;

// Samples are multiplied with this many bits of fraction, which fills a lane.
constexpr int kSampleBits = 7;

HWY_INLINE Levels Lerp(Levels first, Levels second, Levels weight) {
  return hn::Add(first, hn::MulFixedPoint15(hn::Sub(second, first), weight));
}

// The samples of one tap, with kBits of fraction.
template <bool kPairs, int kTap, int kBits>
HWY_INLINE Levels LoadTap(const std::byte* samples, int64_t i) {
  const Tag<uint16_t> d;
  Vec<uint16_t> whole;
  if constexpr (!kPairs) {
    whole = LoadAs<uint8_t>(d, samples + i);
  } else if constexpr (kTap == 0) {
    whole = hn::And(LoadBytes(d, samples + 2 * i), hn::Set(d, 255));
  } else {
    whole = hn::ShiftRight<8>(LoadBytes(d, samples + 2 * i));
  }
  return hn::BitCast(Tag<int16_t>(), hn::ShiftLeft<kBits>(whole));
}

template <bool kPairs>
void CopyLine(const Mixer& mixer, const Samples& samples, const int16_t* weights, int64_t count,
              Line& line) {
  const Tag<int16_t> d;
  for (int c = 0; c < mixer.channels; ++c) {
    for (int64_t i = 0; i < count; i += kPixels) {
      Levels levels = LoadTap<kPairs, 0, kLevelBits>(samples.bytes[c], i);
      if constexpr (kPairs) {
        levels = Lerp(levels, LoadTap<kPairs, 1, kLevelBits>(samples.bytes[c], i),
                      hn::LoadU(d, weights + i));
      }
      hn::Store(levels, d, line.levels[c] + i);
    }
  }
}

// With three channels, the matrix is that of kFromYuv.
template <int kChannels>
class Matrix {
 public:
  explicit Matrix(const Mixer& mixer) : black_(hn::Set(Tag<int16_t>(), mixer.black)) {
    for (int c = 0; c < kChannels; ++c) {
      for (int s = 0; s < 4; ++s) m_[c][s] = hn::Set(Tag<int16_t>(), mixer.matrix[c][s]);
    }
  }

  template <bool kPairs, int kTap>
  HWY_INLINE void Apply(const Samples& samples, int64_t i, Levels (&out)[kChannels]) const {
    const Tag<int16_t> d;
    Levels a = LoadTap<kPairs, kTap, kSampleBits>(samples.bytes[0], i);
    const Levels b = LoadTap<kPairs, kTap, kSampleBits>(samples.bytes[1], i);
    const Levels c = LoadTap<kPairs, kTap, kSampleBits>(samples.bytes[2], i);
    if (kChannels == 3) a = hn::MulFixedPoint15(hn::Max(a, black_), m_[0][0]);
    for (int k = 0; k < kChannels; ++k) {
      Levels sum = hn::Add(kChannels == 3 ? a : hn::MulFixedPoint15(a, m_[k][0]), m_[k][3]);
      if (kChannels != 3 || k != 0) sum = hn::Add(sum, hn::MulFixedPoint15(b, m_[k][1]));
      if (kChannels != 3 || k != 2) sum = hn::Add(sum, hn::MulFixedPoint15(c, m_[k][2]));
      sum = hn::Min(hn::Max(sum, hn::Zero(d)), hn::Set(d, 255 << kLevelBits));
      out[k] = hn::And(sum, hn::Set(d, 255 << kLevelBits));
    }
  }

 private:
  Levels black_;
  Levels m_[kChannels][4];
};

template <bool kPairs, int kChannels>
void MixLine(const Mixer& mixer, const Samples& samples, const int16_t* weights, int64_t count,
             Line& line) {
  const Tag<int16_t> d;
  const Matrix<kChannels> matrix(mixer);
  for (int64_t i = 0; i < count; i += kPixels) {
    Levels first[kChannels];
    matrix.template Apply<kPairs, 0>(samples, i, first);
    if constexpr (kPairs) {
      Levels second[kChannels];
      matrix.template Apply<kPairs, 1>(samples, i, second);
      for (int c = 0; c < kChannels; ++c)
        first[c] = Lerp(first[c], second[c], hn::LoadU(d, weights + i));
    }
    for (int c = 0; c < kChannels; ++c) hn::Store(first[c], d, line.levels[c] + i);
  }
}

// Rounds two vectors of levels to one of bytes.
HWY_INLINE Vec<uint8_t> Narrow(Levels low, Levels high) {
#if defined(__x86_64__)
  const Levels one = hn::Set(Tag<int16_t>(), 1 << (15 - kLevelBits));
  return {_mm256_permute4x64_epi64(
      _mm256_packus_epi16(hn::MulFixedPoint15(low, one).raw, hn::MulFixedPoint15(high, one).raw),
      0xd8)};
#else
  return Vec<uint8_t>(
      vqrshrun_high_n_s16(vqrshrun_n_s16(low.raw, kLevelBits), high.raw, kLevelBits));
#endif
}

template <int kChannels, bool kBlends>
void Blend(const Line& first, const Line& second, int16_t weight, const int* order, int64_t count,
           std::byte* to) {
  const Tag<int16_t> d;
  const Tag<uint8_t> bytes;
  const int16_t* upper[kChannels];
  const int16_t* lower[kChannels];
  for (int c = 0; c < kChannels; ++c) {
    upper[c] = first.levels[order[c]];
    lower[c] = second.levels[order[c]];
  }
  const auto blend = [&](int c, int64_t i) INLINE_LAMBDA {
    const Levels levels = hn::LoadU(d, upper[c] + i);
    return kBlends ? Lerp(levels, hn::LoadU(d, lower[c] + i), hn::Set(d, weight)) : levels;
  };
  for (int64_t next = 0; next < count; next += kVectorBytes) {
    const int64_t i = std::min(next, count - kVectorBytes);
    Vec<uint8_t> v[kChannels];
    for (int c = 0; c < kChannels; ++c) v[c] = Narrow(blend(c, i), blend(c, i + kPixels));
    auto* at = reinterpret_cast<uint8_t*>(to) + i * kChannels;
    if constexpr (kChannels == 1) hn::StoreU(v[0], bytes, at);
    if constexpr (kChannels == 2) hn::StoreInterleaved2(v[0], v[1], bytes, at);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], bytes, at);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], bytes, at);
  }
}

// Vector `k` of a run of bytes, as floats.
HWY_INLINE Vec<float> Widen(const std::byte* levels, int k) {
  const Tag<int32_t> d;
#if defined(__x86_64__)
  return hn::ConvertTo(Tag<float>(), LoadAs<uint8_t>(d, levels + k * kLanes<float>));
#else
  // One load serves four vectors, with a shuffle each.
  const auto picks = hn::Or(hn::Iota(d, k % 4 * 4), hn::Set(d, ~255));
  return hn::ConvertTo(Tag<float>(),
                       hn::TableLookupBytesOr0(LoadBytes(d, levels + k / 4 * 16), picks));
#endif
}

void ScaleLevels(const std::byte* levels, const float* gains, const float* biases, int64_t count,
                 std::byte* to) {
  constexpr int kVectors = image::kScaleBlock / kLanes<float>;
  const Tag<float> d;
  Vec<float> gain[3];
  Vec<float> bias[3];
  for (int k = 0; k < 3; ++k) {
    gain[k] = hn::LoadU(d, gains + k * kLanes<float>);
    bias[k] = hn::LoadU(d, biases + k * kLanes<float>);
  }
  for (int64_t next = 0; next < count; next += image::kScaleBlock) {
    const int64_t i = std::min(next, count - image::kScaleBlock);
    Prefetch(Ahead(to + i * sizeof(float)), image::kScaleBlock * sizeof(float));
    Vec<float> v[kVectors];
    for (int k = 0; k < kVectors; ++k)
      v[k] = hn::MulAdd(Widen(levels + i, k), gain[k % 3], bias[k % 3]);
    for (int k = 0; k < kVectors; ++k) StoreBytes(v[k], to + (i + k * kLanes<float>)*sizeof(float));
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::image {

Mixer::Mixer(const Job& job)
    : colour(job.colour),
      channels(colour == Job::kSame ? job.sources : std::min<int64_t>(job.channels, 3)),
      black(std::lround(std::ldexp(job.black, simd::kSampleBits))) {
  for (int c = 0; c < 3; ++c) {
    for (int s = 0; s < 3; ++s)
      matrix[c][s] = std::lround(std::ldexp(job.matrix[c][s], 15 - simd::kSampleBits + kLevelBits));
    // Adding a half here makes the kernel round when it drops the fraction.
    matrix[c][3] = std::lround(std::ldexp(job.matrix[c][3] + 0.5, kLevelBits) - 0.5);
  }
}

void MakeLine(const Mixer& mixer, const Samples& samples, const int16_t* weights, int64_t count,
              Line& line) {
  using simd::CopyLine;
  using simd::MixLine;
  static constexpr decltype(&MakeLine) kKernels[][2] = {{CopyLine<false>, CopyLine<true>},
                                                        {MixLine<false, 1>, MixLine<true, 1>},
                                                        {MixLine<false, 2>, MixLine<true, 2>},
                                                        {MixLine<false, 3>, MixLine<true, 3>}};
  kKernels[mixer.colour == Job::kSame ? 0 : mixer.channels][weights != nullptr ? 1 : 0](
      mixer, samples, weights, count, line);
}

void BlendLines(const Line& first, const Line& second, int16_t weight, std::span<const int> order,
                int64_t count, std::byte* to) {
  using simd::Blend;
  static constexpr decltype(&Blend<1, false>) kKernels[][2] = {{Blend<1, false>, Blend<1, true>},
                                                               {Blend<2, false>, Blend<2, true>},
                                                               {Blend<3, false>, Blend<3, true>},
                                                               {Blend<4, false>, Blend<4, true>}};
  kKernels[order.size() - 1][weight != 0 ? 1 : 0](first, second, weight, order.data(), count, to);
}

void Scale(const std::byte* levels, const float* gains, const float* biases, int64_t count,
           std::byte* to) {
  simd::ScaleLevels(levels, gains, biases, count, to);
}

}  // namespace tensord::image
