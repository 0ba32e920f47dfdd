// The kernels of micro.h that go before and after a quantized GEMM.
#include "core/element.h"
#include "kernels/quantized/levels_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using quantized::Channels;
using quantized::Sums;

constexpr int64_t kSumSize = sizeof(int32_t);

void SubtractZeros(const Sums sums, const int32_t* zeros, gemm::Rows totals) {
  const Tag<int32_t> d;
  for (int64_t row = 0; row < sums.rows; ++row) {
    const auto total = hn::Set(d, LoadElement<int32_t>(totals.From(row).start));
    for (int64_t column = 0; column < sums.columns; column += kLanes<int32_t>) {
      std::byte* at = sums.values.start + row * sums.values.stride + column * kSumSize;
      StoreBytes(LoadBytes(d, at) - total * hn::LoadU(d, zeros + column), at);
    }
  }
}

void StoreLevels(const Sums sums, const Channels& channels, const quantized::Levels& levels,
                 const gemm::RowsOf<std::byte> y) {
  const Rounder rounder(levels);
  const int64_t pitch = sums.values.stride;
  for (int64_t column = 0; column < sums.columns; column += kBlock) {
    WithRequantizer(channels.From(column), rounder, [&](auto level_of) INLINE_LAMBDA {
      const std::byte* from = sums.values.start + column * kSumSize;
      std::byte* to = y.start + column;
      const int64_t count = sums.columns - column;
      int64_t left = sums.rows;
      // Two at once, for cores that run in order.
      for (; count >= kBlock && left >= 2; left -= 2) {
        const BlockOf<int32_t> first = LoadBlock<int32_t>(from);
        StepOn(from, pitch);
        const BlockOf<int32_t> second = LoadBlock<int32_t>(from);
        StepOn(from, pitch);
        const ByteBlock both[] = {level_of(first), level_of(second)};
        for (const ByteBlock bytes : both) StoreBytes(bytes, to), StepOn(to, y.stride);
      }
      for (; left > 0; --left, StepOn(from, pitch), StepOn(to, y.stride)) {
        const ByteBlock bytes = level_of(LoadBlock<int32_t>(from));
        count >= kBlock ? StoreBytes(bytes, to) : StoreFew(bytes, count, to);
      }
    });
  }
}

// Leaves the numbers in the place of the sums.
void MakeNumbers(const Sums sums, const Channels& channels) {
  for (int64_t column = 0; column < sums.columns; column += kBlock) {
    const Scaler<false> scaler(channels.From(column));
    for (int64_t row = 0; row < sums.rows; ++row) {
      std::byte* at = sums.values.start + row * sums.values.stride + column * kSumSize;
      const BlockOf<float> numbers = scaler(LoadBlock<int32_t>(at));
      for (int i = 0; i < kBlockParts; ++i) StoreBytes(numbers[i], at + i * kVectorBytes);
    }
  }
}

template <typename From>
void Widen(const std::byte* from, int64_t count, std::byte* to) {
  int64_t i = 0;
  for (; i + kLanes<int16_t> <= count; i += kLanes<int16_t>)
    StoreBytes(LoadAs<From>(Tag<int16_t>(), from + i), to + 2 * i);
  for (; i < count; ++i)
    StoreElement(ConvertElement<int16_t>(LoadElement<From>(from + i)), to + 2 * i);
}

void Flip(const std::byte* from, int64_t count, std::byte* to) {
  const Tag<uint8_t> d;
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kVectorBytes <= count; i += kVectorBytes)
    StoreBytes(hn::Xor(LoadBytes(d, from + i), hn::Set(d, 128)), to + i);
  for (; i < count; ++i) to[i] = from[i] ^ std::byte{128};
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::quantized {

void SubtractZeros(const Sums& sums, const int32_t* zeros, Rows totals) {
  simd::SubtractZeros(sums, zeros, totals);
}

void Finish(const Sums& sums, const Channels& channels, DType dtype, const Levels& levels,
            RowsOf<std::byte> y) {
  if (IsByte(dtype)) return simd::StoreLevels(sums, channels, levels, y);
  if (dtype == DType::kF32) simd::MakeNumbers(sums, channels);
  for (int64_t row = 0; row < sums.rows; ++row)
    std::memcpy(y.From(row).start, sums.values.From(row).start, sums.columns * simd::kSumSize);
}

void Recode(DType from_type, const std::byte* from, int64_t count, DType to_type, std::byte* to) {
  if (to_type == DType::kI16)
    return (from_type == DType::kI8 ? simd::Widen<int8_t> : simd::Widen<uint8_t>)(from, count, to);
  if (from_type != to_type) return simd::Flip(from, count, to);
  if (from != to) std::memcpy(to, from, count);
}

}  // namespace tensord::quantized
