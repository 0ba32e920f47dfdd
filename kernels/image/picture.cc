#include "kernels/image/picture.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tensord::image {
namespace {

struct Format {
  enum Kind : uint8_t { kPacked, k422, k420 };

  std::string_view name;
  Kind kind;
  int channels;  // Of the first tensor.
  int tensors;
  bool swapped;  // B is before R, V before U, or chroma before luma.
};

constexpr Format kFormats[] = {
    {"rgb", Format::kPacked, 3, 1, false},  {"bgr", Format::kPacked, 3, 1, true},
    {"rgba", Format::kPacked, 4, 1, false}, {"bgra", Format::kPacked, 4, 1, true},
    {"grey", Format::kPacked, 1, 1, false}, {"nv12", Format::k420, 1, 2, false},
    {"nv21", Format::k420, 1, 2, true},     {"iyuv", Format::k420, 1, 3, false},
    {"yuyv", Format::k422, 2, 1, false},    {"uyvy", Format::k422, 2, 1, true},
};

const Format& FormatOf(std::string_view name) {
  return *std::ranges::find(kFormats, name, &Format::name);
}

// Reads a tensor as interleaved channels. The height is not checked yet, since the rows may hold
// several planes.
StatusOr<Picture> ReadChannels(const TensorInfo& tensor) {
  if (tensor.quantization())
    return InvalidArgument("the image %s is quantized; it must not be", tensor.ToString());
  Shape shape = tensor.shape();
  std::vector<int64_t> strides = tensor.strides();
  if (tensor.channels() > 1 || tensor.rank() == 2) {
    shape.push_back(tensor.channels());
    strides.push_back(SizeOf(tensor.dtype()));
  }
  if ((shape.size() != 3 && shape.size() != 4) || shape.back() < 1 || shape.back() > kMaxChannels) {
    return InvalidArgument(
        "the image is %s; it must be [H,W], [H,W,C] or [N,H,W,C], with 1 to 4 channels",
        tensor.ToString());
  }
  Picture picture = {.dtype = tensor.dtype(), .is_batch = shape.size() == 4};
  if (!picture.is_batch) {
    shape.insert(shape.begin(), 1);
    strides.insert(strides.begin(), 0);
  }
  // The stride of an axis of extent 1, or of an empty tensor, may be any number, so it is cleared.
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1 || tensor.num_elements() == 0) strides[i] = 0;
  }
  picture.images = shape[0];
  picture.height = shape[1];
  picture.width = shape[2];
  for (int64_t c = 0; c < shape[3]; ++c) {
    picture.planes.push_back(
        {0, tensor.offset() + c * strides[3], strides[0], 2 * strides[1], strides[1], strides[2]});
  }
  return picture;
}

// The samples of even and of odd columns.
std::vector<Plane> Unzip(Plane plane) {
  const int64_t odd = plane.offset + plane.pixel_stride;
  plane.pixel_stride *= 2;
  std::vector<Plane> planes = {plane, plane};
  planes[1].offset = odd;
  return planes;
}

StatusOr<Picture> ReadTensor(const TensorInfo& tensor, const Format& format, int channels) {
  if (tensor.dtype() != DType::kU8)
    return InvalidArgument("the image is %s; as %s it must be u8", tensor.ToString(), format.name);
  TD_ASSIGN_OR_RETURN(Picture picture, ReadChannels(tensor));
  // Pairs may be given as a row of bytes.
  if (channels == 2 && picture.planes.size() == 1 && picture.width % 2 == 0) {
    picture.width /= 2;
    picture.planes = Unzip(picture.planes[0]);
  }
  if (std::ssize(picture.planes) == channels) return picture;
  return InvalidArgument("%s has %d channels; in %s it must have %d", tensor.ToString(),
                         picture.planes.size(), format.name, channels);
}

// Finds the chroma below the luma, where OpenCV has it.
Status SplitRows(const TensorInfo& tensor, const Format& format, Picture& picture) {
  if (picture.height % 3 != 0 || picture.width % 2 != 0) {
    return InvalidArgument("the image is %s; %s in one tensor must be [H*3/2,W], with H and W even",
                           tensor.ToString(), format.name);
  }
  picture.height = picture.height / 3 * 2;
  Plane u = picture.planes[0];
  const int64_t row = u.row_stride;
  u.offset += picture.height * row;
  if (format.tensors == 2) {
    for (const Plane& plane : Unzip(u)) picture.planes.push_back(plane);
    return {};
  }
  u.pair_stride = row;
  u.row_stride = picture.width / 2 * u.pixel_stride;
  Plane v = u;
  v.offset = u.Row(0, picture.height / 2);
  v.row_stride = u.Row(0, picture.height / 2 + 1) - v.offset;
  picture.planes.insert(picture.planes.end(), {u, v});
  return {};
}

