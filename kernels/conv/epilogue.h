// What conv, conv_transpose and matmul have in common: their types, and what follows the sum.
#ifndef TENSORD_KERNELS_CONV_EPILOGUE_H_
#define TENSORD_KERNELS_CONV_EPILOGUE_H_

#include <span>
#include <vector>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

inline constexpr int kBiasInput = 2;
inline constexpr int kResidualInput = 3;

// Whether the first two inputs have one type, f32, f16 or bf16. Only those take an activation.
bool SumsInF32(std::span<const TensorInfo> inputs);

// Adds the optional inputs and the activation's attributes.
OperatorDescription WithEpilogue(OperatorDescription description);

// Checks that the inputs are plain tensors, that those from `typed` on have the type `dtype`, and
// the activation's attributes.
Status CheckOperands(const OpContext& context, const char* first, const char* second, size_t typed,
                     DType dtype);

// Checks that input `index`, if given, broadcasts to `shape`.
Status CheckAddend(const OpContext& context, int index, const Shape& shape);

Epilogue EpilogueOf(const OpContext& context);

// The definition of each activation.
double Activate(const Epilogue& epilogue, double x);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_EPILOGUE_H_
