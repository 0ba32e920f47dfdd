// The last step, for an array of totals at a time.
#ifndef TENSORD_KERNELS_REDUCE_FINISH_H_
#define TENSORD_KERNELS_REDUCE_FINISH_H_

#include <cstddef>
#include <cstdint>

#include "kernels/reduce/last_step.h"
#include "kernels/reduce/reduce_kernel.h"

namespace tensord {

// The array of totals that holds output elements as it is, or null.
std::byte* Totals::*FinishedArray(const LastStep& last, TotalsFormat format);

// For totals with no finished array: writes `count` dense elements to `to`, which is aligned for
// their type, and spoils the totals. Needs kSimdIsa.
void FinishSimd(const LastStep& last, TotalsFormat format, Totals totals, int64_t count,
                std::byte* to);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_FINISH_H_
