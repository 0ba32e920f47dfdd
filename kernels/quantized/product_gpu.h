// What the two OpenCL planners of a quantized product share: product_gpu.cc, which takes any, and
// packed_gpu.cc, which is much faster. They run on the thread that plans the program.
#ifndef TENSORD_KERNELS_QUANTIZED_PRODUCT_GPU_H_
#define TENSORD_KERNELS_QUANTIZED_PRODUCT_GPU_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/quantized/product.h"

namespace tensord::quantized {

// As in results.cl.
struct Results {
  explicit Results(const Product& product);

  int64_t inputs;
  int64_t kind;  // 0 for i32, 1 for f32, and 2 for levels.
  Levels levels;
  Product::PerChannel x_zero;
  Product::PerChannel weights_zero;
  Product::PerChannel scale;
  Product::PerChannel offset;
  Product::PerChannel table;
};

std::string_view ResultsSource();
// An input that is not given still needs a buffer, and gets that of x.
GpuOperand OperandOf(const Product& product, Input input);

// For a product that is not empty, if its weights and their zero points are constants and it suits
// the kernels. The plan's `kernel` names the strategy alone.
std::optional<GpuPlan> PlanPackedGpu(const OpContext& context, const Product& product,
                                     const GpuLimits& limits);

}  // namespace tensord::quantized

#endif  // TENSORD_KERNELS_QUANTIZED_PRODUCT_GPU_H_
