// Vector conversions between 16 levels (values of i8 or u8) and 16 floats. This folder's vector
// kernels inline them, and run them on the CPU workers.
//
// Arm cores convert between integers and floats at a quarter of the rate at which they add. But a
// float from 2^23 to 2^24 holds an integer in its low bits, so there an addition serves instead.
#ifndef TENSORD_KERNELS_QUANTIZED_LEVELS_INL_H_
#define TENSORD_KERNELS_QUANTIZED_LEVELS_INL_H_

#include <array>
#include <cstring>

#include "kernels/base/vector_math.h"
#include "kernels/quantized/micro.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

using quantized::kBlock;
inline constexpr int kBlockParts = kBlock / kLanes<float>;

using ByteBlock = hn::Vec128<int8_t>;
template <typename Lane>
using BlockOf = std::array<Vec<Lane>, kBlockParts>;

HWY_API ByteBlock SplatByte(int64_t value) {
  return hn::Set(hn::Full128<int8_t>(), static_cast<int8_t>(value));
}

HWY_API ByteBlock LoadByteBlock(const std::byte* from) {
  return LoadBytes(hn::Full128<int8_t>(), from);
}

template <typename Lane>
HWY_API BlockOf<Lane> LoadBlock(const void* from) {
  BlockOf<Lane> block;
  for (int i = 0; i < kBlockParts; ++i)
    block[i] = LoadBytes(Tag<Lane>(), static_cast<const std::byte*>(from) + i * kVectorBytes);
  return block;
}

// Copies fewer than 16 bytes.
HWY_API void CopyFew(const std::byte* from, int64_t count, std::byte* to) {
#pragma GCC unroll 4
  for (int size = 8; size > 0; size /= 2) {
    if ((count & size) == 0) continue;
    std::memcpy(to, from, size);
    from += size, to += size;
  }
}

// These two touch only the first `count` bytes, which are fewer than 16.
HWY_API ByteBlock LoadFew(const std::byte* from, int64_t count) {
  std::byte buffer[kBlock] = {};
  CopyFew(from, count, buffer);
  return LoadByteBlock(buffer);
}

HWY_API void StoreFew(ByteBlock bytes, int64_t count, std::byte* to) {
  if (count == 8) return StoreBytes(hn::LowerHalf(bytes), to);
  std::byte buffer[kBlock];
  StoreBytes(bytes, buffer);
  CopyFew(buffer, count, to);
}

// Makes floats of levels, less their zero point.
class Stepper {
 public:
  HWY_INLINE Stepper(bool is_signed, int64_t zero_point)
      : flip_(SplatByte(is_signed ? -128 : 0)),
        zero_(SplatFloat(static_cast<float>(zero_point + (is_signed ? 128 : 0)) + 0x1p23F)) {}

  HWY_INLINE BlockOf<float> operator()(ByteBlock levels) const {
    levels = hn::Xor(levels, flip_);
    BlockOf<float> steps;
#if defined(__aarch64__)
    const int8x16_t zero = vdupq_n_s8(0);
    const int16x8_t exponent = vdupq_n_s16(0x4b00);
    const int16x8_t halves[] = {vreinterpretq_s16_s8(vzip1q_s8(levels.raw, zero)),
                                vreinterpretq_s16_s8(vzip2q_s8(levels.raw, zero))};
    for (size_t i = 0; i < 2; ++i) {
      steps[2 * i].raw = vreinterpretq_f32_s16(vzip1q_s16(halves[i], exponent));
      steps[2 * i + 1].raw = vreinterpretq_f32_s16(vzip2q_s16(halves[i], exponent));
    }
#else
    const __m128i halves[] = {levels.raw, _mm_unpackhi_epi64(levels.raw, levels.raw)};
    for (int i = 0; i < 2; ++i) {
      steps[i] = hn::Or(Vec<float>{_mm256_castsi256_ps(_mm256_cvtepu8_epi32(halves[i]))},
                        SplatFloat(0x1p23F));
    }
#endif
    for (Vec<float>& part : steps) part -= zero_;
    return steps;
  }

