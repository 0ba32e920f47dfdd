// Makes the TensorInfos that describe an image of a given pixel format, or the output of a HOG
// descriptor. It is one of the client library's public headers, and the image operators use it too.
// The functions are pure, so any thread may call them.
#ifndef TENSORD_CORE_IMAGE_INFO_H_
#define TENSORD_CORE_IMAGE_INFO_H_

#include <cstdint>
#include <vector>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

enum class ImageFormat : uint8_t {
  kU8,
  kS16,
  kU16,
  kS32,
  kU32,
  kBF16,
  kF16,
  kF32,
  kUV88,
  kRGB888,
  kRGBA8888,
  kYUYV422,
  kUYVY422,
  // These have several planes.
  kNV12,
  kNV21,
  kIYUV,
  kYUV444,
};

struct Size2D {
  int64_t width = 0;
  int64_t height = 0;
};

// A dense [height, width] tensor with the format's channels. Refuses a format with several planes,
// and an odd width for 4:2:2, whose pixels come in pairs.
StatusOr<TensorInfo> ImageInfo(ImageFormat format, Size2D size);

// One dense tensor for each plane of any format, luma first. Halved chroma sizes round up.
StatusOr<std::vector<TensorInfo>> ImagePlanes(ImageFormat format, Size2D size);

// A histogram of oriented gradients. Sizes are in pixels.
struct HogDescriptor {
  Size2D cell;
  Size2D block;
  Size2D block_stride;
  int64_t bins = 0;
};

// An f32 tensor with an element for each position of a block in the image, and a channel for each
// bin of each cell of a block.
StatusOr<TensorInfo> HogInfo(const HogDescriptor& hog, Size2D image);

}  // namespace tensord

#endif  // TENSORD_CORE_IMAGE_INFO_H_
