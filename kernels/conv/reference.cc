#include "kernels/conv/reference.h"

#include <algorithm>

#include "core/element.h"
#include "kernels/conv/epilogue.h"

namespace tensord::gemm {
namespace {

constexpr int64_t kTermsPerWindow = 1 << 15;

// Calls compute(operands, index) for each of `count` outputs of `terms` products.
template <typename Compute>
CpuPlan ForEachOutput(const char* kernel, int64_t count, int64_t terms, Compute compute) {
  const Window outputs = Window::Counting(count);
  const auto run = [compute](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) { compute(operands, at[0]); });
  };
  return {.kernel = kernel,
          .loops = {{outputs, std::max<int64_t>(kTermsPerWindow / (terms + 16), 1), run}}};
}

// `offset_of` gives the output's offset in the bias, the residual or y.
template <typename Problem, typename OffsetOf>
void Finish(const Problem& p, const CpuOperands& operands, double sum, OffsetOf offset_of) {
  if (p.epilogue.has_bias)
    sum += LoadAs<double>(p.dtype, operands.inputs[kBiasInput] + offset_of(p.bias));
  if (p.epilogue.has_residual)
    sum += LoadAs<double>(p.dtype, operands.inputs[kResidualInput] + offset_of(p.residual));
  StoreAs(p.dtype, Activate(p.epilogue, sum), operands.outputs[0] + offset_of(p.y));
}

void ComputeConv(const ConvProblem& p, const CpuOperands& operands, int64_t index) {
  const int64_t w = index % p.width.out;
  const int64_t h = index / p.width.out % p.height.out;
  const int64_t c = index / p.width.out / p.height.out % p.out_channels();
  const int64_t n = index / p.width.out / p.height.out / p.out_channels();
  const int64_t group = c / p.group_out;
  double sum = 0;
  for (int64_t i = 0; i < p.height.kernel; ++i) {
    const int64_t row = SourceOf(p.height, p.transposed, h, i);
    for (int64_t j = 0; row >= 0 && j < p.width.kernel; ++j) {
      const int64_t column = SourceOf(p.width, p.transposed, w, j);
      for (int64_t k = 0; column >= 0 && k < p.group_in; ++k) {
        const int64_t x = p.x.offset + n * p.x.n + (group * p.group_in + k) * p.x.c + row * p.x.h +
                          column * p.x.w;
        const int64_t weight = p.weights.offset + group * p.weights.group +
                               c % p.group_out * p.weights.out + k * p.weights.in +
                               i * p.weights.h + j * p.weights.w;
        sum += LoadAs<double>(p.dtype, operands.inputs[0] + x) *
               LoadAs<double>(p.dtype, operands.inputs[1] + weight);
      }
    }
  }
  Finish(p, operands, sum,
         [&](const ImageStrides& s) { return s.offset + n * s.n + c * s.c + h * s.h + w * s.w; });
}

void ComputeMatMul(const MatMulProblem& p, const CpuOperands& operands, int64_t index) {
  const int64_t column = index % p.n;
  const int64_t row = index / p.n % p.m;
  const int64_t matrix = index / p.n / p.m;
  const int64_t a = p.OffsetOf(p.a, matrix) + row * p.a.row;
  const int64_t b = p.OffsetOf(p.b, matrix) + column * p.b.column;
  double sum = 0;
  for (int64_t k = 0; k < p.k; ++k) {
    sum += LoadAs<double>(p.dtype, operands.inputs[0] + a + k * p.a.column) *
           LoadAs<double>(p.dtype, operands.inputs[1] + b + k * p.b.row);
  }
  Finish(p, operands, sum, [&](const MatrixStrides& s) {
    return p.OffsetOf(s, matrix) + row * s.row + column * s.column;
  });
}

}  // namespace

int64_t SourceOf(const ConvAxis& axis, bool transposed, int64_t out, int64_t tap) {
  int64_t in = out * axis.stride + tap * axis.dilation - axis.pad;
  if (transposed) {
    const int64_t spread = out + axis.pad - tap * axis.dilation;
    in = spread % axis.stride == 0 ? spread / axis.stride : -1;
  }
  return in < axis.in ? in : -1;
}

CpuPlan PlanReference(const ConvProblem& problem) {
  return ForEachOutput(
      problem.transposed ? "scalar/conv_transpose" : "scalar/conv", problem.num_outputs(),
      problem.taps() * (problem.group_in + 1),
      [problem](const CpuOperands& operands, int64_t i) { ComputeConv(problem, operands, i); });
}

CpuPlan PlanReference(const MatMulProblem& problem) {
  return ForEachOutput(
      "scalar/matmul", problem.num_outputs(), problem.k,
      [problem](const CpuOperands& operands, int64_t i) { ComputeMatMul(problem, operands, i); });
}

}  // namespace tensord::gemm
