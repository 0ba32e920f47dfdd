#ifndef TENSORD_COMPILER_PASSES_OPTIMIZE_H_
#define TENSORD_COMPILER_PASSES_OPTIMIZE_H_

#include "compiler/graph_builder.h"
#include "compiler/lowered_graph.h"

namespace tensord {

// Fuses steps, then places the temporaries. Results differ from the draft's by rounding alone.
Sequence Optimize(Draft& draft);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_OPTIMIZE_H_
