#include "kernels/image/steps.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "core/errors.h"

namespace tensord::image {
namespace {

// Bounds the time that one pixel of the output takes.
constexpr int64_t kMaxAreaRatio = 512;

struct Encoding {
  explicit Encoding(const OpContext& context) {
    if (context.Get<std::string>("matrix") == "bt709") red = 0.2126, blue = 0.0722;
    if (context.Get<std::string>("range") == "full") black = 0, luma = 1, chroma = 1;
    green = 1 - red - blue;
  }

  // The shares of the primaries in luma.
  double red = 0.299;
  double blue = 0.114;
  double green = 0;
  // Where luma starts, and how much of 255 levels it and chroma span.
  double black = 16;
  double luma = 219.0 / 255;
  double chroma = 224.0 / 255;
};

void SetRow(Job& job, int row, const std::array<double, 4>& values) {
  std::ranges::copy(values, job.matrix[row]);
}

// R, G and B, which for grey are all one plane.
std::vector<Plane> Primaries(const Picture& source) {
  std::vector<Plane> planes = source.planes;
  planes.resize(3, source.planes[0]);
  return planes;
}

// a * b / c, rounded with ties to even, and at least 1.
int64_t Scaled(int64_t a, int64_t b, int64_t c) {
  return std::max<int64_t>(std::llrint(static_cast<double>(a * b) / c), 1);
}

// The largest size within `bounds` that has the aspect of `shape`.
Size2D Within(Size2D shape, Size2D bounds) {
  if (shape.width * bounds.height >= shape.height * bounds.width)
    return {bounds.width, Scaled(shape.height, bounds.width, shape.width)};
  return {Scaled(shape.width, bounds.height, shape.height), bounds.height};
}

// One value for each channel.
StatusOr<Floats> PerChannel(const OpContext& context, std::string_view name, size_t channels) {
  Floats values = context.Get<Floats>(name);
  if (values.size() == 1) values.resize(channels, Floats::value_type{values[0]});
  if (values.size() == channels) return values;
  return InvalidArgument("%s has %d values; it must have 1, or one for each of %d channels", name,
                         values.size(), channels);
}

}  // namespace

Job ToRgb(const OpContext& context, const Picture& source, int64_t channels) {
  const Encoding e(context);
  Job job = Job::Over(source);
  job.channels = channels;
  if (channels == 1 && (source.is_yuv || source.planes.size() == 1)) {
    job.sources = 1;
  } else if (channels == 1) {
    job.sources = 3;
    job.colour = Job::kMatrix;
    SetRow(job, 0, {e.red, e.green, e.blue, 0});
  } else if (source.is_yuv) {
    job.colour = Job::kFromYuv;
    job.black = e.black;
    const double v = 2 * (1 - e.red) / e.chroma;
    const double u = 2 * (1 - e.blue) / e.chroma;
    const double factors[3][2] = {{0, v}, {-u * e.blue / e.green, -v * e.red / e.green}, {u, 0}};
    for (int c = 0; c < 3; ++c) {
      const auto [of_u, of_v] = factors[c];
      SetRow(job, c, {1 / e.luma, of_u, of_v, -e.black / e.luma - 128 * (of_u + of_v)});
    }
  } else if (job.sources != channels) {
    job.SetSources(Primaries(source));
  }
  return job;
}

std::vector<Job> ToYuv(const OpContext& context, const Picture& source, const Picture& target) {
  Job luma = Job::Over(source);
  Job chroma = luma;
  if (source.is_yuv) {
    luma.sources = 1;
    chroma.SetSources(std::span(source.planes).subspan(1));
  } else {
    const Encoding e(context);
    luma.SetSources(Primaries(source));
    luma.colour = Job::kMatrix;
    chroma = luma;
    const double u = e.chroma / (2 * (1 - e.blue));
    const double v = e.chroma / (2 * (1 - e.red));
    SetRow(luma, 0, {e.red * e.luma, e.green * e.luma, e.blue * e.luma, e.black});
    SetRow(chroma, 0, {-e.red * u, -e.green * u, (1 - e.blue) * u, 128});
    SetRow(chroma, 1, {(1 - e.red) * v, -e.green * v, -e.blue * v, 128});
  }
  luma.SetTarget(DType::kU8, std::span(target.planes).first(1));
  chroma.SetTarget(DType::kU8, std::span(target.planes).subspan(1));
  if (luma.is_empty()) return {};
  // As OpenCV: 4:2:0 takes the first pixel of each square, and 4:2:2 the mean of each pair.
  const int64_t shift_y = target.planes[1].shift_y;
  chroma.width /= 2;
  chroma.height >>= shift_y;
  chroma.x = Axis::OfImage(shift_y == 1 ? Axis::kNearest : Axis::kLinear, luma.width, chroma.width);
  chroma.y = Axis::OfImage(Axis::kNearest, luma.height, chroma.height);
  return {luma, chroma};
}

Status Crop(const Ints& region, Job& job) {
  if (region.size() != 4 || std::ranges::min(region) < 0 || region[2] > job.width - region[0] ||
      region[3] > job.height - region[1]) {
    return InvalidArgument(
        "the region is %s; it must be a left, top, width and height within the %dx%d image",
        AttributeToString(region), job.width, job.height);
  }
  job.left += region[0];
  job.top += region[1];
  job.width = region[2];
  job.height = region[3];
  job.x = Axis::Identity(job.width);
  job.y = Axis::Identity(job.height);
  return {};
}

Status Fit(const OpContext& context, std::string_view fit, Size2D size, Job& job) {
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > kMaxSide) {
    return InvalidArgument("width and height are %d and %d; each must be from 1 to %d", size.width,
                           size.height, kMaxSide);
  }
  Size2D from = {job.width, job.height};
  if (from.width == 0 || from.height == 0)
    return InvalidArgument("the image is %dx%d; it must have pixels", from.width, from.height);
  Size2D to = size;
  if (fit == "crop") {
    from = Within(size, from);
    job.left += (job.width - from.width) / 2;
    job.top += (job.height - from.height) / 2;
  } else if (fit == "letterbox") {
    to = Within(from, size);
    const double fill = context.Get<double>("fill");
    if (job.from_size == 1 && !(fill >= 0 && fill <= 255 && fill == std::floor(fill)))
      return InvalidArgument("fill is %g; it must be a whole number from 0 to 255", fill);
    job.fill = static_cast<float>(fill);
  }
  job.width = size.width;
  job.height = size.height;
  job.inner_left = (size.width - to.width) / 2;
  job.inner_top = (size.height - to.height) / 2;

