// The one form in which OpenCL kernels see convolutions and matrix products.
#ifndef TENSORD_KERNELS_CONV_GPU_GEMM_H_
#define TENSORD_KERNELS_CONV_GPU_GEMM_H_

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

inline constexpr int kMaxMatrixAxes = kMaxRank - 2;

// Where an operand's elements lie, in bytes. As Place in product.cl.
struct Place {
  int64_t offset = 0;
  std::array<int64_t, kMaxMatrixAxes> matrix = {};
  int64_t n = 0;  // From image to image; in b, from column to column.
  int64_t h = 0;  // From pixel to pixel; in b, from tap to tap.
  int64_t w = 0;
  int64_t c = 0;  // Along the depth in x and b; from column to column in the others.
};

// Several matrix products: a convolution's groups, or a matmul's batch. A row is a pixel of an
// image, and its terms are `depth` channels at each tap. A matmul's rows are one line of pixels.
struct Gemm {
  int64_t num_matrices() const;
  int64_t rows() const { return images * height.out * width.out; }
  int64_t taps() const { return height.kernel * width.kernel; }

  DType dtype = DType::kF32;
  bool transposed = false;
  // Each column has a channel of x to itself, and the depth is 1.
  bool depthwise = false;
  std::vector<int64_t> matrices;  // Innermost first.
  int64_t images = 1;
  int64_t depth = 0;
  int64_t columns = 0;
  ConvAxis height;
  ConvAxis width;
  Place x;
  Place b;
  Place bias;
  Place residual;
  Place y;
  Epilogue epilogue;
};

Gemm GemmOf(const ConvProblem& problem);
Gemm GemmOf(const MatMulProblem& problem);

// For a product of one matrix axis, whose depth and columns are 1.
Gemm AsDepthwise(Gemm product);

// A transposed product as plain ones, each for the outputs that have the same remainders by the
// strides, and so the same taps. Their dilations and pads may be negative, and their kernels empty.
// Nothing, if there would be more than `most`.
std::vector<Gemm> Phases(const Gemm& product, int64_t most);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_GPU_GEMM_H_
