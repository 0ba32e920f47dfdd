#include "tools/tensorctl/picture.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "tools/tensorctl/image.h"
#include "tools/tensorctl/numbers.h"

namespace tensord {
namespace {

// Row by row, with the channels of a pixel adjacent.
struct Pixels {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;
  std::vector<float> values;
};

// Whether scaling `source` and rounding could give this size.
bool HasProportions(int64_t height, int64_t width, const SourceImage& source) {
  const auto rows = static_cast<double>(source.height);
  const auto columns = static_cast<double>(source.width);
  return std::abs(height * columns - width * rows) < std::max(rows, columns);
}

bool AreChannelsLast(const Shape& shape, const SourceImage& source) {
  if (shape[0] == 1) return false;
  if (shape[2] <= 4) return true;
  const bool fits_last = HasProportions(shape[0], shape[1], source);
  const bool fits_first = HasProportions(shape[1], shape[2], source);
  return fits_last != fits_first ? fits_last : source.channels_last;
}

StatusOr<Pixels> ToPixels(const Tensor& dense, const SourceImage& source) {
  const TensorInfo& info = dense.info();
  Shape shape = info.shape();
  if (info.channels() > 1) shape.push_back(info.channels());
  while (shape.size() > 3 && shape[0] == 1) shape.erase(shape.begin());
  std::vector<float> values = ToFloats(dense);
  if (shape.size() < 2 || shape.size() > 3 || values.empty())
    return InvalidArgument("it must be one image of real numbers: [H,W], [H,W,C] or [C,H,W]");
  if (shape.size() == 2) return Pixels{shape[0], shape[1], 1, std::move(values)};
  if (AreChannelsLast(shape, source))
    return Pixels{shape[0], shape[1], shape[2], std::move(values)};
  Pixels pixels = {shape[1], shape[2], shape[0], std::vector<float>(values.size())};
  const int64_t area = pixels.height * pixels.width;
  for (int64_t i = 0; i < std::ssize(values); ++i)
    pixels.values[i % area * pixels.channels + i / area] = values[i];
  return pixels;
}

// Of the finite values. With none, the lowest is above the highest.
std::pair<float, float> RangeOf(const std::vector<float>& values) {
  float lowest = INFINITY;
  float highest = -INFINITY;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return {lowest, highest};
}

// Saves (value - black) * gain, rounded and clamped. NaN is black.
template <typename Level>
StatusOr<std::string> Encode(const Pixels& pixels, double black, double gain,
                             std::string_view palette = {}) {
  if (pixels.channels > 4)
    return InvalidArgument("it has %d channels; an image has at most 4", pixels.channels);
  std::vector<Level> levels;
  levels.reserve(pixels.values.size());
  for (const float value : pixels.values) {
    const double level = std::fmax((value - black) * gain, 0);
    levels.push_back(static_cast<Level>(std::lround(std::fmin(level, HighestOf(kDTypeOf<Level>)))));
  }
  TD_ASSIGN_OR_RETURN(
      const TensorInfo info,
      TensorInfo::Dense(kDTypeOf<Level>, {pixels.height, pixels.width, pixels.channels}));
  return EncodePng(info, levels.data(), palette);
}

// The bits of a class go in turn to red, green and blue, highest first, so that neighbours differ.
std::string ClassColours() {
  std::string palette(size_t{256} * 3, '\0');
  for (int index = 0; index < 256; ++index) {
    for (int bit = 0; bit < 8; ++bit) {
      char& colour = palette[index * 3 + bit % 3];
      colour = static_cast<char>(colour | (index >> bit & 1) << (7 - bit / 3));
    }
  }
  return palette;
}

StatusOr<std::string> EncodeMask(const Pixels& pixels) {
  if (pixels.channels != 1)
    return InvalidArgument("it has %d channels; a mask has one", pixels.channels);
  const auto [lowest, highest] = RangeOf(pixels.values);
  if (lowest < 0 || highest > 65535)
    return InvalidArgument("it holds %.0f; a mask's classes are from 0 to 65535",
                           lowest < 0 ? lowest : highest);
  return highest > 255 ? Encode<uint16_t>(pixels, 0, 1)
                       : Encode<uint8_t>(pixels, 0, 1, ClassColours());
}

// The best class of each pixel. A single channel is taken as the probability of class 1 if all
// values lie in [0, 1], and otherwise as its logit.
Pixels BestClasses(const Pixels& scores) {
  const auto [lowest, highest] = RangeOf(scores.values);
  const float threshold = lowest >= 0 && highest <= 1 ? 0.5F : 0;
  Pixels mask = {scores.height, scores.width};
  for (auto at = scores.values.begin(); at != scores.values.end(); at += scores.channels) {
    const int64_t best = scores.channels == 1 ? static_cast<int64_t>(*at > threshold)
                                              : std::max_element(at, at + scores.channels) - at;
    mask.values.push_back(static_cast<float>(best));
  }
  return mask;
}

// Guesses whether the values are meant as 0 to 1 or as 0 to 255, and otherwise stretches them from
// black to white. Networks overshoot the range that they were trained for, so each range has a
// margin.
StatusOr<std::string> EncodeFloats(const Pixels& pixels) {
  const auto [lowest, highest] = RangeOf(pixels.values);
  if (lowest >= -0.25 && highest <= 1.25) return Encode<uint8_t>(pixels, 0, 255);
  if (lowest == highest || (lowest >= -64 && highest > 64 && highest <= 320))
    return Encode<uint8_t>(pixels, 0, 1);
  return Encode<uint8_t>(pixels, lowest, 255 / (static_cast<double>(highest) - lowest));
}

StatusOr<std::string> Draw(const Tensor& dense, const PictureOptions& options) {
  TD_ASSIGN_OR_RETURN(const Pixels pixels, ToPixels(dense, options.source));
  const DType dtype = dense.info().dtype();
  if (IsFloat(dtype)) {
    const bool is_image = !options.mask && (pixels.channels == 1 || pixels.channels == 3);
    return is_image ? EncodeFloats(pixels) : EncodeMask(BestClasses(pixels));
  }
  if (options.mask) return EncodeMask(pixels.channels == 1 ? pixels : BestClasses(pixels));
  if (dtype == DType::kBool) return Encode<uint8_t>(pixels, 0, 255);
  if (dtype == DType::kU8) return Encode<uint8_t>(pixels, 0, 1);
  return dtype == DType::kU16 ? Encode<uint16_t>(pixels, 0, 1) : EncodeMask(pixels);
}

}  // namespace

StatusOr<std::string> ToPicture(const Tensor& dense, const PictureOptions& options) {
  StatusOr<std::string> file = Draw(dense, options);
  if (file.ok()) return file;
  return file.status().In(dense.info().ToString() + " makes no picture, so save it as .npy");
}

}  // namespace tensord
