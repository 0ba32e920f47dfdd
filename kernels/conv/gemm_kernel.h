// The GEMM micro-kernels, for each type and instruction set. A kernel keeps a tile of sums in
// registers while a panel of packed weights streams by. Each row of the table gives the tile, the
// packing and the code together. Planners select a row; multiply.h calls it on the CPU workers.
#ifndef TENSORD_KERNELS_CONV_GEMM_KERNEL_H_
#define TENSORD_KERNELS_CONV_GEMM_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "kernels/base/isa.h"

namespace tensord::gemm {

inline constexpr int kMaxTileRows = 6;
inline constexpr int kMaxTileVectors = 4;
inline constexpr int64_t kMaxPanelBytes = 256;  // Of the sums in one row of a tile.

// Tiles of equal size, one below the other, that share a panel: y = clamp(bias + a b + residual).
// A kernel leaves the pointers, but for `b`, at the tile that would come next. Strides are in
// bytes, and nothing need be aligned. gemm_neon.S knows the order of the members.
struct Strip {
  static constexpr int64_t kRaise = 1;
  static constexpr int64_t kLower = 2;
  static constexpr int64_t kBiasLast = 4;  // For f16 alone: the sums start from zero.

  int64_t tiles;  // At least 1.
  // With no taps, the first row of a matrix. Otherwise an indirection buffer, in which each tap has
  // a pointer for each row, and `a_stride` leads to the next tap's.
  const void* a;
  int64_t a_stride;
  int64_t depth_bytes;  // Of a row, or of each of its taps: whole groups, and at least one.
  int64_t taps;
  const std::byte* b;
  const std::byte* bias;
  int64_t bias_stride;
  std::byte* y;
  int64_t y_stride;
  // The address to prefetch, and how far it moves on for each 16 bytes of depth.
  uintptr_t ahead;
  int64_t ahead_step;
  // Integer kernels ignore the rest.
  const std::byte* residual;  // May be null.
  int64_t residual_stride;
  int64_t flags;  // kRaise clamps to min, and kLower to max. A NaN stays.
  float min;
  float max;
  int64_t panel_stride;  // For a tile that is wider than a panel.
  int64_t spare_lanes;   // If the kernel masks: so many of a row's last sums are left out.
};

// Indexed by the tile's rows, and then by the vectors in a row, each less one. If a panel has fewer
// than kMaxTileVectors, there may be wider tiles of fewer rows, which reach into the next panel.
using StripFunctions = std::array<std::array<void (*)(Strip&), kMaxTileVectors>, kMaxTileRows>;

// Weights are packed in panels of panel() columns, each laid out as [term / group][column][term %
// group]. They have the type of `a` if that is a float. Otherwise they are i8, and sums are i32.
struct GemmKernel {
  constexpr int64_t panel() const { return lanes * vectors; }
  constexpr int64_t a_size() const { return SizeOf(a); }
  constexpr int64_t sum_size() const { return a == DType::kF16 ? 2 : 4; }
  // What one term adds to a panel.
  constexpr int64_t term_bytes() const { return panel() * (IsFloat(a) ? SizeOf(a) : 1); }

  Isa needs;
  DType a;
  const StripFunctions* functions;
  int64_t rows;  // Of the largest tile.
  int64_t vectors;
  int64_t lanes;  // Sums in a vector.
  int64_t group = 1;
  // Longer sums are made in parts, so that a panel's part stays in the first-level cache, or so
  // that a sum in f16 does not drift.
  int64_t most_terms = 256;
  int64_t speed = 1;      // Multiply-adds in a given time, over those of NEON or AVX2 in f32.
  int most_weight = 128;  // The greatest magnitude that a weight of i8 may have.
  bool masks = false;     // Whether a row may end within a vector.
};

// The best kernel for weights of f32, f16 or i8, or null. No weight of i8 has a magnitude over
// `greatest`.
const GemmKernel* SelectGemm(DType weights, IsaSet isa, int greatest = 128);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_GEMM_KERNEL_H_
