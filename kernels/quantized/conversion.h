// The vector plan of quantize and dequantize between f32 and 8 bits, with one scale. It gives the
// very results of their expressions, several times sooner. kernels/elementwise asks for it, on the
// thread that plans the program.
#ifndef TENSORD_KERNELS_QUANTIZED_CONVERSION_H_
#define TENSORD_KERNELS_QUANTIZED_CONVERSION_H_

#include <optional>

#include "kernels/base/operator.h"

namespace tensord::quantized {

// For a call of either. Nullopt unless it is of that kind, with adjacent values in both tensors.
std::optional<CpuPlan> PlanConversion(const OpContext& context, IsaSet isa);

}  // namespace tensord::quantized

#endif  // TENSORD_KERNELS_QUANTIZED_CONVERSION_H_
