#ifndef TENSORD_COMPILER_PASSES_EPILOGUE_FUSION_H_
#define TENSORD_COMPILER_PASSES_EPILOGUE_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

// Makes each conv, conv_transpose and matmul do the nodes around it: zero padding before it; and
// after it, batch_norm and arithmetic with a constant for each channel, which go into the weights
// and the bias, then one more addition, then an activation.
void FuseEpilogues(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_EPILOGUE_FUSION_H_
