#ifndef TENSORD_KERNELS_REWRITE_CHAINS_H_
#define TENSORD_KERNELS_REWRITE_CHAINS_H_

#include "kernels/rewrite/draft.h"

namespace tensord {

// Fuses connected element-wise steps into single passes, as far as a formula's limits allow. No
// value is computed twice, and each is rounded as before.
void FuseChains(Draft& draft);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REWRITE_CHAINS_H_
