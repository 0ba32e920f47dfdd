// Draws an output tensor as a PNG: as an image, or as a mask with a colour for each class.
// `tensorctl run` calls it for an output file that ends in .png, on the main thread.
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
  // Decides the layout of an output of three axes. The last axis is the channels if its extent is
  // at most four. Otherwise the layout is the source's, unless only the other layout gives the
  // source's aspect ratio.
  SourceImage source = {};
  // Treat floats as scores of classes, even with one channel or three, which otherwise make an
  // image.
  bool mask = false;
};

// A PNG file, by the rules in docs/command-line.md. InvalidArgument if `dense` makes no picture.
StatusOr<std::string> ToPicture(const Tensor& dense, const PictureOptions& options);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_PICTURE_H_
