// The conversions that an operator's rules imply, for a program to make as nodes of their own.
#ifndef TENSORD_COMPILER_CASTS_H_
#define TENSORD_COMPILER_CASTS_H_

#include <vector>

#include "kernels/base/operator.h"

namespace tensord {

// Each returns a type for each input, or nothing if all stay as they are. The call need not be
// sound, but its attributes have been resolved.

// Those without which the operator cannot run: concat only moves bytes, and a reduction of floats
// to an integer type converts each term.
std::vector<DType> RequiredInputTypes(const Operator& op, const OpContext& context);

// Those that an element-wise operator would convert its inputs to. With the casts apart, the passes
// see arithmetic in one type; and a constant is converted only once.
std::vector<DType> PromotedInputTypes(const Operator& op, const OpContext& context);

}  // namespace tensord

#endif  // TENSORD_COMPILER_CASTS_H_
