// The types in which element-wise operators compute and answer, as NumPy's functions do.
#ifndef TENSORD_KERNELS_ELEMENTWISE_TYPING_H_
#define TENSORD_KERNELS_ELEMENTWISE_TYPING_H_

#include <vector>

#include "kernels/base/operator.h"

namespace tensord::ops::elementwise {

// What an operator does with the type to which its inputs are promoted.
enum class Typing : uint8_t {
  kCommon,       // Keeps it.
  kNumeric,      // Refuses bool.
  kBoolAsByte,   // Turns bool into i8.
  kBoolAsFloat,  // Turns bool into f16.
  kQuotient,     // Turns all but floats into f64.
  kReal,         // Turns all but floats into the narrowest float that holds them.
  kBitwise,      // Refuses floats.
  kShift,        // Refuses floats, and turns bool into i8.
  // These take no dtype.
  kTest,     // Keeps it, and gives bool.
  kLogical,  // Turns all into bool.
};

struct Types {
  DType working;  // What the inputs are converted to.
  DType result;
};

// Each kind holds the values of those below it, or is taken to.
constexpr int KindOf(DType dtype) { return IsFloat(dtype) ? 2 : IsInteger(dtype) ? 1 : 0; }

// Those that the first input may have.
std::vector<DType> InputTypes(Typing typing);

constexpr bool TakesDType(Typing typing) { return typing < Typing::kTest; }
AttributeDescription DTypeAttribute(Typing typing, bool required);

// For a call with no complex input. A dtype is the working type, but for a truncated quotient.
StatusOr<Types> ChooseTypes(Typing typing, const OpContext& context);

}  // namespace tensord::ops::elementwise

#endif  // TENSORD_KERNELS_ELEMENTWISE_TYPING_H_
