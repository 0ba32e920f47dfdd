// The vector micro-kernels of conv, conv_transpose and matmul: GEMM, depthwise, activations, type
// conversion and Winograd's transforms. The *_simd.cc files define them, and all need kSimdIsa. The
// strategies call them on the CPU workers, and call Convert while planning too, to pack weights.
//
// They work on f32 at any alignment, with channels or columns adjacent. Strides are in bytes.
#ifndef TENSORD_KERNELS_CONV_MICRO_H_
#define TENSORD_KERNELS_CONV_MICRO_H_

#include <cstddef>
#include <cstdint>

#include "core/window.h"
#include "kernels/base/isa.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

inline constexpr int64_t kFloat = sizeof(float);

// Packed weights are a series of panels. A panel has this many columns (XNNPACK's NR), stored row
// after row. The last panel is as wide as the others, and its spare columns may hold anything.
inline constexpr int64_t kPanel = 16;
inline constexpr int64_t kPanelRowBytes = kPanel * kFloat;
// The rows of a tile of sums, one panel wide, that fit in the registers (XNNPACK's MR).
inline constexpr int kTileRows = kSimdIsa == Isa::kNeon ? 5 : 6;

// Zeros() points to kMaxDepth float zeros, which stand for padding.
inline constexpr int64_t kMaxDepth = 16384;
const std::byte* Zeros();

template <typename Byte>
struct RowsOf {
  // The part from a row and a column on. Absent rows stay absent.
  RowsOf From(int64_t row, int64_t column) const {
    return {start == nullptr ? nullptr : start + row * stride + column * kFloat, stride};
  }

  Byte* start = nullptr;
  int64_t stride = 0;
};
using Rows = RowsOf<const std::byte>;

// Where sums go: y = activation(sum + bias + residual). Either addend may be absent, or be y.
struct Target {
  Target From(int64_t row, int64_t column) const {
    return {y.From(row, column), bias.From(row, column), residual.From(row, column), epilogue};
  }

  RowsOf<std::byte> y;
  Rows bias = {};
  Rows residual = {};
  Epilogue epilogue = {};  // Only its activation counts.
};

// A block of a GEMM. Each sum runs over `taps` runs of `depth` adjacent values. The left operand is
// either a plain matrix, `a`, or an indirection buffer, `runs`.
struct Block {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t taps = 1;
  Rows a = {};                             // For one tap; or else
  const std::byte* const* runs = nullptr;  // where each run starts, as [tap][row].
  const std::byte* b = nullptr;            // The first panel.
  int64_t panel_stride = 0;
  const int64_t* tap_offsets = nullptr;  // With `runs`: where each tap's rows start in a panel.
};

void Multiply(const Block& block, const Target& target);

// A run of pixels of a depthwise convolution, which all use the same taps.
struct DepthwiseRun {
  struct Taps {
    int64_t count = 0;
    int64_t x_stride = 0;
    int64_t weight_stride = 0;
  };

  int64_t pixels = 0;
  int64_t channels = 0;                // At most kMaxDepth.
  Rows x;                              // Each pixel's first tap.
  const std::byte* weights = nullptr;  // Those of the first tap.
  Taps down;
  Taps across;
};

void Depthwise(const DepthwiseRun& run, const Target& target);

// Applies the activation to y in place. It does nothing for a clamp, which the kernels apply in
// their registers.
void ActivateRows(const Target& target, int64_t rows, int64_t columns);
// Adds the residual to y in place, and applies the activation if it is a clamp.
void AddResidualRows(const Target& target, int64_t rows, int64_t columns);

// Copies operand 0 of `window` to operand 1. One type is f32, and the other f32, f16 or bf16.
void Convert(const Window& window, DType from_type, const std::byte* from, DType to_type,
             std::byte* to);

// Winograd's F(side x side, 3 x 3), for a side of 2 or 4. A transformed tile has (side + 2)^2
// points. There must be at least 8 channels.
//
// `pixels` has the tile's inputs, row by row; point i is written at points + i * stride.
void WinogradInput(int side, const std::byte* const* pixels, int64_t channels,
                   RowsOf<std::byte> points);

// The greatest magnitude in `count` runs of `channels` values each, or NaN if one of them is.
// `channels` must be at least 8.
float GreatestMagnitude(const std::byte* const* runs, int64_t count, int64_t channels);

// The part of a tile that lies within the output. The Target that goes with it describes the tile's
// top line of pixels, with a row for each pixel.
struct WinogradTile {
  int64_t height = 0;
  int64_t width = 0;
  int64_t y_line = 0;  // From one row of pixels to the next.
  int64_t residual_line = 0;
};
// Transforms a tile's points back to output pixels, and applies the epilogue. `channels` must be a
// multiple of 8.
void WinogradOutput(int side, Rows points, int64_t channels, const WinogradTile& tile,
                    const Target& target);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_MICRO_H_
