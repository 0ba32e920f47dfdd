#ifndef TENSORD_KERNELS_REWRITE_PLACEMENT_H_
#define TENSORD_KERNELS_REWRITE_PLACEMENT_H_

#include "kernels/sequence.h"

namespace tensord {

// Chooses the order of each temporary's axes in memory, so that none is converted between
// convolutions, and drops the steps whose results can be views of their inputs.
Sequence PlaceTemporaries(Sequence sequence);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REWRITE_PLACEMENT_H_
