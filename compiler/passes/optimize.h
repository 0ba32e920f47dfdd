#ifndef TENSORD_KERNELS_REWRITE_OPTIMIZE_H_
#define TENSORD_KERNELS_REWRITE_OPTIMIZE_H_

#include "kernels/rewrite/draft.h"
#include "kernels/sequence.h"

namespace tensord {

// Fuses steps, then places the temporaries. Results differ from the draft's by rounding alone.
Sequence Optimize(Draft& draft);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REWRITE_OPTIMIZE_H_
