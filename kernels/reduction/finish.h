// The last step, for an array of totals at a time.
#ifndef TENSORD_KERNELS_REDUCTION_FINISH_H_
#define TENSORD_KERNELS_REDUCTION_FINISH_H_

#include <cstddef>
#include <cstdint>

#include "kernels/reduction/fold_kernel.h"
#include "kernels/reduction/last_step.h"

namespace tensord {

// Returns `count` dense output elements: in `buffer`, which is as large as an array of totals, or
// in `totals` where they need no change. Needs kSimdIsa.
const std::byte* FinishSimd(const LastStep& last, TotalsFormat format, Totals totals, int64_t count,
                            std::byte* buffer);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCTION_FINISH_H_
