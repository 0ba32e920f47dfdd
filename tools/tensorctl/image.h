// Decodes PNG and JPEG inputs for job.cc, and encodes PNG outputs for picture.cc, on the main
// thread. A decoded image is [height, width] if grey, else [height, width, channels] in RGB or RGBA
// order. Its strides apply the EXIF orientation, so it need not be dense. No gamma or colour
// profile is applied.
#ifndef TENSORD_TOOLS_TENSORCTL_IMAGE_H_
#define TENSORD_TOOLS_TENSORCTL_IMAGE_H_

#include <string_view>

#include "core/status.h"
#include "tools/tensorctl/npy.h"

namespace tensord {

bool IsPng(std::string_view file);
bool IsJpeg(std::string_view file);

// u8, or u16 for a 16-bit file. A palette becomes RGB or RGBA.
StatusOr<Array> DecodePng(std::string_view file);
// u8. CMYK becomes RGB.
StatusOr<Array> DecodeJpeg(std::string_view file);

// `pixels` is dense u8 or u16 [height, width, 1 to 4]. With a `palette`, of 256 RGB colours, it is
// one channel of u8 indices.
StatusOr<std::string> EncodePng(const TensorInfo& info, const void* pixels,
                                std::string_view palette = {});

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_IMAGE_H_
