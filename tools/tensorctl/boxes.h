// Puts a detector's boxes on the photo that it was given. `tensorctl run` calls it, on the main
// thread.
#ifndef TENSORD_TOOLS_TENSORCTL_BOXES_H_
#define TENSORD_TOOLS_TENSORCTL_BOXES_H_

#include <string>
#include <vector>

#include "tools/tensorctl/detections.h"

namespace tensord {

// Turns boxes in the model's input, `source`, into boxes within `photo`, which `fit` made it from.
void PlaceOnPhoto(const TensorInfo& photo, const SourceImage& source, const std::string& fit,
                  std::vector<Detection>& detections);

// A PNG file of the photo, as it was decoded, with each box outlined in a colour for its class.
StatusOr<std::string> DrawBoxes(const Tensor& photo, const std::vector<Detection>& detections);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_BOXES_H_
