// Applies a photo's EXIF orientation, by changing strides and without moving pixels. The decoders
// in image.cc call it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_EXIF_H_
#define TENSORD_TOOLS_TENSORCTL_EXIF_H_

#include <string_view>

#include "core/tensor_info.h"

namespace tensord {

// What a JPEG puts before its EXIF data. A PNG has the data alone.
inline constexpr std::string_view kExifHeader("Exif\0\0", 6);

// The view that shows an image upright. The image's first two axes are its rows and columns. If
// `exif` is empty or damaged, or gives no orientation, the image stays as it is stored.
TensorInfo Upright(const TensorInfo& image, std::string_view exif);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_EXIF_H_
