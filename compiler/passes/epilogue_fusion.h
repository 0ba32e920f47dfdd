// Epilogue fusion. It makes each conv, conv_transpose and matmul do the work of the nodes around
// it. Before a conv, that is zero padding. After any of them, it is batch_norm and arithmetic with
// a constant for each channel, which are folded into the weights and the bias; then one more
// addition; then an activation. Optimize calls it, on the thread that compiles.
#ifndef TENSORD_COMPILER_PASSES_EPILOGUE_FUSION_H_
#define TENSORD_COMPILER_PASSES_EPILOGUE_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

void FuseEpilogues(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_EPILOGUE_FUSION_H_
