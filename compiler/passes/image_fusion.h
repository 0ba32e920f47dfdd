// Image fusion. It makes one node, named preprocess, of convert_color, crop and resize or
// letterbox, or some of them, and of what follows: a cast to f32, arithmetic with a constant for
// each channel, and nodes that only reorder axes or reverse the channels. Optimize calls it first,
// on the thread that compiles.
#ifndef TENSORD_COMPILER_PASSES_IMAGE_FUSION_H_
#define TENSORD_COMPILER_PASSES_IMAGE_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

void FuseImageNodes(GraphBuilder& builder);

// The u8 levels from which a preprocess node makes its floats, as level * gain + bias.
struct ImageLevels {
  int value;
  int64_t channel_axis;
  Floats gain;  // For each channel.
  Floats bias;
};

// Adds a node that gives them, in the shape of the floats. `preprocess` may be a fused one.
StatusOr<ImageLevels> AddImageLevels(GraphBuilder& builder, const Node& preprocess);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_IMAGE_FUSION_H_
