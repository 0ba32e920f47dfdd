#include "kernels/rewrite/optimize.h"

#include "kernels/rewrite/chains.h"
#include "kernels/rewrite/epilogues.h"
#include "kernels/rewrite/idioms.h"
#include "kernels/rewrite/image_fusion.h"
#include "kernels/rewrite/placement.h"

namespace tensord {

Sequence Optimize(Draft& draft) {
  FuseImageSteps(draft);
  ReplaceIdioms(draft);
  FuseEpilogues(draft);
  FuseChains(draft);
  return PlaceTemporaries(draft.ToSequence());
}

}  // namespace tensord
