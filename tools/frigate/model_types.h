// Turns the outputs of each of Frigate's model types into the rows that Frigate expects. Detector
// calls it for each frame, on its camera's thread.
#ifndef TENSORD_TOOLS_FRIGATE_MODEL_TYPES_H_
#define TENSORD_TOOLS_FRIGATE_MODEL_TYPES_H_

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "core/shape.h"
#include "core/status.h"

namespace tensord::frigate {

// The real numbers of an output, in row-major order.
struct Output {
  Shape shape;
  std::span<const float> values;
};

struct ImageSize {
  int64_t height;
  int64_t width;
};

// A row of a reply. The corners are fractions of the image.
struct Detection {
  float index;  // Of its class.
  float score;
  float top;
  float left;
  float bottom;
  float right;
};

// The best come first, and spare rows are zeros.
using Detections = std::array<Detection, 20>;

// `model_type` is as in a frame's header. InvalidArgument if it is unknown, or if the outputs do
// not have its form.
StatusOr<Detections> Decode(std::string_view model_type, const std::vector<Output>& outputs,
                            ImageSize size);

}  // namespace tensord::frigate

#endif  // TENSORD_TOOLS_FRIGATE_MODEL_TYPES_H_
