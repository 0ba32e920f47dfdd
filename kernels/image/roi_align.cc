// roi_align: description, shape rule and CPU plan.
#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/base/operator.h"

namespace tensord::ops::roi_align {
namespace {

constexpr int64_t kMaxSamples = 256;
constexpr int64_t kMaxExtent = int64_t{1} << 16;

// The two pixels around a sample, along one axis.
struct Sample {
  int64_t offsets[2];
  float weights[2];
};

// The samples of a bin along one axis. Those outside the image are counted, but not listed.
struct Samples {
  std::vector<Sample> inside;
  double count = 0;
};

class Aligner {
 public:
  explicit Aligner(const OpContext& context)
      : x_(context.inputs[0]),
        boxes_(context.inputs[1]),
        images_(context.inputs[2]),
        y_(context.outputs[0]),
        scale_(static_cast<float>(context.Get<double>("scale"))),
        ratio_(context.Get<int64_t>("samples")),
        is_aligned_(context.Get<bool>("half_pixel")),
        takes_max_(context.Get<std::string>("mode") == "max") {}

  // One bin of a box, for some channels.
  void Pool(const CpuOperands& operands, int64_t box, int64_t bin, int64_t first,
            int64_t count) const {
    const int64_t row = bin / y_.shape()[3];
    const int64_t column = bin % y_.shape()[3];
    const auto image =
        LoadAs<int64_t>(images_.dtype(), operands.inputs[2] + OffsetAt(images_, {box}));
    const bool has_image = image >= 0 && image < x_.shape()[0];
    const Samples down = has_image ? SamplesOf(operands, box, 2, row) : Samples();
    const Samples across = has_image ? SamplesOf(operands, box, 3, column) : Samples();
    const double samples = down.count * across.count;
    const bool is_inside =
        samples > 0 && static_cast<double>(down.inside.size() * across.inside.size()) == samples;
    for (int64_t c = first; c < first + count; ++c) {
      float result = takes_max_ && is_inside ? -HUGE_VALF : 0;
      for (const Sample& y : down.inside) {
        for (const Sample& x : across.inside) {
          for (int corner = 0; corner < 4; ++corner) {
            const int64_t at = x_.offset() + image * x_.strides()[0] + c * x_.strides()[1] +
                               y.offsets[corner / 2] + x.offsets[corner % 2];
            const float term = y.weights[corner / 2] * x.weights[corner % 2] *
                               LoadElement<float>(operands.inputs[0] + at);
            result = takes_max_ ? std::max(result, term) : result + term;
          }
        }
      }
      StoreElement(takes_max_ ? result : result / static_cast<float>(std::max(samples, 1.0)),
                   operands.outputs[0] + OffsetAt(y_, {box, c, row, column}));
    }
  }

 private:
  Samples SamplesOf(const CpuOperands& operands, int64_t box, int axis, int64_t bin) const {
    const auto edge = [&](int corner) {
      const int64_t at = OffsetAt(boxes_, {box, 2 * corner + 3 - axis});
      return LoadElement<float>(operands.inputs[1] + at) * scale_ - (is_aligned_ ? 0.5F : 0);
    };
    const float begin = edge(0);
    const float length = is_aligned_ ? edge(1) - begin : std::max(edge(1) - begin, 1.0F);
    const double size = length / static_cast<float>(y_.shape()[axis]);
    Samples samples = {.count = ratio_ > 0 ? static_cast<double>(ratio_) : std::ceil(size)};
    if (!(samples.count >= 1 && samples.count <= 0x1p40)) return {};
    const double start = begin + static_cast<double>(bin) * size;
    const double step = size / samples.count;
    const int64_t extent = x_.shape()[axis];
    // Without a ratio, samples are at least half a pixel apart, so only so many can be inside.
    const double skipped = ratio_ > 0 ? 0 : std::max(std::floor((-1 - start) / step) - 1, 0.0);
    const auto most =
        static_cast<int64_t>(std::min(samples.count, static_cast<double>(2 * extent + 8 + ratio_)));
    for (int64_t i = 0; i < most && skipped + static_cast<double>(i) < samples.count; ++i) {
      const double position = start + (skipped + static_cast<double>(i) + 0.5) * step;
      if (!(position >= -1 && position <= static_cast<double>(extent))) continue;
      const double inside = std::clamp(position, 0.0, static_cast<double>(extent - 1));
      const auto low = static_cast<int64_t>(inside);
      const auto weight = static_cast<float>(inside - static_cast<double>(low));
      samples.inside.push_back(
          {{low * x_.strides()[axis], std::min(low + 1, extent - 1) * x_.strides()[axis]},
           {1 - weight, weight}});
    }
    return samples;
  }

