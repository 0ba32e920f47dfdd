#ifndef TENSORD_KERNELS_REWRITE_IMAGE_FUSION_H_
#define TENSORD_KERNELS_REWRITE_IMAGE_FUSION_H_

#include "kernels/rewrite/draft.h"

namespace tensord {

// Makes one step, named preprocess, of convert_color, crop and resize or letterbox, or some of
// them, and of what follows: a cast to f32, arithmetic with a constant for each channel, and steps
// that only reorder axes or reverse the channels.
void FuseImageSteps(Draft& draft);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REWRITE_IMAGE_FUSION_H_
