// What conv, conv_transpose and matmul have in common: the checks of their input types, and the
// epilogue that follows each sum (bias, residual and activation). Their shape rules and planners
// use it, as does the compiler's epilogue fusion. The functions are pure, so any thread may call
// them.
#ifndef TENSORD_KERNELS_CONV_EPILOGUE_H_
#define TENSORD_KERNELS_CONV_EPILOGUE_H_

#include <span>
#include <vector>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

inline constexpr int kBiasInput = 2;
inline constexpr int kResidualInput = 3;

// Whether the first two inputs have one type, f32, f16 or bf16. Such inputs are summed in f32, and
// only they may have an activation.
bool SumsInF32(std::span<const TensorInfo> inputs);

// A sum in f16 is made in parts, whose results are then added in f16 too. With more terms than
// these, that would drift.
inline constexpr int64_t kMostHalfTerms = 5120;

// A depthwise sum in f16 is made in one go.
inline constexpr int64_t kMostHalfTaps = 128;
// A layer of f32 stays so unless its greatest weight is within these. Below the least, many of the
// others would be subnormal in f16.
inline constexpr double kLeastHalfWeight = 0x1p-10;
inline constexpr double kMostHalfValue = 0x1p15;

// Whether the attribute `precision` is "f16".
bool AllowsHalfPrecision(const Attributes& attributes);

// Adds the optional inputs, the activation's attributes, and `precision`.
OperatorDescription WithEpilogue(OperatorDescription description);

// Checks that no input is quantized or has several channels in an element, that the inputs from
// number `typed` on have the type `dtype`, and that the activation's attributes are valid. `first`
// and `second` name inputs 0 and 1 in errors.
Status CheckOperands(const OpContext& context, const char* first, const char* second, size_t typed,
                     DType dtype);

// Checks that input `index`, if given, broadcasts to `shape`.
Status CheckAddend(const OpContext& context, int index, const Shape& shape);

Epilogue EpilogueOf(const OpContext& context);

// The reference implementation of the activations.
double Activate(const Epilogue& epilogue, double x);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_EPILOGUE_H_