  TensorInfo x_;
  TensorInfo boxes_;
  TensorInfo images_;
  TensorInfo y_;
  float scale_;
  int64_t ratio_;
  bool is_aligned_;
  bool takes_max_;
};

Outputs Infer(const OpContext& context) {
  const TensorInfo& x = context.inputs[0];
  const TensorInfo& boxes = context.inputs[1];
  const TensorInfo& images = context.inputs[2];
  if (x.rank() != 4 || x.channels() != 1 || std::min(x.shape()[2], x.shape()[3]) < 1 ||
      x.shape()[2] * x.shape()[3] > kMaxExtent * kMaxSamples) {
    return InvalidArgument("input x is %s; it must be [N,C,H,W], with from 1 to 2^24 pixels",
                           x.ToString());
  }
  if (images.rank() != 1 || !IsInteger(images.dtype()) || boxes.dtype() != DType::kF32 ||
      boxes.shape() != Shape{images.shape()[0], 4} || boxes.channels() * images.channels() != 1) {
    return InvalidArgument(
        "its boxes are %s and their images %s; they must be f32[R,4] and R integers",
        boxes.ToString(), images.ToString());
  }
  const int64_t height = context.Get<int64_t>("height");
  const int64_t width = context.Get<int64_t>("width");
  const int64_t samples = context.Get<int64_t>("samples");
  if (std::min(height, width) < 1 || std::max(height, width) > kMaxExtent || samples < 0 ||
      samples > kMaxSamples)
    return InvalidArgument("height and width must be from 1 to 2^16, and samples from 0 to %d",
                           kMaxSamples);
  return OneOutput(x, {images.shape()[0], x.shape()[1], height, width});
}

CpuPlan PlanCpu(const OpContext& context, IsaSet /*isa*/) {
  const Shape& in = context.inputs[0].shape();
  const Shape& out = context.outputs[0].shape();
  Window bins;
  bins.Append({out[0], {1}});
  bins.Append({out[2] * out[3], {0, 1}});
  bins.Append({out[1], {0, 0, 1}});
  // A bin may be as large as the image, but is usually a small part of a box within it.
  const int64_t ratio = context.Get<int64_t>("samples");
  const int64_t samples = ratio > 0 ? ratio * ratio : in[2] * in[3] / (out[2] * out[3]) + 1;
  const auto run = [aligner = Aligner(context)](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(1, [&](const Window::Offsets& at) {
      aligner.Pool(operands, at[0], at[1], at[2], tile.inner().extent);
    });
  };
  return {"scalar/roi_align",
          {{bins, std::clamp<int64_t>(kWindowBytes / 8 / samples, 1, 1024), run}}};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  return {{{.name = "roi_align",
            .help = "Pools each box [R, 4] of x1, y1, x2, y2 into bins, from the image of x [N, C, "
                    "H, W] that `images` names; one out of range gives zeros. CPU only.",
            .inputs = {"x", "boxes", "images"},
            .attributes =
                {{"height", kInt, "Of the result, in bins.", false, int64_t{1}},
                 {"width", kInt, "Of the result, in bins.", false, int64_t{1}},
                 {"scale", kFloat, "From the boxes' units to pixels.", false, 1.0},
                 {"samples", kInt, "Along each side of a bin. With 0, about one for each pixel.",
                  false, int64_t{0}},
                 Choice("mode", "How a bin's samples are pooled.", {"average", "max"}),
                 {"half_pixel", kBool, "Whether a pixel's centre is at a half.", false, true}},
            .types = {DType::kF32}},
           Infer,
           PlanCpu}};
}

}  // namespace tensord::ops::roi_align
