#include "kernels/rewrite/optimize.h"

#include "kernels/rewrite/image_fusion.h"
#include "kernels/rewrite/placement.h"

namespace tensord {

Sequence Optimize(Draft& draft) {
  FuseImageSteps(draft);
  return PlaceTemporaries(draft.ToSequence());
}

}  // namespace tensord
