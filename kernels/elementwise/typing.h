// Chooses the type in which an element-wise operator computes and the type of its result, as
// NumPy's ufuncs do. elementwise.cc calls these in its shape rules and when it builds an
// expression. They are pure, so any thread may call them.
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
  // Operators of these two kinds have no `dtype` attribute.
  kTest,     // Keeps it, and gives bool.
  kLogical,  // Turns all into bool.
};

struct Types {
  DType working;  // What the inputs are converted to.
  DType result;
};

// Ranks bool below the integers, and those below the floats. As in NumPy's "same_kind" casting, a
// kind is taken to hold the values of those below it.
constexpr int KindOf(DType dtype) { return IsFloat(dtype) ? 2 : IsInteger(dtype) ? 1 : 0; }

// The types that the first input may have.
std::vector<DType> InputTypes(Typing typing);

constexpr bool TakesDType(Typing typing) { return typing < Typing::kTest; }
AttributeDescription DTypeAttribute(Typing typing, bool required);

// For a call with no complex input. A `dtype` attribute is also the working type, except in a
// division of integers that truncates.
StatusOr<Types> ChooseTypes(Typing typing, const OpContext& context);

}  // namespace tensord::ops::elementwise

#endif  // TENSORD_KERNELS_ELEMENTWISE_TYPING_H_
