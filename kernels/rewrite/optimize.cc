#include "kernels/rewrite/optimize.h"

#include "kernels/rewrite/placement.h"

namespace tensord {

Sequence Optimize(Draft& draft) { return PlaceTemporaries(draft.ToSequence()); }

}  // namespace tensord
