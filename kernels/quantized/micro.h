// The vector kernels of the quantized operators, besides the GEMM that kernels/conv has. The
// *_simd.cc files define them, and all need kSimdIsa. The CPU plans call them on the CPU workers.
// Values in a row are adjacent, and strides are in bytes.
#ifndef TENSORD_KERNELS_QUANTIZED_MICRO_H_
#define TENSORD_KERNELS_QUANTIZED_MICRO_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/conv/multiply.h"
#include "kernels/quantized/levels.h"

namespace tensord::quantized {

using gemm::Rows;
using gemm::RowsOf;

// The kernels take channels in blocks of this many.
inline constexpr int64_t kBlock = 16;

// The float with the bits kMagicBits + n is kMagic + n, if the magnitude of n is under kMostSmall.
inline constexpr float kMagic = 0x1.8p23F;
inline constexpr int32_t kMagicBits = std::bit_cast<int32_t>(kMagic);
inline constexpr double kMostSmall = 0x1p22;
// A number under this, with a zero point added, fits in 16 bits.
inline constexpr double kMostBounded = 32000;

// For each output channel, in whole blocks: number = (bias + products - zero * the sum of the
// inputs) * scale + rest.
struct Channels {
  Channels From(int64_t channel) const {
    return {bias + channel, zero + channel, scale + channel, rest + channel,
            is_small + channel / kBlock};
  }

  const int32_t* bias;
  const int32_t* zero;
  const float* scale;
  const float* rest;
  // For each block, whether its biases include kMagicBits. Then its rests are 0, its sums are under
  // kMostSmall and its numbers under kMostBounded, whatever the input.
  const int32_t* is_small;
};

// Rows of i32, each with room for whole blocks.
struct Sums {
  RowsOf<std::byte> values;
  int64_t rows;
  int64_t columns;
};

// Takes from each sum its channel's zero, times the first i32 in its row of `totals`.
void SubtractZeros(const Sums& sums, const int32_t* zeros, Rows totals);
// Stores the sums as they are for i32, as numbers for f32, and otherwise as levels.
void Finish(const Sums& sums, const Channels& channels, DType dtype, const Levels& levels,
            RowsOf<std::byte> y);

// Converts levels to the type that a GEMM kernel reads: to i16 with the same values, or between i8
// and u8 with an offset of 128. `from` may be where the last `count` bytes will go.
void Recode(DType from_type, const std::byte* from, int64_t count, DType to_type, std::byte* to);

// As the operators of these names, for `count` values of f32. A NaN gives 0.
void Quantize(const std::byte* from, int64_t count, float scale, const Levels& levels,
              std::byte* to);
void Dequantize(const std::byte* from, int64_t count, float scale, const Levels& levels,
                std::byte* to);

// y = f(a, b), for rows of bytes. y may be a or b.
struct ByteRows {
  int64_t rows;
  int64_t count;
  RowsOf<std::byte> y;
  Rows a;
  Rows b = {};
};

// The table has kTableSize entries. b is not used.
void LookUp(const std::byte* table, const ByteRows& rows);

// With steps being levels less their zero point, a result is the level of factors[0] * a's steps +
// factors[1] * b's steps, or of factors[0] times their product. As Binary in elementwise.cl.
struct Binary {
  int64_t multiplies;
  int64_t is_signed[2];
  int64_t zero_points[2];
  float factors[2];
  Levels levels;
};

void Combine(const Binary& binary, const ByteRows& rows);

// Some pixels of one line of a depthwise convolution's output.
//
// The kernel first interleaves the rows of the input, in groups, for a block of channels and every
// column that the pixels read. One multiply-add of vectors then takes a tap from each row of a
// group. The weights are packed to match, as [block][tap][channel][row of the group].
struct DepthwiseLine {
  static constexpr int64_t kBufferBytes = 16384;  // For the interleaved columns.

  // For each row of each group, its first column within the image, or null for padding.
  const std::byte* const* rows;
  int64_t groups;
  int64_t x_stride;
  int64_t columns;  // All that the pixels read. Those from `begin` to `end` are within the image.
  int64_t begin;
  int64_t end;
  bool is_signed;
  int64_t zero_point;

  int64_t pixels;
  int64_t step;  // In columns.
  int64_t channels;
  // For each tap, how many groups after a pixel's first it lies.
  std::span<const int32_t> taps;
  bool are_taps_adjacent;
  const std::byte* weights;
  Channels parameters;  // They take the input as i8.
  DType dtype;
  Levels levels;
  RowsOf<std::byte> y;
};

// It reads whole blocks of the input's channels.
struct DepthwiseKernel {
  int64_t group_bytes() const { return kBlock * rows * value_size; }

  Isa needs;
  int64_t rows;        // In a group.
  int64_t value_size;  // Of an interleaved input, and of a weight.
  void (*run)(const DepthwiseLine& line);
};

std::span<const DepthwiseKernel> DotProdDepthwiseKernels();
std::span<const DepthwiseKernel> SimdDepthwiseKernels();

}  // namespace tensord::quantized

#endif  // TENSORD_KERNELS_QUANTIZED_MICRO_H_
