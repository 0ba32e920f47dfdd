#include "compiler/passes/optimize.h"

#include "compiler/passes/attention_fusion.h"
#include "compiler/passes/elementwise_fusion.h"
#include "compiler/passes/epilogue_fusion.h"
#include "compiler/passes/image_fusion.h"
#include "compiler/passes/layout_assignment.h"
#include "compiler/passes/pattern_fusion.h"
#include "compiler/passes/precision_lowering.h"
#include "compiler/passes/quantization_fusion.h"

namespace tensord {

void FuseLayers(GraphBuilder& builder) {
  FuseImageNodes(builder);
  FuseQuantized(builder);
  builder.FoldDeferred();
  FusePatterns(builder);
  FuseAttention(builder);
  FuseEpilogues(builder);
}

LoweredGraph LowerForShapes(GraphBuilder& builder) {
  if (builder.isa().Has(Isa::kNeonFp16)) LowerPrecision(builder);
  FuseElementwise(builder);
  return AssignLayouts(builder.Lower());
}

}  // namespace tensord
