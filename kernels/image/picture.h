// Picture describes where the samples of an image lie in tensors, as a strided Plane for each
// component, so that one kernel serves every pixel format (RGB, NV12, YUYV and so on). The image
// operators' shape rules and planners, and the compiler's image fusion, call these functions on the
// thread that plans the program.
#ifndef TENSORD_KERNELS_IMAGE_PICTURE_H_
#define TENSORD_KERNELS_IMAGE_PICTURE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord::image {

inline constexpr int64_t kMaxSide = 16384;
inline constexpr int kMaxChannels = 4;

// The samples of one component. Laid out as Plane in job.cl.
struct Plane {
  int64_t Row(int64_t image, int64_t y) const {
    y >>= shift_y;
    return offset + image * image_stride + (y >> 1) * pair_stride + (y & 1) * row_stride;
  }
  int64_t Column(int64_t x) const { return (x >> shift_x) * pixel_stride; }
  bool operator==(const Plane&) const = default;

  int64_t operand = 0;  // Which tensor.
  int64_t offset = 0;
  int64_t image_stride = 0;
  // pair_stride leads from an even row to the next even one, and row_stride from an even row to the
  // odd one after it. row_stride is not half of pair_stride where two rows of chroma share a row of
  // the tensor.
  int64_t pair_stride = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  int64_t shift_x = 0;  // 1 where two pixels share a sample.
  int64_t shift_y = 0;
};

struct Picture {
  // A shape for as many images of another size, as [N, H, W, C], [H, W, C] or [H, W].
  Shape ShapeFor(int64_t rows, int64_t columns, int64_t channels) const;

  DType dtype = DType::kU8;
  bool is_yuv = false;
  bool is_batch = false;
  int64_t images = 1;
  int64_t height = 0;
  int64_t width = 0;
  // Y, U and V; R, G, B and perhaps A; grey; or, with no format, the channels in their order.
  std::vector<Plane> planes = {};
};

// "rgb", "nv12" and so on.
std::vector<std::string> FormatNames();

// Takes [H, W], [H, W, C] or [N, H, W, C]; or, if an element has channels, [H, W] or [N, H, W].
StatusOr<Picture> ReadPicture(const TensorInfo& tensor);
// The same for the u8 planes of a format.
StatusOr<Picture> ReadPicture(std::span<const TensorInfo> tensors, std::string_view format);

// The shape of one tensor that holds all the planes of `format`, for an image as large as `like`.
StatusOr<Shape> ShapeOfFormat(const Picture& like, std::string_view format);

// The format that a tensor has if none is named, by its channels.
StatusOr<std::string> PlainFormat(const TensorInfo& tensor);

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_PICTURE_H_
