#ifndef TENSORD_KERNELS_REWRITE_EPILOGUES_H_
#define TENSORD_KERNELS_REWRITE_EPILOGUES_H_

#include "kernels/rewrite/draft.h"

namespace tensord {

// Makes each conv, conv_transpose and matmul do the steps around it: zero padding before it; and
// after it, batch_norm and arithmetic with a constant for each channel, which go into the weights
// and the bias, then one more addition, then an activation.
void FuseEpilogues(Draft& draft);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REWRITE_EPILOGUES_H_
