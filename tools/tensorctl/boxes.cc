#include "tools/tensorctl/boxes.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "tools/tensorctl/image.h"

namespace tensord {
namespace {

using Colour = std::array<uint8_t, 3>;

// Bright, and far in hue from those of the neighbouring classes.
Colour ColourOf(int64_t index) {
  constexpr double kGoldenAngle = 2.399963;
  Colour colour;
  for (int c = 0; c < 3; ++c) {
    const double wave = std::cos(static_cast<double>(index) * kGoldenAngle - c * 2 * M_PI / 3);
    colour[c] = static_cast<uint8_t>(255 * std::clamp(0.5 + wave, 0.0, 1.0));
  }
  return colour;
}

std::vector<Colour> AsRgb(const Tensor& photo) {
  const TensorInfo& info = photo.info();
  const int64_t channels = info.rank() == 3 ? info.shape()[2] : 1;
  const int64_t size = SizeOf(info.dtype());
  std::vector<Colour> pixels(info.shape()[0] * info.shape()[1]);
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    // Of 16 bits, the high byte is the last.
    for (int c = 0; c < 3; ++c)
      pixels[i][c] = photo.data<uint8_t>()[(i * channels + (channels < 3 ? 0 : c) + 1) * size - 1];
  }
  return pixels;
}

}  // namespace

void PlaceOnPhoto(const TensorInfo& photo, const SourceImage& source, const std::string& fit,
                  std::vector<Detection>& detections) {
  const double sides[] = {static_cast<double>(photo.shape()[1]),
                          static_cast<double>(photo.shape()[0])};
  const double room[] = {static_cast<double>(source.width), static_cast<double>(source.height)};
  const auto [least, greatest] = std::minmax({room[0] / sides[0], room[1] / sides[1]});
  for (int axis = 0; axis < 2; ++axis) {
    // The extent that the whole photo has in the model's input, and where it starts.
    const double extent = fit == "letterbox" ? std::max(std::nearbyint(sides[axis] * least), 1.0)
                          : fit == "crop"    ? sides[axis] * greatest
                                             : room[axis];
    const double start =
        fit == "crop" ? (room[axis] - extent) / 2 : std::floor((room[axis] - extent) / 2);
    for (Detection& one : detections) {
      for (float* x : {&one.box[axis], &one.box[axis + 2]})
        *x = static_cast<float>(std::clamp((*x - start) * sides[axis] / extent, 0.0, sides[axis]));
    }
  }
}

StatusOr<std::string> DrawBoxes(const Tensor& photo, const std::vector<Detection>& detections) {
  const int64_t height = photo.info().shape()[0];
  const int64_t width = photo.info().shape()[1];
  const int64_t line = std::max<int64_t>(2, (height + width) / 600);
  std::vector<Colour> pixels = AsRgb(photo);
  for (size_t i = detections.size(); i-- > 0;) {
    const auto edge = [&](int side) { return std::lround(detections[i].box[side]); };
    const Colour colour = ColourOf(detections[i].index);
    for (int64_t y = edge(1); y < edge(3); ++y) {
      for (int64_t x = edge(0); x < edge(2); ++x) {
        if (std::min({y - edge(1), edge(3) - 1 - y, x - edge(0), edge(2) - 1 - x}) < line)
          pixels[y * width + x] = colour;
      }
    }
  }
  TD_ASSIGN_OR_RETURN(const TensorInfo info, TensorInfo::Dense(DType::kU8, {height, width, 3}));
  return EncodePng(info, pixels.data());
}

}  // namespace tensord
