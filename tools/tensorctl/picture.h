// How a result looks as a picture.
#ifndef TENSORD_TOOLS_TENSORCTL_PICTURE_H_
#define TENSORD_TOOLS_TENSORCTL_PICTURE_H_

#include <string>

#include "client/tensor.h"
#include "core/status.h"

namespace tensord {

// The image that a model was given. The extents are 0 if there was none.
struct SourceImage {
  bool channels_last = false;
  int64_t height = 0;
  int64_t width = 0;
};

struct PictureOptions {
  // Of three axes, the last is the channels if there are at most four. Otherwise the layout is that
  // of the source, unless only the other one has its proportions.
  SourceImage source = {};
  // Floats are scores, even with one channel or three.
  bool mask = false;
};

// A PNG file, by the rules in docs/command-line.md. InvalidArgument if `dense` makes no picture.
StatusOr<std::string> ToPicture(const Tensor& dense, const PictureOptions& options);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_PICTURE_H_
