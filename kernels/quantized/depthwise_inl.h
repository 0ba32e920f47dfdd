// The quantized depthwise kernel, as DepthwiseLine in micro.h describes it. depthwise_simd.cc and
// depthwise_dotprod.cc instantiate it with a class D for their multiply-add:
//
//   kRows, kValueSize          as in DepthwiseKernel
//   Interleave(rows, to)       stores a block of channels from each row of a group
//   MulAdd(x, weights, sums)   adds one tap; each of the first two is a group's vectors
#ifndef TENSORD_KERNELS_QUANTIZED_DEPTHWISE_INL_H_
#define TENSORD_KERNELS_QUANTIZED_DEPTHWISE_INL_H_

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "kernels/quantized/levels_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

template <class D>
class QuantizedDepthwise {
 public:
  static void Run(const quantized::DepthwiseLine& line) {
    const bool is_usual = line.are_taps_adjacent && std::ssize(line.taps) == kUsualTaps;
    (is_usual ? RunWith<kUsualTaps> : RunWith<0>)(line);
  }

 private:
  static constexpr int64_t kGroupBytes = kBlock * D::kRows * D::kValueSize;
  static constexpr int kUsualTaps = 3 * CeilDiv(3, D::kRows);  // Those of a 3 x 3 kernel.
  using Group = std::array<Vec<int8_t>, kGroupBytes / kVectorBytes>;
  using Line = quantized::DepthwiseLine;

  static HWY_INLINE Group LoadGroup(const std::byte* from) {
    Group group;
    for (size_t i = 0; i < group.size(); ++i)
      group[i] = LoadBytes(Tag<int8_t>(), from + i * kVectorBytes);
    return group;
  }

  template <bool kFlips>
  static HWY_INLINE void InterleaveColumns(const Line& line, int64_t channel,
                                           const std::byte* padding, std::byte* buffer) {
    for (int64_t group = 0; group < line.groups; ++group) {
      const std::byte* from[D::kRows];
      int64_t steps[D::kRows];
      for (int i = 0; i < D::kRows; ++i) {
        const std::byte* row = line.rows[group * D::kRows + i];
        from[i] = row != nullptr ? row + channel : padding;
        steps[i] = row != nullptr ? line.x_stride : 0;
      }
      std::byte* to = buffer + (line.begin * line.groups + group) * kGroupBytes;
      for (int64_t left = line.end - line.begin; left > 0;
           --left, to += line.groups * kGroupBytes) {
        std::array<ByteBlock, D::kRows> rows;
        for (int i = 0; i < D::kRows; ++i) {
          rows[i] = LoadByteBlock(from[i]);
          if (kFlips) rows[i] = hn::Xor(rows[i], SplatByte(-128));
          StepOn(from[i], steps[i]);
        }
        D::Interleave(rows, to);
      }
    }
  }

  // Calls store(sums, the pixel's place in y) for each pixel. If kTaps is not 0, so many taps are
  // adjacent, and their weights stay in registers.
  template <int kTaps, typename Store>
  static HWY_INLINE void SumPixels(const Line& line, int64_t channel, const std::byte* x,
                                   std::byte* y, Store store) {
    const std::byte* weights =
        line.weights + channel / kBlock * std::ssize(line.taps) * kGroupBytes;
    std::array<Group, kTaps> held;
    for (int tap = 0; tap < kTaps; ++tap) held[tap] = LoadGroup(weights + tap * kGroupBytes);
    const int32_t* bias = line.parameters.bias + channel;
    const int64_t step = line.step * line.groups * kGroupBytes;
    for (int64_t left = line.pixels; left > 0; --left, StepOn(x, step), StepOn(y, line.y.stride)) {
      BlockOf<int32_t> sums = LoadBlock<int32_t>(bias);
      if constexpr (kTaps > 0) {
#pragma GCC unroll 6
        for (int tap = 0; tap < kTaps; ++tap)
          D::MulAdd(LoadGroup(x + tap * kGroupBytes), held[tap], sums);
      } else {
        const std::byte* own = weights;
        for (const int32_t tap : line.taps) {
          D::MulAdd(LoadGroup(x + tap * kGroupBytes), LoadGroup(own), sums);
          own += kGroupBytes;
        }
      }
      store(sums, y);
    }
  }

  // The line is passed by value, so that the compiler knows that no store changes it.
  template <int kTaps>
  static void RunWith(const Line line) {
    alignas(64) std::byte buffer[Line::kBufferBytes];
    std::byte padding[kBlock];
    StoreBytes(SplatByte(line.zero_point), padding);
    std::array<ByteBlock, D::kRows> zeros;
    for (ByteBlock& row : zeros) row = SplatByte(line.zero_point - (line.is_signed ? 0 : 128));
    for (int64_t i = 0; i < line.begin * line.groups; ++i)
      D::Interleave(zeros, buffer + i * kGroupBytes);
    for (int64_t i = line.end * line.groups; i < line.columns * line.groups; ++i)
      D::Interleave(zeros, buffer + i * kGroupBytes);

    const Rounder rounder(line.levels);
    for (int64_t channel = 0; channel < line.channels; channel += kBlock) {
      if (line.is_signed) {
        InterleaveColumns<false>(line, channel, padding, buffer);
      } else {
        InterleaveColumns<true>(line, channel, padding, buffer);
      }
      const int64_t count = std::min(line.channels - channel, kBlock);
      if (count < kBlock || !quantized::IsByte(line.dtype)) {
        FinishAnyBlock(line, channel, count, buffer);
        continue;
      }
      WithRequantizer(line.parameters.From(channel), rounder, [&](auto level_of) INLINE_LAMBDA {
        SumPixels<kTaps>(line, channel, buffer, line.y.start + channel,
                         [&](const BlockOf<int32_t>& sums, std::byte* y)
                             INLINE_LAMBDA { StoreBytes(level_of(sums), y); });
      });
    }
  }

  // For a block that is not whole, or a result that is not of bytes.
  static HWY_NOINLINE void FinishAnyBlock(Line line, int64_t channel, int64_t count,
                                          const std::byte* x) {
    constexpr int64_t kPitch = kBlock * sizeof(int32_t);
    // A pixel has at least a column of its own in the buffer.
    alignas(64) std::byte memory[Line::kBufferBytes / kGroupBytes * kPitch];
    const gemm::RowsOf<std::byte> y = line.y.From(0, channel * SizeOf(line.dtype));
    line.y.stride = kPitch;
    SumPixels<0>(line, channel, x, memory,
                 [](const BlockOf<int32_t>& sums, std::byte* to) INLINE_LAMBDA {
                   for (int i = 0; i < kBlockParts; ++i) StoreBytes(sums[i], to + i * kVectorBytes);
                 });
    quantized::Finish({{memory, kPitch}, line.pixels, count}, line.parameters.From(channel),
                      line.dtype, line.levels, y);
  }
};

template <class D>
constexpr quantized::DepthwiseKernel DepthwiseKernelOf(Isa needs) {
  return {needs, D::kRows, D::kValueSize, QuantizedDepthwise<D>::Run};
}

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_QUANTIZED_DEPTHWISE_INL_H_
