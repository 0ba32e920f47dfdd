#ifndef TENSORD_KERNELS_REWRITE_IDIOMS_H_
#define TENSORD_KERNELS_REWRITE_IDIOMS_H_

#include "kernels/rewrite/draft.h"

namespace tensord {

// Puts single operators in place of what exporters write out in f32 steps: silu, gelu,
// hard_sigmoid, hard_swish, relu, clip and layer_norm. Also bypasses casts that change nothing.
void ReplaceIdioms(Draft& draft);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REWRITE_IDIOMS_H_
