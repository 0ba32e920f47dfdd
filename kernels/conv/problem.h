// ConvProblem and MatMulProblem describe a convolution or a matmul as plain sizes and strides. The
// CPU and OpenCL planners both start from them, on the thread that plans the program, and CPU plans
// keep copies for the workers to read. The operators' shape rules are declared here too.
//
// The inputs of all three operators are: 0 the data, 1 the weights, then optionally 2 the bias and
// 3 the residual. All have one type, except in the matmuls of wide.h. Offsets and strides are in
// bytes, and an axis of extent 1 has stride 0.
#ifndef TENSORD_KERNELS_CONV_PROBLEM_H_
#define TENSORD_KERNELS_CONV_PROBLEM_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/base/operator.h"

namespace tensord::gemm {

// The most products that one output may sum.
inline constexpr int64_t kMaxTerms = int64_t{1} << 22;

// All of them propagate NaN. kGelu is the exact one, by erf.
enum class Activation : uint8_t { kNone, kClamp, kLeakyRelu, kSilu, kHardSwish, kSigmoid, kGelu };

// y = activation(sum + bias + residual).
struct Epilogue {
  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::kNone;
  float min = -std::numeric_limits<float>::infinity();  // For kClamp; min <= max.
  float max = std::numeric_limits<float>::infinity();
  float alpha = 0;  // For kLeakyRelu.
};

// One spatial axis of a convolution. With tap t:
//   conv            output o reads input  o * stride + t * dilation - pad
//   conv_transpose  input i adds to output i * stride + t * dilation - pad
// Every such position, and each member, is under 2^30 in magnitude.
struct ConvAxis {
  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel = 1;  // At least 1.
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // At the beginning; not negative. `out` implies that at the end.
};

// Where element [n, c, h, w] lies.
struct ImageStrides {
  int64_t offset = 0;
  int64_t n = 0;
  int64_t c = 0;
  int64_t h = 0;
  int64_t w = 0;
};

// Where the weight lies that joins a group's input channel `in` to its output channel `out`, at a
// tap. This hides the different orders of conv's and conv_transpose's weights.
struct FilterStrides {
  int64_t offset = 0;
  int64_t group = 0;
  int64_t out = 0;
  int64_t in = 0;
  int64_t h = 0;
  int64_t w = 0;
};

// A convolution over one axis has height 1.
struct ConvProblem {
  int64_t in_channels() const { return groups * group_in; }
  int64_t out_channels() const { return groups * group_out; }
  int64_t taps() const { return height.kernel * width.kernel; }
  int64_t num_outputs() const { return batch * out_channels() * height.out * width.out; }

  DType dtype = DType::kF32;
  bool transposed = false;
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t group_in = 0;  // Channels in each group.
  int64_t group_out = 0;
  ConvAxis height;
  ConvAxis width;
  ImageStrides x;
  FilterStrides weights;
  ImageStrides bias;  // Only the stride `c` can be nonzero.
  ImageStrides residual;
  ImageStrides y;
  Epilogue epilogue;
  int64_t winograd_tile = 0;  // The most outputs that one may have.
};

// Where element [batch..., row, column] lies.
struct MatrixStrides {
  int64_t offset = 0;
  std::vector<int64_t> batch = {};  // One for each of MatMulProblem::batch.
  int64_t row = 0;
  int64_t column = 0;
};

// y[batch..., m, n] = a[batch..., m, k] b[batch..., k, n]. Broadcasting shows as zero strides.
struct MatMulProblem {
  int64_t num_matrices() const;
  int64_t num_outputs() const { return num_matrices() * m * n; }
  // The offset of matrix `index`, counted in row-major order over `batch`.
  int64_t OffsetOf(const MatrixStrides& operand, int64_t index) const;

  DType dtype = DType::kF32;
  // As few axes as the strides allow; where they allow it, batch axes that share b are part of m.
  std::vector<int64_t> batch;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 0;
  MatrixStrides a;
  MatrixStrides b;
  MatrixStrides bias;
  MatrixStrides residual;
  MatrixStrides y;
  Epilogue epilogue;
};

// The attributes that give the strides, dilations, padding and groups of a convolution.
std::vector<AttributeDescription> GeometryAttributes();

// The shape rules.
StatusOr<std::vector<TensorInfo>> InferConv(const OpContext& context, bool transposed);
StatusOr<std::vector<TensorInfo>> InferMatMul(const OpContext& context);

// For the planners: the shape rule must have accepted `context`, which must have its outputs.
ConvProblem ConvOf(const OpContext& context, bool transposed);
MatMulProblem MatMulOf(const OpContext& context);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_PROBLEM_H_
