// The element-wise kernels of micro.h: conversions, tables, sums and products.
#include <cmath>

#include "kernels/quantized/levels_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using quantized::ByteRows;

// Calls convert(from, to) for each block. The last goes through buffers if it is not whole.
template <int64_t kFromSize, int64_t kToSize, typename Convert>
HWY_INLINE void ConvertBlocks(const std::byte* from, int64_t count, std::byte* to,
                              Convert convert) {
  for (; count >= kBlock; count -= kBlock, from += kBlock * kFromSize, to += kBlock * kToSize)
    convert(from, to);
  if (count == 0) return;
  std::byte before[kBlock * kFromSize] = {};
  std::byte after[kBlock * kToSize];
  std::memcpy(before, from, count * kFromSize);
  convert(before, after);
  std::memcpy(to, after, count * kToSize);
}

void Quantize(const std::byte* from, int64_t count, float scale, const quantized::Levels& levels,
              std::byte* to) {
  const Rounder rounder(levels);
  const Vec<float> magic = SplatFloat(quantized::kMagic);
  const Vec<float> for_nan = SplatFloat(static_cast<float>(-levels.zero_point));
  ConvertBlocks<sizeof(float), 1>(
      from, count, to, [&](const std::byte* x, std::byte* y) INLINE_LAMBDA {
        BlockOf<float> numbers = LoadBlock<float>(x);
        for (Vec<float>& part : numbers) {
          // This rounds before the zero point is added, which would change the way of a tie.
          part = Clip(part / SplatFloat(scale), -1024, 1024) + magic - magic;
          part = hn::IfThenElse(hn::IsNaN(part), for_nan, part);
        }
        StoreBytes(rounder.Round<true>(numbers), y);
      });
}

void Dequantize(const std::byte* from, int64_t count, float scale, const quantized::Levels& levels,
                std::byte* to) {
  const Stepper steps_of(levels.is_signed != 0, levels.zero_point);
  ConvertBlocks<1, sizeof(float)>(
      from, count, to, [&](const std::byte* x, std::byte* y) INLINE_LAMBDA {
        const BlockOf<float> steps = steps_of(LoadByteBlock(x));
        for (int i = 0; i < kBlockParts; ++i)
          StoreBytes(steps[i] * SplatFloat(scale), y + i * kVectorBytes);
      });
}

// y = apply(a, b), for each block.
template <typename Apply>
HWY_INLINE void MapBlocks(ByteRows rows, Apply apply) {
  if (rows.y.stride == rows.count && rows.a.stride == rows.count && rows.b.stride == rows.count)
    rows.count *= std::exchange(rows.rows, 1);
  for (int64_t row = 0; row < rows.rows; ++row) {
    const std::byte* a = rows.a.start + row * rows.a.stride;
    const std::byte* b = rows.b.start + row * rows.b.stride;
    std::byte* y = rows.y.start + row * rows.y.stride;
    int64_t at = 0;
    for (; at + kBlock <= rows.count; at += kBlock)
      StoreBytes(apply(LoadByteBlock(a + at), LoadByteBlock(b + at)), y + at);
    if (const int64_t rest = rows.count - at; rest > 0)
      StoreFew(apply(LoadFew(a + at, rest), LoadFew(b + at, rest)), rest, y + at);
  }
}

void LookUp(const std::byte* table, ByteRows rows) {
  rows.b = rows.a;
#if defined(__aarch64__)
  // Each instruction looks in a quarter of the table, and gives 0 for an index beyond that.
  const auto* entries = reinterpret_cast<const int8_t*>(table);
  const int8x16x4_t first = vld1q_s8_x4(entries);
  const int8x16x4_t second = vld1q_s8_x4(entries + 64);
  const int8x16x4_t third = vld1q_s8_x4(entries + 128);
  const int8x16x4_t fourth = vld1q_s8_x4(entries + 192);
  MapBlocks(rows, [&](ByteBlock levels, ByteBlock) INLINE_LAMBDA {
    const uint8x16_t index = vreinterpretq_u8_s8(levels.raw);
    return ByteBlock(
        (vqtbl4q_s8(first, index) | vqtbl4q_s8(second, index ^ vdupq_n_u8(64))) |
        (vqtbl4q_s8(third, index ^ vdupq_n_u8(128)) | vqtbl4q_s8(fourth, index ^ vdupq_n_u8(192))));
  });
#else
  // Each half of a vector looks in 16 entries at a time, and gives 0 for an index with its top bit.
  const Tag<uint8_t> d;
  Vec<uint8_t> parts[8];
  for (int i = 0; i < 8; ++i) parts[i] = LoadBytes(d, table + i * kVectorBytes);
  MapBlocks(rows, [&](ByteBlock levels, ByteBlock) INLINE_LAMBDA {
    const hn::Full128<uint8_t> half;
    const auto low = hn::BitCast(half, levels);
    auto index = hn::Combine(d, low - hn::Set(half, 16), low);
    auto found = hn::Zero(d);
#pragma GCC unroll 8
    for (const auto& part : parts) {
      found |= hn::TableLookupBytesOr0(part, hn::SaturatedAdd(index, hn::Set(d, 128 - 16)));
      index -= hn::Set(d, 32);
    }
    return hn::BitCast(hn::Full128<int8_t>(), hn::LowerHalf(found) | hn::UpperHalf(half, found));
  });
#endif
}

template <bool kMultiplies, bool kBounded>
void Combine(const quantized::Binary& binary, const ByteRows& rows) {
  const Stepper steps_of_a(binary.is_signed[0] != 0, binary.zero_points[0]);
  const Stepper steps_of_b(binary.is_signed[1] != 0, binary.zero_points[1]);
  const Vec<float> first = SplatFloat(binary.factors[0]);
  const Vec<float> second = SplatFloat(binary.factors[1]);
  const Rounder rounder(binary.levels);
  MapBlocks(rows, [&](ByteBlock a, ByteBlock b) INLINE_LAMBDA {
    BlockOf<float> numbers = steps_of_a(a);
    const BlockOf<float> others = steps_of_b(b);
    for (int i = 0; i < kBlockParts; ++i) {
      numbers[i] = kMultiplies ? numbers[i] * others[i] * first
                               : hn::MulAdd(others[i], second, numbers[i] * first);
    }
    return rounder.Round<kBounded>(numbers);
  });
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::quantized {

void Quantize(const std::byte* from, int64_t count, float scale, const Levels& levels,
              std::byte* to) {
  simd::Quantize(from, count, scale, levels, to);
}

void Dequantize(const std::byte* from, int64_t count, float scale, const Levels& levels,
                std::byte* to) {
  simd::Dequantize(from, count, scale, levels, to);
}

void LookUp(const std::byte* table, const ByteRows& rows) { simd::LookUp(table, rows); }

void Combine(const Binary& binary, const ByteRows& rows) {
  const double first = std::abs(binary.factors[0]) * 255.0;
  if (binary.multiplies != 0) {
    return (first * 255 < kMostBounded ? simd::Combine<true, true>
                                       : simd::Combine<true, false>)(binary, rows);
  }
  const bool bounded = first + std::abs(binary.factors[1]) * 255.0 < kMostBounded;
  (bounded ? simd::Combine<false, true> : simd::Combine<false, false>)(binary, rows);
}

}  // namespace tensord::quantized
