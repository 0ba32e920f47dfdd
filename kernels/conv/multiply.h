// Multiplies one block of a GEMM, by cutting it into the tiles that a micro-kernel takes. The float
// and the quantized strategies call it on the CPU workers. Strides are in bytes, and nothing need
// be aligned.
#ifndef TENSORD_KERNELS_CONV_MULTIPLY_H_
#define TENSORD_KERNELS_CONV_MULTIPLY_H_

#include <cstddef>
#include <cstdint>
#include <limits>

#include "kernels/conv/gemm_kernel.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

// Zeros() points to kMaxDepth float zeros, which stand for padding or an absent bias.
inline constexpr int64_t kMaxDepth = 16384;
const std::byte* Zeros();

// The greatest finite value of f32 or f16.
constexpr float HighestFloat(DType dtype) {
  return dtype == DType::kF16 ? 65504 : std::numeric_limits<float>::max();
}

template <typename Byte>
struct RowsOf {
  // The part from a row, and a byte of it, on. Absent rows stay absent.
  RowsOf From(int64_t row, int64_t byte = 0) const {
    return {start == nullptr ? nullptr : start + row * stride + byte, stride};
  }

  Byte* start = nullptr;
  int64_t stride = 0;
};
using Rows = RowsOf<const std::byte>;

// Where sums go: y = activation(sum + bias + residual). Either addend may be absent, or be y.
struct Target {
  Target From(int64_t row, int64_t byte = 0) const {
    return {y.From(row, byte), bias.From(row, byte), residual.From(row, byte), epilogue};
  }

  RowsOf<std::byte> y;
  Rows bias = {};
  Rows residual = {};
  Epilogue epilogue = {};  // Only its activation counts.
};

// The most rows of a block that has an indirection buffer.
inline constexpr int64_t kMaxListedRows = 1024;

// Each sum runs over `taps` runs of `depth` adjacent values. The left operand is either a plain
// matrix, `a`, or an indirection buffer, `runs`.
struct Block {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;  // Whole groups of the kernel's.
  int64_t taps = 1;
  Rows a = {};                             // For one tap; or else
  const std::byte* const* runs = nullptr;  // where each run starts, as [tap][row].
  int64_t runs_per_tap = 0;
  const std::byte* b = nullptr;  // The first panel.
  int64_t panel_stride = 0;
  // Where each tap's terms start in a panel. Null if they follow each other.
  const int64_t* tap_offsets = nullptr;
};

// Of the activations, this applies only a clamp. The block must not be empty.
void Multiply(const GemmKernel& kernel, const Block& block, const Target& target);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_MULTIPLY_H_
