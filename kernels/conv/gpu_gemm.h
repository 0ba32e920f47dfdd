// Gemm, the one form in which the OpenCL kernels see conv, conv_transpose and matmul: a batch of
// implicit GEMMs, given by sizes and strides. gpu_plan.cc builds one, on the thread that plans the
// program, and passes it to gpu_pack.h and gpu_launch.h.
#ifndef TENSORD_KERNELS_CONV_GPU_GEMM_H_
#define TENSORD_KERNELS_CONV_GPU_GEMM_H_

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

inline constexpr int kMaxMatrixAxes = kMaxRank - 2;

// Where an operand's elements lie, in bytes. Must match Place in gemm.cl.
struct GpuPlace {
  int64_t offset = 0;
  std::array<int64_t, kMaxMatrixAxes> matrix = {};
  int64_t n = 0;  // From image to image; in b, from column to column.
  int64_t h = 0;  // From pixel to pixel; in b, from tap to tap.
  int64_t w = 0;
  int64_t c = 0;  // Along the depth in x and b; from column to column in the others.
};

// A batch of GEMMs: a convolution's groups, or a matmul's batch. x is the data and b the weights. A
// row is an output pixel, which sums `depth` channels at each tap of the filter. A matmul is an
// image of height 1, with a pixel for each row.
struct Gemm {
  int64_t num_matrices() const;
  int64_t rows() const { return images * height.out * width.out; }
  int64_t taps() const { return height.kernel * width.kernel; }

  DType dtype = DType::kF32;
  bool transposed = false;
  // Each column has a channel of x to itself, and the depth is 1.
  bool depthwise = false;
  // Its products, and sums of up to 128 of them, are made in f16.
  bool in_half = false;
  std::vector<int64_t> matrices;  // Innermost first.
  int64_t images = 1;
  int64_t depth = 0;
  int64_t columns = 0;
  ConvAxis height;
  ConvAxis width;
  GpuPlace x;
  GpuPlace b;
  GpuPlace bias;
  GpuPlace residual;
  GpuPlace y;
  Epilogue epilogue;
};

Gemm GemmOf(const ConvProblem& problem);
Gemm GemmOf(const MatMulProblem& problem);

// Rewrites a batch of GEMMs as one depthwise Gemm, with a column for each matrix. The batch must
// have one axis, and its depth and columns must be 1.
Gemm AsDepthwise(Gemm gemm);

// The same Gemm, with its pixels in fewer and longer lines where its shape and strides allow that.
// The order of its rows and of its taps stays. It must not be transposed.
Gemm InLongLines(Gemm gemm);

// Splits a transposed convolution into plain ones, its phases. Each makes the outputs that have the
// same remainders by the strides, and so use the same taps. Their dilations and pads may be
// negative, and their kernels empty. Returns none if there would be more than `most`.
std::vector<Gemm> Phases(const Gemm& gemm, int64_t most);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_GPU_GEMM_H_
