// Finds the type conversions that an operator's rules imply, so that GraphBuilder can insert them
// as cast nodes before it adds the node. The functions are pure, and run on the thread that
// compiles.
//
// Each returns a type for each input, or nothing if all stay as they are. The call need not be
// valid, but its attributes must have been resolved.
#ifndef TENSORD_COMPILER_CASTS_H_
#define TENSORD_COMPILER_CASTS_H_

#include <vector>

#include "kernels/base/operator.h"

namespace tensord {

// The types without which the operator cannot run: concat only moves bytes, and a reduction of
// floats to an integer type converts each value first.
std::vector<DType> RequiredInputTypes(const Operator& op, const OpContext& context);

// The types that an element-wise operator would convert its inputs to. With the casts as nodes of
// their own, the passes see arithmetic in one type, and a constant is converted only once.
std::vector<DType> PromotedInputTypes(const Operator& op, const OpContext& context);

}  // namespace tensord

#endif  // TENSORD_COMPILER_CASTS_H_
