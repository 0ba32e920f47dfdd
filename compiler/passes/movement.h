// Tells which nodes give the same results in a narrower type. The passes that lower precision or
// fuse quantization ask, on the thread that compiles.
#ifndef TENSORD_COMPILER_PASSES_MOVEMENT_H_
#define TENSORD_COMPILER_PASSES_MOVEMENT_H_

#include "compiler/lowered_graph.h"

namespace tensord {

// Whether each value of the node's outputs is one of its first input's, chosen by position or as
// the greatest. Such a node commutes with any rising function of the values.
bool OnlyChoosesValues(const Node& node);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_MOVEMENT_H_