Status AddChroma(std::span<const TensorInfo> tensors, const Format& format, Picture& picture) {
  const int64_t height = CeilDiv(picture.height, 2);
  const int64_t width = CeilDiv(picture.width, 2);
  const int channels = format.tensors == 2 ? 2 : 1;
  for (size_t i = 1; i < tensors.size(); ++i) {
    TD_ASSIGN_OR_RETURN(const Picture chroma, ReadTensor(tensors[i], format, channels));
    if (chroma.images != picture.images || chroma.height != height || chroma.width != width) {
      return InvalidArgument("a chroma plane is %s; for the luma %s it must be %s",
                             tensors[i].ToString(), tensors[0].ToString(),
                             ShapeToString(picture.ShapeFor(height, width, channels)));
    }
    for (const Plane& plane : chroma.planes) picture.planes.emplace_back(plane).operand = i;
  }
  return {};
}

Status CheckSides(const Picture& picture) {
  if (std::max(picture.width, picture.height) <= kMaxSide) return {};
  return InvalidArgument("the image is %dx%d; a side may be at most %d", picture.width,
                         picture.height, kMaxSide);
}

}  // namespace

Shape Picture::ShapeFor(int64_t rows, int64_t columns, int64_t channels) const {
  if (is_batch) return {images, rows, columns, channels};
  return channels == 1 ? Shape{rows, columns} : Shape{rows, columns, channels};
}

std::vector<std::string> FormatNames() {
  std::vector<std::string> names;
  for (const Format& format : kFormats) names.emplace_back(format.name);
  return names;
}

StatusOr<Picture> ReadPicture(const TensorInfo& tensor) {
  TD_ASSIGN_OR_RETURN(Picture picture, ReadChannels(tensor));
  TD_RETURN_IF_ERROR(CheckSides(picture));
  return picture;
}

StatusOr<Picture> ReadPicture(std::span<const TensorInfo> tensors, std::string_view name) {
  const Format& format = FormatOf(name);
  if (tensors.size() != 1 && std::ssize(tensors) != format.tensors) {
    return InvalidArgument("%d inputs were given; %s takes 1%s", tensors.size(), name,
                           format.tensors > 1 ? absl::StrFormat(" or %d", format.tensors) : "");
  }
  TD_ASSIGN_OR_RETURN(Picture picture, ReadTensor(tensors[0], format, format.channels));
  std::vector<Plane>& planes = picture.planes;
  picture.is_yuv = format.kind != Format::kPacked;
  if (format.kind == Format::kPacked) {
    if (format.swapped) std::swap(planes[0], planes[2]);
  } else if (format.kind == Format::k422) {
    if (picture.width % 2 != 0)
      return InvalidArgument("the width is %d; %s needs an even one", picture.width, name);
    const std::vector<Plane> chroma = Unzip(planes[format.swapped ? 0 : 1]);
    planes = {planes[format.swapped ? 1 : 0], chroma[0], chroma[1]};
    planes[1].shift_x = planes[2].shift_x = 1;
  } else {
    TD_RETURN_IF_ERROR(tensors.size() == 1 ? SplitRows(tensors[0], format, picture)
                                           : AddChroma(tensors, format, picture));
    if (format.swapped) std::swap(planes[1], planes[2]);
    planes[1].shift_x = planes[2].shift_x = planes[1].shift_y = planes[2].shift_y = 1;
  }
  TD_RETURN_IF_ERROR(CheckSides(picture));
  return picture;
}

StatusOr<Shape> ShapeOfFormat(const Picture& like, std::string_view name) {
  const Format& format = FormatOf(name);
  const bool is_420 = format.kind == Format::k420;
  if ((format.kind != Format::kPacked && like.width % 2 != 0) || (is_420 && like.height % 2 != 0)) {
    return InvalidArgument("the image is %dx%d; %s needs an even width%s", like.width, like.height,
                           name, is_420 ? " and height" : "");
  }
  return like.ShapeFor(is_420 ? like.height / 2 * 3 : like.height, like.width, format.channels);
}

StatusOr<std::string> PlainFormat(const TensorInfo& tensor) {
  TD_ASSIGN_OR_RETURN(const Picture picture, ReadChannels(tensor));
  const size_t channels = picture.planes.size();
  if (channels == 2)
    return InvalidArgument("the image %s has 2 channels; format must be given", tensor.ToString());
  return std::string(channels == 1 ? "grey" : channels == 3 ? "rgb" : "rgba");
}

}  // namespace tensord::image