 private:
  ByteBlock flip_;
  Vec<float> zero_;
};

// Makes levels of floats, as Levels::Round does but that a tie may go either way. It works in i8.
class Rounder {
 public:
  explicit HWY_INLINE Rounder(const quantized::Levels& levels)
      : shift_(levels.is_signed != 0 ? 0 : 128),
        adjusts_(levels.min != -128 || levels.max != 127),
        zero_(SplatFloat(static_cast<float>(levels.zero_point - shift_) + quantized::kMagic)),
        min_(SplatByte(levels.min - shift_)),
        max_(SplatByte(levels.max - shift_)),
        flip_(SplatByte(shift_)) {}

  // Whether the levels are anything but the whole of i8. If not, kAdjusts may be false.
  HWY_INLINE bool adjusts() const { return adjusts_; }

  // With kBounded, every magnitude must be under kMostBounded.
  template <bool kBounded, bool kAdjusts = true>
  HWY_INLINE ByteBlock Round(const BlockOf<float>& numbers) const {
    BlockOf<int32_t> bits;
    for (int i = 0; i < kBlockParts; ++i) {
      const Vec<float> number = kBounded ? numbers[i] : Clip(numbers[i], -1024, 1024);
      bits[i] = hn::BitCast(Tag<int32_t>(), number + zero_);
    }
    ByteBlock levels;
#if defined(__aarch64__)
    const auto low_halves = [&](int i) INLINE_LAMBDA {
      return vuzp1q_s16(vreinterpretq_s16_s32(bits[i].raw), vreinterpretq_s16_s32(bits[i + 1].raw));
    };
    levels.raw = vqmovn_high_s16(vqmovn_s16(low_halves(0)), low_halves(2));
#else
    const Vec<int32_t> magic = hn::Set(Tag<int32_t>(), quantized::kMagicBits);
    const __m256i halves = _mm256_packs_epi32((bits[0] - magic).raw, (bits[1] - magic).raw);
    levels.raw = _mm_shuffle_epi32(
        _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)), 0xd8);
#endif
    return kAdjusts ? hn::Xor(hn::Min(hn::Max(levels, min_), max_), flip_) : levels;
  }

 private:
  int64_t shift_;
  bool adjusts_;
  Vec<float> zero_;
  ByteBlock min_;
  ByteBlock max_;
  ByteBlock flip_;
};

// Turns the sums of one block of channels into numbers. kSmall is the block's Channels::is_small.
template <bool kSmall>
class Scaler {
 public:
  explicit HWY_INLINE Scaler(const quantized::Channels& channels)
      : scale_(LoadBlock<float>(channels.scale)), rest_(LoadBlock<float>(channels.rest)) {}

  HWY_INLINE BlockOf<float> operator()(const BlockOf<int32_t>& sums) const {
    const Tag<float> d;
    BlockOf<float> numbers;
    for (int i = 0; i < kBlockParts; ++i) {
      numbers[i] = kSmall ? (hn::BitCast(d, sums[i]) - SplatFloat(quantized::kMagic)) * scale_[i]
                          : hn::MulAdd(hn::ConvertTo(d, sums[i]), scale_[i], rest_[i]);
    }
    return numbers;
  }

 private:
  BlockOf<float> scale_;
  BlockOf<float> rest_;
};

// Calls make(level_of), where level_of(sums) gives the levels of the block at `channels`. Each kind
// of block so gets a loop of its own.
template <typename Make>
HWY_API void WithRequantizer(const quantized::Channels& channels, const Rounder& rounder,
                             Make make) {
  const auto with = [&]<bool kSmall, bool kAdjusts>() INLINE_LAMBDA {
    const Scaler<kSmall> scaler(channels);
    make([&](const BlockOf<int32_t>& sums)
             INLINE_LAMBDA { return rounder.Round<kSmall, kAdjusts>(scaler(sums)); });
  };
  if (*channels.is_small == 0) return with.template operator()<false, true>();
  if (rounder.adjusts()) return with.template operator()<true, true>();
  with.template operator()<true, false>();
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_QUANTIZED_LEVELS_INL_H_
