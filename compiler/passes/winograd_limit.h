// The Winograd limit, which LowerPrecision calls on the thread of the request. In f16, a layer with
// large Winograd tiles rounds several times as much as a direct one, and a long chain of them would
// drift. This pass estimates the error at a graph's outputs, and gives its convolutions in f16 the
// largest tile that keeps that within bounds.
#ifndef TENSORD_COMPILER_PASSES_WINOGRAD_LIMIT_H_
#define TENSORD_COMPILER_PASSES_WINOGRAD_LIMIT_H_

#include "compiler/graph_builder.h"

namespace tensord {

void LimitWinogradTiles(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_WINOGRAD_LIMIT_H_
