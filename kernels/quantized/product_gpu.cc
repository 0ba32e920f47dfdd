// The OpenCL plan of quantized_conv and quantized_matmul.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/quantized/product.h"

namespace tensord::quantized {
namespace {

constexpr std::string_view kSource =
#include "kernels/quantized/product.cl.inc"
    ;

// A work-item makes this many pixels, and as many channels if they are in one group.
constexpr int64_t kSide = 4;

// As in product.cl.
struct Params {
  struct BatchAxis {
    int64_t extent;
    int64_t x;
    int64_t weights;
    int64_t y;
  };

  int64_t items;
  int64_t pixels;
  int64_t channels;
  int64_t group_in;
  int64_t group_out;
  gemm::ConvAxis height;
  gemm::ConvAxis width;
  gemm::ImageStrides x;
  gemm::FilterStrides weights;
  gemm::ImageStrides y;
  int64_t is_x_signed;
  int64_t are_weights_signed;
  int64_t inputs;
  int64_t result;  // 0 for i32, 1 for f32, and 2 for levels.
  Levels levels;
  Product::PerChannel x_zero;
  Product::PerChannel weights_zero;
  Product::PerChannel scale;
  Product::PerChannel offset;
  Product::PerChannel table;
  int64_t rank;
  BatchAxis batch[kMaxRank] = {};
};

}  // namespace

StatusOr<GpuPlan> PlanGpu(const Product& product, const GpuLimits& limits) {
  const gemm::ConvProblem& p = product.conv;
  const gemm::MatMulProblem& all = product.matrices;
  GpuPlan plan = {.kernel = absl::StrFormat("opencl/%s_%s", product.name, DTypeName(product.x))};
  if (p.num_outputs() == 0) return plan;
  if (std::max(product.terms(), p.taps()) > kMostFastTerms) {
    return Error(StatusCode::kUnimplemented, "each output has %d terms; OpenCL takes at most %d",
                 std::max(product.terms(), p.taps()), kMostFastTerms);
  }
  const int64_t columns = p.groups == 1 || p.group_out % kSide == 0 ? kSide : 1;
  const int64_t pixels = p.batch * p.height.out * p.width.out;
  Params params = {
      .items = all.num_matrices() * CeilDiv(pixels, kSide) * CeilDiv(p.out_channels(), columns),
      .pixels = pixels,
      .channels = p.out_channels(),
      .group_in = p.group_in,
      .group_out = p.group_out,
      .height = p.height,
      .width = p.width,
      .x = p.x,
      .weights = p.weights,
      .y = p.y,
      .is_x_signed = product.x == DType::kI8 ? 1 : 0,
      .are_weights_signed = product.weights == DType::kI8 ? 1 : 0,
      .inputs = product.inputs,
      .result = IsByte(product.result)          ? 2
                : product.result == DType::kF32 ? 1
                                                : 0,
      .levels = product.levels,
      .x_zero = product.x_zero,
      .weights_zero = product.weights_zero,
      .scale = product.scale,
      .offset = product.offset,
      .table = product.table,
      .rank = std::ssize(all.batch)};
  for (int64_t i = 0; i < params.rank; ++i)
    params.batch[i] = {all.batch[i], all.a.batch[i], all.b.batch[i], all.y.batch[i]};
  std::vector<GpuOperand> operands;
  // An unused argument still needs a buffer.
  for (int i = 0; i <= kTable; ++i)
    operands.push_back({GpuOperand::Kind::kInput, i < product.inputs ? i : 0});
  operands.push_back(kOutputOperand);
  plan.launches = {{.program = LevelsProgram(
                        kSource, absl::StrFormat(" -DROWS=%d -DCOLUMNS=%d", kSide, columns)),
                    .kernel = "product",
                    .operands = std::move(operands),
                    .params = ParamBytes(params),
                    .group_size = limits.tuned_group_size,
                    .groups = CeilDiv(params.items, limits.tuned_group_size),
                    .values_per_group = limits.tuned_group_size * (kSide + columns) *
                                        (product.terms() + p.taps())}};
  return plan;
}

}  // namespace tensord::quantized
