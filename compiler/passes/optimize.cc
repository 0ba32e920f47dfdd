#include "compiler/passes/optimize.h"

#include "compiler/passes/elementwise_fusion.h"
#include "compiler/passes/epilogue_fusion.h"
#include "compiler/passes/image_fusion.h"
#include "compiler/passes/layout_assignment.h"
#include "compiler/passes/pattern_fusion.h"

namespace tensord {

Sequence Optimize(Draft& draft) {
  FuseImageSteps(draft);
  ReplaceIdioms(draft);
  FuseEpilogues(draft);
  FuseChains(draft);
  return PlaceTemporaries(draft.ToSequence());
}

}  // namespace tensord
