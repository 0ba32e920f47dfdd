// The OpenCL plan of quantized_conv and quantized_matmul.
#include "kernels/quantized/product_gpu.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tensord::quantized {
namespace {

constexpr std::string_view kResultsSource =
#include "kernels/quantized/results.cl.inc"
    ;
constexpr std::string_view kSource =
#include "kernels/quantized/product.cl.inc"
    ;

// A work-item makes this many pixels, and this many channels if they are in one group.
constexpr int64_t kRows = 2;
constexpr int64_t kColumns = 4;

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
  Results results;
  int64_t rank;
  BatchAxis batch[kMaxRank] = {};
};

}  // namespace

Results::Results(const Product& product)
    : inputs(product.inputs),
      kind(IsByte(product.result)          ? 2
           : product.result == DType::kF32 ? 1
                                           : 0),
      levels(product.levels),
      x_zero(product.x_zero),
      weights_zero(product.weights_zero),
      scale(product.scale),
      offset(product.offset),
      table(product.table) {}

std::string_view ResultsSource() { return kResultsSource; }

GpuOperand OperandOf(const Product& product, Input input) {
  return {GpuOperand::Kind::kInput, input < product.inputs ? input : kX};
}

StatusOr<GpuPlan> PlanGpu(const OpContext& context, const Product& product,
                          const GpuLimits& limits) {
  const gemm::ConvProblem& p = product.conv;
  const gemm::MatMulProblem& all = product.matrices;
  GpuPlan plan = {.kernel = absl::StrFormat("opencl/%s_%s", product.name, DTypeName(product.x))};
  if (p.num_outputs() == 0) return plan;
  if (std::max(product.terms(), p.taps()) > kMostFastTerms) {
    return Error(StatusCode::kUnimplemented, "each output has %d terms; OpenCL takes at most %d",
                 std::max(product.terms(), p.taps()), kMostFastTerms);
  }
  if (std::optional<GpuPlan> packed = PlanPackedGpu(context, product, limits)) {
    packed->kernel = plan.kernel + "/" + packed->kernel;
    return *std::move(packed);
  }
  const int64_t columns = p.groups == 1 || p.group_out % kColumns == 0 ? kColumns : 1;
  const int64_t pixels = p.batch * p.height.out * p.width.out;
  Params params = {
      .items = all.num_matrices() * CeilDiv(pixels, kRows) * CeilDiv(p.out_channels(), columns),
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
      .results = Results(product),
      .rank = std::ssize(all.batch)};
  for (int64_t i = 0; i < params.rank; ++i)
    params.batch[i] = {all.batch[i], all.a.batch[i], all.b.batch[i], all.y.batch[i]};
  std::vector<GpuOperand> operands;
  for (int i = 0; i <= kTable; ++i) operands.push_back(OperandOf(product, static_cast<Input>(i)));
  operands.push_back(kOutputOperand);
  GpuProgram program =
      LevelsProgram(kResultsSource, absl::StrFormat(" -DROWS=%d -DCOLUMNS=%d", kRows, columns));
  program.sources.push_back(kSource);
  plan.launches = {{.program = std::move(program),
                    .kernel = "product",
                    .operands = std::move(operands),
                    .params = ParamBytes(params),
                    .group_size = limits.tuned_group_size,
                    .groups = CeilDiv(params.items, limits.tuned_group_size),
                    .values_per_group = limits.tuned_group_size * (kRows + columns) *
                                        (product.terms() + p.taps())}};
  return plan;
}

}  // namespace tensord::quantized
