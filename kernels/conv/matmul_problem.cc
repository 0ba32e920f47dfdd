// The shape rule of matmul, and its sizes and strides.
#include <algorithm>
#include <array>

#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/base/promotion.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {
namespace {

// The last two of `strides` are the matrix's.
MatrixStrides Split(int64_t offset, std::vector<int64_t> strides) {
  const int64_t row = strides.end()[-2];
  const int64_t column = strides.back();
  strides.resize(strides.size() - 2);
  return {offset, std::move(strides), row, column};
}

// Drops batch axes of extent 1, merges neighbours that are contiguous in every operand, and moves
// the last into m if it can.
void Collapse(MatMulProblem& p) {
  const std::array operands = {&p.a, &p.b, &p.bias, &p.residual, &p.y};
  const auto remove = [&](int64_t axis) {
    p.batch.erase(p.batch.begin() + axis);
    for (MatrixStrides* operand : operands) operand->batch.erase(operand->batch.begin() + axis);
  };
  for (int64_t i = std::ssize(p.batch) - 1; i >= 0; --i) {
    const auto runs_on = [&](const MatrixStrides* operand) {
      return operand->batch[i] == operand->batch[i + 1] * p.batch[i + 1];
    };
    if (p.batch[i] == 1) {
      remove(i);
    } else if (i + 1 < std::ssize(p.batch) && std::ranges::all_of(operands, runs_on)) {
      p.batch[i + 1] *= p.batch[i];
      remove(i);
    }
  }
  const auto is_more_rows = [&](const MatrixStrides* operand) {
    if (operand == &p.b) return operand->batch.back() == 0;
    return p.m == 1 || operand->batch.back() == operand->row * p.m;
  };
  if (p.batch.empty() || !std::ranges::all_of(operands, is_more_rows)) return;
  for (MatrixStrides* operand : operands) {
    if (p.m == 1 && operand != &p.b) operand->row = operand->batch.back();
  }
  p.m *= p.batch.back();
  remove(std::ssize(p.batch) - 1);
}

}  // namespace

int64_t MatMulProblem::num_matrices() const {
  int64_t count = 1;
  for (const int64_t extent : batch) count *= extent;
  return count;
}

int64_t MatMulProblem::OffsetOf(const MatrixStrides& operand, int64_t index) const {
  int64_t offset = operand.offset;
  for (int64_t i = std::ssize(batch) - 1; i >= 0; index /= batch[i--])
    offset += index % batch[i] * operand.batch[i];
  return offset;
}

StatusOr<std::vector<TensorInfo>> InferMatMul(const OpContext& context) {
  if (context.inputs[1].dtype() == DType::kComplex64)
    return InvalidArgument("input b has type complex64; it must be a float, an integer or bool");
  const DType dtype = Promote(context.inputs[0].dtype(), context.inputs[1].dtype());
  TD_RETURN_IF_ERROR(CheckOperands(context, "a", "b", kBiasInput, dtype));
  const Shape& a = context.inputs[0].shape();
  const Shape& b = context.inputs[1].shape();
  if (a.empty() || b.empty()) {
    return InvalidArgument("a has shape %s and b has %s; each must have rank 1 or more",
                           ShapeToString(a), ShapeToString(b));
  }
  const int64_t rows = b.size() == 1 ? b[0] : b.end()[-2];
  if (a.back() != rows)
    return InvalidArgument("a has %d columns but b has %d rows; they must match", a.back(), rows);
  if (rows > kMaxTerms)
    return InvalidArgument("a has %d columns; it may have at most %d", rows, kMaxTerms);
  Shape shape;
  for (int64_t back = std::max(std::ssize(a), std::ssize(b)); back > 2; --back) {
    const int64_t in_a = back <= std::ssize(a) ? a.end()[-back] : 1;
    const int64_t in_b = back <= std::ssize(b) ? b.end()[-back] : 1;
    if (in_a != in_b && in_a != 1 && in_b != 1) {
      return InvalidArgument(
          "a has shape %s and b has %s; all but their last two axes must broadcast",
          ShapeToString(a), ShapeToString(b));
    }
    shape.push_back(in_a == 1 ? in_b : in_a);
  }
  if (a.size() > 1) shape.push_back(a.end()[-2]);
  if (b.size() > 1) shape.push_back(b.back());
  TD_RETURN_IF_ERROR(CheckAddend(context, kBiasInput, shape));
  TD_RETURN_IF_ERROR(CheckAddend(context, kResidualInput, shape));
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, shape));
  return std::vector{std::move(output)};
}

MatMulProblem MatMulOf(const OpContext& context) {
  const TensorInfo& a = context.inputs[0];
  const TensorInfo& b = context.inputs[1];
  const TensorInfo& y = context.outputs[0];
  const int rank = std::max({a.rank(), b.rank(), 2});
  // A vector is a matrix of one row in a, and of one column in b. The output lacks that axis.
  const auto as_output = [&](const TensorInfo& info) {
    std::vector<int64_t> strides = BroadcastStrides(info, y.rank());
    if (b.rank() == 1) strides.push_back(0);
    if (a.rank() == 1) strides.insert(strides.end() - 1, 0);
    return Split(info.offset(), std::move(strides));
  };
  const auto addend = [&](size_t index) {
    return index < context.inputs.size() ? as_output(context.inputs[index])
                                         : Split(0, std::vector<int64_t>(rank));
  };
  MatMulProblem problem = {.dtype = a.dtype(),
                           .batch = {y.shape().begin(), y.shape().begin() + (rank - 2)},
                           .m = a.rank() == 1 ? 1 : a.shape().end()[-2],
                           .n = b.rank() == 1 ? 1 : b.shape().back(),
                           .k = a.shape().back(),
                           .a = Split(a.offset(), BroadcastStrides(a, rank)),
                           .b = Split(b.offset(), BroadcastStrides(b, rank)),
                           .bias = addend(kBiasInput),
                           .residual = addend(kResidualInput),
                           .y = as_output(y),
                           .epilogue = EpilogueOf(context)};
  if (b.rank() == 1) std::swap(problem.b.row, problem.b.column);
  if (y.num_elements() > 0) Collapse(problem);
  return problem;
}

}  // namespace tensord::gemm
