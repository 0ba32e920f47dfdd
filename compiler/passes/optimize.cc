#include "compiler/passes/optimize.h"

#include "compiler/passes/elementwise_fusion.h"
#include "compiler/passes/epilogue_fusion.h"
#include "compiler/passes/image_fusion.h"
#include "compiler/passes/layout_assignment.h"
#include "compiler/passes/pattern_fusion.h"

namespace tensord {

LoweredGraph Optimize(GraphBuilder& builder) {
  FuseImageNodes(builder);
  FusePatterns(builder);
  FuseEpilogues(builder);
  FuseElementwise(builder);
  return AssignLayouts(builder.Lower());
}

}  // namespace tensord
