#include "compiler/passes/optimize.h"

#include "compiler/passes/attention_fusion.h"
#include "compiler/passes/deconvolution.h"
#include "compiler/passes/elementwise_fusion.h"
#include "compiler/passes/epilogue_fusion.h"
#include "compiler/passes/image_fusion.h"
#include "compiler/passes/layout_assignment.h"
#include "compiler/passes/pattern_fusion.h"
#include "compiler/passes/precision_lowering.h"
#include "compiler/passes/quantization_fusion.h"

namespace tensord {

namespace {

bool LowersPrecision(const GraphBuilder& builder) {
  return builder.isa().Has(Isa::kNeonFp16) && AllowsLowerPrecision(builder);
}

}  // namespace

void FuseLayers(GraphBuilder& builder) {
  FuseImageNodes(builder);
  FuseQuantized(builder);
  builder.FoldDeferred();
  FusePatterns(builder);
  FuseAttention(builder);
  FuseEpilogues(builder);
  RewriteDeconvolutions(builder);
  if (!LowersPrecision(builder)) FuseElementwise(builder);
}

LoweredGraph LowerForShapes(GraphBuilder& builder) {
  // How far precision may be lowered depends on the shapes, and its casts are to be fused.
  if (LowersPrecision(builder)) {
    LowerPrecision(builder);
    FuseElementwise(builder);
  }
  return AssignLayouts(builder.Lower());
}

}  // namespace tensord
