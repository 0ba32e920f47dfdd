// Product describes a quantized_conv or a quantized_matmul as plain sizes and strides. The planners
// declared here start from it, on the thread that plans the program, and CPU plans keep copies for
// the workers to read.
#ifndef TENSORD_KERNELS_QUANTIZED_PRODUCT_H_
#define TENSORD_KERNELS_QUANTIZED_PRODUCT_H_

#include <cstdint>
#include <optional>

#include "kernels/conv/problem.h"
#include "kernels/quantized/levels.h"

namespace tensord::quantized {

// The inputs of both operators. The last three are optional.
enum Input : uint8_t { kX, kWeights, kXZero, kWeightsZero, kScale, kOffset, kTable };

// Only the reference takes longer sums than this.
inline constexpr int64_t kMostFastTerms = int64_t{1} << 17;

struct Product {
  // An input that has one value, or one for each output channel. As PerChannel in results.cl.
  struct PerChannel {
    int64_t offset = 0;
    int64_t stride = 0;
  };

  int64_t terms() const { return conv.taps() * conv.group_in; }
  int64_t XZero(const CpuOperands& operands) const;
  int64_t WeightsZero(const CpuOperands& operands, int64_t channel) const;
  // 1 and 0 if they are not given.
  float Scale(const CpuOperands& operands, int64_t channel) const;
  float Offset(const CpuOperands& operands, int64_t channel) const;
  // Copies the table, which must be given, to kTableSize adjacent bytes. It may be there already.
  const std::byte* Table(const CpuOperands& operands, std::byte* buffer) const;

  const char* name;
  // A matmul is a convolution of single pixels, for each matrix of `matrices`. Of that, only the
  // batch axes are used, and a convolution has none.
  gemm::ConvProblem conv;
  gemm::MatMulProblem matrices;
  int64_t inputs;
  DType x;
  DType weights;
  DType result;  // Before the table.
  Levels levels;
  PerChannel x_zero;
  PerChannel weights_zero;
  PerChannel scale = {};
  PerChannel offset = {};
  PerChannel table = {};  // Its stride is between entries.
};

CpuPlan PlanReference(const Product& product);
// These two need kSimdIsa, tensors that are not empty, and at most kMostFastTerms. They return
// nullopt if they cannot take the product.
std::optional<CpuPlan> PlanDepthwise(const OpContext& context, const Product& product, IsaSet isa);
std::optional<CpuPlan> PlanGemm(const OpContext& context, const Product& product, IsaSet isa);
StatusOr<GpuPlan> PlanGpu(const OpContext& context, const Product& product,
                          const GpuLimits& limits);

}  // namespace tensord::quantized

#endif  // TENSORD_KERNELS_QUANTIZED_PRODUCT_H_
