// Applies a reduction's LastStep (division, scaling and conversion to the output type) to a whole
// array of totals, with vector instructions. TileReducer calls it on the CPU workers.
#ifndef TENSORD_KERNELS_REDUCE_FINISH_H_
#define TENSORD_KERNELS_REDUCE_FINISH_H_

#include <cstddef>
#include <cstdint>

#include "kernels/reduce/last_step.h"
#include "kernels/reduce/reduce_kernel.h"

namespace tensord {

// Which array of Totals already holds the output elements, so that the last step has nothing to do;
// null if neither does.
std::byte* Totals::*FinishedArray(const LastStep& last, TotalsFormat format);

// For totals with no finished array: writes `count` dense elements to `to`, which is aligned for
// their type, and may overwrite the totals. Needs kSimdIsa.
void FinishSimd(const LastStep& last, TotalsFormat format, Totals totals, int64_t count,
                std::byte* to);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_FINISH_H_
