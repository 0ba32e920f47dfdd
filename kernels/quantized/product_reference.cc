// The scalar reference of quantized_conv and quantized_matmul. It defines the results, and runs
// whatever no vector strategy takes.
#include <algorithm>

#include "core/element.h"
#include "kernels/conv/reference.h"
#include "kernels/conv/repair.h"
#include "kernels/quantized/product.h"

namespace tensord::quantized {
namespace {

constexpr int64_t kTermsPerWindow = 1 << 15;

int32_t Sum(const Product& product, const CpuOperands& operands, int64_t matrix, gemm::Pixel pixel,
            int64_t channel) {
  const gemm::ConvProblem& p = product.conv;
  const gemm::MatMulProblem& all = product.matrices;
  const int64_t group = channel / p.group_out;
  const int64_t image =
      all.OffsetOf(all.a, matrix) + p.x.offset + pixel.n * p.x.n + group * p.group_in * p.x.c;
  const int64_t filter = all.OffsetOf(all.b, matrix) + p.weights.offset + group * p.weights.group +
                         channel % p.group_out * p.weights.out;
  const int64_t x_zero = product.XZero(operands);
  const int64_t weights_zero = product.WeightsZero(operands, channel);
  int64_t sum = 0;
  for (int64_t i = 0; i < p.height.kernel; ++i) {
    const int64_t h = gemm::SourceOf(p.height, false, pixel.h, i);
    for (int64_t j = 0; h >= 0 && j < p.width.kernel; ++j) {
      const int64_t w = gemm::SourceOf(p.width, false, pixel.w, j);
      for (int64_t k = 0; w >= 0 && k < p.group_in; ++k) {
        const int64_t x = image + h * p.x.h + w * p.x.w + k * p.x.c;
        const int64_t weight = filter + i * p.weights.h + j * p.weights.w + k * p.weights.in;
        sum +=
            (LoadAs<int64_t>(product.x, operands.inputs[kX] + x) - x_zero) *
            (LoadAs<int64_t>(product.weights, operands.inputs[kWeights] + weight) - weights_zero);
      }
    }
  }
  return static_cast<int32_t>(sum);
}

void Compute(const Product& product, const CpuOperands& operands, int64_t index) {
  const gemm::ConvProblem& p = product.conv;
  const int64_t matrix = index / p.num_outputs();
  const int64_t channel = index % p.out_channels();
  const auto [n, h, w] = PixelAt(p, index % p.num_outputs() / p.out_channels());
  const int32_t sum = Sum(product, operands, matrix, {n, h, w}, channel);
  std::byte* y = operands.outputs[0] + product.matrices.OffsetOf(product.matrices.y, matrix) +
                 (p.y.offset + n * p.y.n + channel * p.y.c + h * p.y.h + w * p.y.w);
  if (product.result == DType::kI32) return StoreElement(sum, y);
  const double number =
      sum * double{product.Scale(operands, channel)} + product.Offset(operands, channel);
  if (product.result == DType::kF32) return StoreElement(static_cast<float>(number), y);
  const auto level = static_cast<uint8_t>(product.levels.Round(number));
  *y = product.inputs <= kTable
           ? std::byte{level}
           : operands.inputs[kTable][product.table.offset + level * product.table.stride];
}

}  // namespace

CpuPlan PlanReference(const Product& product) {
  const auto run = [product](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) { Compute(product, operands, at[0]); });
  };
  const int64_t cost = product.terms() + product.conv.taps() + 16;
  return {.kernel = std::string("scalar/") + product.name,
          .loops = {{Window::Counting(product.matrices.num_matrices() * product.conv.num_outputs()),
                     std::max<int64_t>(kTermsPerWindow / cost, 1), run}}};
}

}  // namespace tensord::quantized