  const auto& mode = context.Get<std::string>("mode");
  const bool grows = to.width > from.width || to.height > from.height;
  const Axis::Kind kind = mode == "nearest"    ? Axis::kNearest
                          : mode == "bilinear" ? Axis::kLinear
                          : grows              ? Axis::kBox
                                               : Axis::kArea;
  if (kind == Axis::kArea &&
      (from.width > to.width * kMaxAreaRatio || from.height > to.height * kMaxAreaRatio)) {
    return InvalidArgument("%dx%d would become %dx%d; area shrinks a side at most %d times",
                           from.width, from.height, to.width, to.height, kMaxAreaRatio);
  }
  job.x = Axis::OfImage(kind, from.width, to.width);
  job.y = Axis::OfImage(kind, from.height, to.height);
  return {};
}

StatusOr<double> WhiteOf(const Attributes& attributes) {
  const auto& units = std::get<std::string>(attributes.at("units"));
  if (units != "auto") return units == "levels" ? 255.0 : 1.0;
  // No set of photographs has a mean or a deviation below this, on the scale of 0 to 255.
  constexpr double kLeastLevel = 8;
  bool fractions = true;
  bool levels = true;
  for (const auto& [name, neutral] : {std::pair("mean", 0), std::pair("deviation", 1)}) {
    for (const double number : std::get<Floats>(attributes.at(name))) {
      fractions = fractions && !(std::abs(number) > 1);
      levels = levels && (number == neutral || std::abs(number) >= kLeastLevel);
    }
  }
  if (fractions || levels) return fractions ? 1.0 : 255.0;
  return InvalidArgument(
      "mean is %s and deviation %s, which leaves it open whether pixels are from 0 to 1 or from 0 "
      "to 255; set units to fractions or levels",
      absl::StrJoin(std::get<Floats>(attributes.at("mean")), ","),
      absl::StrJoin(std::get<Floats>(attributes.at("deviation")), ","));
}

StatusOr<Job> Preprocess(const OpContext& context) {
  const auto* named = context.Find<std::string>("format");
  TD_ASSIGN_OR_RETURN(const std::string format,
                      named != nullptr ? *named : PlainFormat(context.inputs[0]));
  TD_ASSIGN_OR_RETURN(const Picture source, ReadPicture(context.inputs, format));
  const auto& order = context.Get<std::string>("order");
  Job job = ToRgb(context, source, order == "grey" ? 1 : 3);
  if (const auto* region = context.Find<Ints>("region")) TD_RETURN_IF_ERROR(Crop(*region, job));
  const auto* width = context.Find<int64_t>("width");
  const auto* height = context.Find<int64_t>("height");
  const Size2D size = {width != nullptr ? *width : job.width,
                       height != nullptr ? *height : job.height};
  TD_RETURN_IF_ERROR(Fit(context, context.Get<std::string>("fit"), size, job));

  TD_ASSIGN_OR_RETURN(const Floats mean, PerChannel(context, "mean", job.channels));
  TD_ASSIGN_OR_RETURN(const Floats deviation, PerChannel(context, "deviation", job.channels));
  TD_ASSIGN_OR_RETURN(const double white, WhiteOf(context.attributes));
  for (int64_t i = 0; i < job.channels; ++i) {
    const int64_t c = order == "bgr" ? 2 - i : i;
    job.gain[c] = static_cast<float>(white / (255 * deviation[i]));
    job.bias[c] = static_cast<float>(-mean[i] / deviation[i]);
    if (std::isfinite(job.gain[c]) && std::isfinite(job.bias[c])) continue;
    return InvalidArgument("mean is %g and deviation %g; they must give finite results", mean[i],
                           deviation[i]);
  }
  return job;
}

void AimAt(const OpContext& context, const Ints& axes, Job& job) {
  const TensorInfo& output = context.outputs[0];
  const auto stride = [&](int i) {
    return axes[i] < 0 || output.shape()[axes[i]] == 1 || job.is_empty()
               ? 0
               : output.strides()[axes[i]];
  };
  std::vector<Plane> planes;
  for (int64_t c = 0; c < job.channels; ++c) {
    planes.push_back(
        {0, output.offset() + c * stride(3), stride(0), 2 * stride(1), stride(1), stride(2)});
  }
  if (context.Get<std::string>("order") == "bgr") std::ranges::reverse(planes);
  job.SetTarget(output.dtype(), planes);
}

}  // namespace tensord::image
