// How a result looks as a picture.
#ifndef TENSORD_CLIENT_TENSORCTL_PICTURE_H_
#define TENSORD_CLIENT_TENSORCTL_PICTURE_H_

#include <string>

#include "client/tensor.h"
#include "core/status.h"

namespace tensord {

struct PictureOptions {
  // Of three axes, the last is the channels. Otherwise it is only if there are at most four.
  bool channels_last = false;
  // Floats are scores, even with one channel or three.
  bool mask = false;
};

// A PNG file, by the rules in docs/command-line.md. InvalidArgument if `dense` makes no picture.
StatusOr<std::string> ToPicture(const Tensor& dense, const PictureOptions& options);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_PICTURE_H_
