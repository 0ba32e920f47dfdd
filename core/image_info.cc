#include "core/image_info.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tensord {
namespace {

struct Plane {
  DType dtype = DType::kU8;
  int channels = 1;
  int subsampling = 1;
};

std::vector<Plane> PlanesOf(ImageFormat format) {
  switch (format) {
    case ImageFormat::kU8:
      return {{DType::kU8}};
    case ImageFormat::kS16:
      return {{DType::kI16}};
    case ImageFormat::kU16:
      return {{DType::kU16}};
    case ImageFormat::kS32:
      return {{DType::kI32}};
    case ImageFormat::kU32:
      return {{DType::kU32}};
    case ImageFormat::kBF16:
      return {{DType::kBF16}};
    case ImageFormat::kF16:
      return {{DType::kF16}};
    case ImageFormat::kF32:
      return {{DType::kF32}};
    case ImageFormat::kUV88:
    case ImageFormat::kYUYV422:
    case ImageFormat::kUYVY422:
      return {{.channels = 2}};
    case ImageFormat::kRGB888:
      return {{.channels = 3}};
    case ImageFormat::kRGBA8888:
      return {{.channels = 4}};
    case ImageFormat::kNV12:
    case ImageFormat::kNV21:
      return {{}, {.channels = 2, .subsampling = 2}};
    case ImageFormat::kIYUV:
      return {{}, {.subsampling = 2}, {.subsampling = 2}};
    case ImageFormat::kYUV444:
      return {{}, {}, {}};
  }
  return {};
}

std::string ToString(Size2D size) { return absl::StrFormat("%dx%d", size.width, size.height); }

}  // namespace

StatusOr<std::vector<TensorInfo>> ImagePlanes(ImageFormat format, Size2D size) {
  if (size.width < 0 || size.height < 0) {
    return InvalidArgument("the image is %s; its sides must be at least 0", ToString(size));
  }
  if ((format == ImageFormat::kYUYV422 || format == ImageFormat::kUYVY422) && size.width % 2 != 0) {
    return InvalidArgument("width is %d; a 4:2:2 image needs an even one", size.width);
  }
  std::vector<TensorInfo> infos;
  for (const Plane& plane : PlanesOf(format)) {
    const Shape shape = {CeilDiv(size.height, plane.subsampling),
                         CeilDiv(size.width, plane.subsampling)};
    TD_ASSIGN_OR_RETURN(infos.emplace_back(),
                        TensorInfo::Dense(plane.dtype, shape, plane.channels));
  }
  if (infos.empty()) return InvalidArgument("image format %d is unknown", static_cast<int>(format));
  return infos;
}

StatusOr<TensorInfo> ImageInfo(ImageFormat format, Size2D size) {
  TD_ASSIGN_OR_RETURN(const std::vector<TensorInfo> planes, ImagePlanes(format, size));
  if (planes.size() != 1) {
    return InvalidArgument("this format has %d planes, each a tensor; use ImagePlanes",
                           planes.size());
  }
  return planes[0];
}

StatusOr<TensorInfo> HogInfo(const HogDescriptor& hog, Size2D image) {
  if (std::min({hog.cell.width, hog.cell.height, hog.block.width, hog.block.height,
                hog.block_stride.width, hog.block_stride.height, hog.bins}) < 1) {
    return InvalidArgument("HOG cell %s, block %s, stride %s and bins %d must all be at least 1",
                           ToString(hog.cell), ToString(hog.block), ToString(hog.block_stride),
                           hog.bins);
  }
  if (hog.block.width % hog.cell.width != 0 || hog.block.height % hog.cell.height != 0) {
    return InvalidArgument("the HOG block is %s; it must be a whole number of %s cells",
                           ToString(hog.block), ToString(hog.cell));
  }
  if (image.width < hog.block.width || image.height < hog.block.height) {
    return InvalidArgument("the image is %s; it must hold at least one %s block", ToString(image),
                           ToString(hog.block));
  }
  const Checked channels =
      Checked(hog.bins) * (hog.block.width / hog.cell.width) * (hog.block.height / hog.cell.height);
  if (!channels.ok()) return InvalidArgument("the number of bins in a HOG block overflows");
  return TensorInfo::Dense(DType::kF32,
                           {(image.height - hog.block.height) / hog.block_stride.height + 1,
                            (image.width - hog.block.width) / hog.block_stride.width + 1},
                           channels.value());
}

}  // namespace tensord
