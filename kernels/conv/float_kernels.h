// The vector kernels of conv, conv_transpose and matmul besides the GEMM: depthwise sums,
// activations and Winograd's transforms. They are written once, in the *_inl.h files, and built for
// f32 and for Arm's f16. The strategies call them on the CPU workers, and call Convert while
// planning too, to pack weights. Channels or columns are adjacent, and strides are in bytes.
#ifndef TENSORD_KERNELS_CONV_FLOAT_KERNELS_H_
#define TENSORD_KERNELS_CONV_FLOAT_KERNELS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/window.h"
#include "kernels/conv/multiply.h"

namespace tensord::gemm {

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

// Winograd's algorithm for three taps along one axis. A tile reads `points` inputs, which become as
// many points. Each is multiplied by a weight, and the products become `outputs` outputs.
struct WinogradAxis {
  bool operator==(const WinogradAxis&) const = default;
  constexpr int taps() const { return points - (outputs - 1) * stride; }

  int outputs;
  int stride;
  int points;
  int last_points;  // So many, at the end, serve only the last output.
};
inline constexpr WinogradAxis kTwoOutputs = {2, 1, 4, 1};
inline constexpr WinogradAxis kFourOutputs = {4, 1, 6, 1};
inline constexpr WinogradAxis kTwoStrided = {2, 2, 5, 2};
inline constexpr WinogradAxis kOneTap = {1, 1, 1,
                                         0};  // No transform, for a filter of 1 x 3 or 3 x 1.

// The part of a tile that lies within the output, and where its first pixel is in the output and in
// the residual.
struct WinogradTile {
  int64_t height;
  int64_t width;
  int64_t y;
  int64_t residual;
};

// The transforms of a tile. There must be at least 8 channels.
struct WinogradKernels {
  struct Magnitudes {
    float greatest;  // Of points that between them hold every input; NaN if one is.
    float middle;    // Every output sees an input that is at least this large.
  };
  // From one line of pixels to the next. A Target's rows are the pixels of a line.
  struct Lines {
    int64_t y;
    int64_t residual;
  };

  WinogradAxis down;
  WinogradAxis across;
  // `pixels` has the tile's inputs, row by row. Point i goes to row i of `points`.
  Magnitudes (*to_points)(const std::byte* const* pixels, int64_t channels,
                          RowsOf<std::byte> points);
  // Makes the outputs from the products, with the addends and the clamp. `channels` must be a
  // multiple of 8.
  void (*from_points)(Rows products, int64_t channels, const WinogradTile& tile, const Lines& lines,
                      const Target& target);
};

// Of the activations, it applies only a clamp.
using DepthwiseFunction = void (*)(const DepthwiseRun& run, const Target& target);

struct FloatKernels {
  DepthwiseFunction depthwise;
  // Applies any other activation to y, in place.
  void (*activate)(const Target& target, int64_t rows, int64_t columns);
  // The greatest magnitude of at least 8 adjacent values, or NaN if one is.
  float (*magnitude)(const std::byte* values, int64_t count);
  std::array<WinogradKernels, 6> winograd;
};

extern const FloatKernels kF32Kernels;            // They need kSimdIsa.
extern const FloatKernels kF16Kernels;            // Only on Arm, and they need Isa::kNeonFp16.
extern const DepthwiseFunction kDepthwiseAvx512;  // For f32. It is slow with under 16 channels.

// All the kernels for the type in which a layer is computed.
struct Arithmetic {
  DType dtype() const { return gemm->a; }
  int64_t size() const { return gemm->a_size(); }
  void Activate(const Target& target, int64_t rows, int64_t columns) const {
    if (target.epilogue.activation > Activation::kClamp) floats->activate(target, rows, columns);
  }

  const GemmKernel* gemm;
  const FloatKernels* floats;
};

// Applies the epilogue to sums that have no terms.
inline void FinishEmptySums(const Arithmetic& arithmetic, const Target& target, int64_t rows,
                            int64_t columns) {
  arithmetic.floats->depthwise(
      {.pixels = rows, .channels = columns, .x = {Zeros()}, .weights = Zeros()}, target);
  arithmetic.Activate(target, rows, columns);
}

// Copies operand 0 of `window` to operand 1. The types are equal, or one is f32 and the other f16
// or bf16. Needs kSimdIsa.
void Convert(const Window& window, DType from_type, const std::byte* from, DType to_type,
             std::byte* to);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_FLOAT_KERNELS_H_
