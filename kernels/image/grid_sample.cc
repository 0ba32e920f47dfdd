// grid_sample: description, shape rule and CPU plan. The taps of each place are found once, and
// serve all the channels.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/base/operator.h"
#include "kernels/image/cubic.h"

namespace tensord::ops::grid_sample {
namespace {

constexpr int kMaxAxes = 3;
constexpr int64_t kBlockChannels = 256;

struct Tap {
  int64_t offset;
  float weight;
};

// The product of the taps along the axes so far.
struct Taps {
  std::array<Tap, 64> all;
  int count = 0;
};

class Sampler {
 public:
  explicit Sampler(const OpContext& context)
      : x_(context.inputs[0]),
        coordinate_stride_(context.inputs[1].strides().back()),
        channel_stride_(context.outputs[0].strides()[1]),
        width_(context.Get<std::string>("mode") == "cubic"    ? 4
               : context.Get<std::string>("mode") == "linear" ? 2
                                                              : 1),
        reflects_(context.Get<std::string>("padding") == "reflection"),
        pads_zeros_(context.Get<std::string>("padding") == "zeros"),
        aligns_corners_(context.Get<bool>("align_corners")) {}

  int width() const { return width_; }

  // `at` has the offsets of the image, the place's coordinates and the result, and the first
  // channel.
  void Sample(const CpuOperands& operands, const Window::Offsets& at) const {
    Taps taps;
    taps.all[taps.count++] = {at[0], 1};
    for (int axis = 2; axis < x_.rank(); ++axis) {
      // Coordinates come innermost first.
      AddAxis(axis,
              LoadElement<float>(operands.inputs[1] + at[1] +
                                 (x_.rank() - 1 - axis) * coordinate_stride_),
              taps);
    }
    for (int64_t c = at[3]; c < std::min(at[3] + kBlockChannels, x_.shape()[1]); ++c) {
      const std::byte* plane = operands.inputs[0] + c * x_.strides()[1];
      float sum = 0;
      for (int i = 0; i < taps.count; ++i)
        sum += taps.all[i].weight * LoadElement<float>(plane + taps.all[i].offset);
      StoreElement(sum, operands.outputs[0] + at[2] + c * channel_stride_);
    }
  }

 private:
  // Brings a position into the image, as the padding says.
  double Pad(double position, double last) const {
    if (reflects_) {
      const double low = aligns_corners_ ? 0 : -0.5;
      const double span = last - 2 * low;
      position = span == 0
                     ? 0
                     : low + span - std::abs(std::fmod(std::abs(position - low), 2 * span) - span);
    }
    return pads_zeros_ ? position : std::clamp(position, 0.0, last);
  }

  void AddAxis(int axis, float coordinate, Taps& taps) const {
    const auto extent = static_cast<float>(x_.shape()[axis]);
    const double last = extent - 1;
    double position =
        aligns_corners_ ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
    if (width_ < 4) position = Pad(position, last);
    const double first =
        width_ == 1 ? std::nearbyint(position) : std::floor(position) - (width_ == 4 ? 1 : 0);
    const Taps before = std::exchange(taps, {});
    for (int i = 0; i < width_; ++i) {
      const double index = Pad(first + i, last);
      // This also leaves out a position that is not a number.
      if (!(index >= 0 && index <= last)) continue;
      const double distance = first + i - position;
      const double weight = width_ == 4   ? image::CubicWeight(distance, -0.75)
                            : width_ == 2 ? 1 - std::abs(distance)
                                          : 1;
      const int64_t offset =
          std::min(static_cast<int64_t>(index), x_.shape()[axis] - 1) * x_.strides()[axis];
      for (int j = 0; j < before.count; ++j)
        taps.all[taps.count++] = {before.all[j].offset + offset,
                                  before.all[j].weight * static_cast<float>(weight)};
    }
  }

  TensorInfo x_;
  int64_t coordinate_stride_;
  int64_t channel_stride_;  // In the output.
  int width_;               // Taps along an axis.
  bool reflects_;
  bool pads_zeros_;
  bool aligns_corners_;
};

Outputs Infer(const OpContext& context) {
  const TensorInfo& x = context.inputs[0];
  const TensorInfo& grid = context.inputs[1];
  const int axes = x.rank() - 2;
  if (axes < 1 || axes > kMaxAxes || x.channels() != 1 ||
      std::count(x.shape().begin() + 2, x.shape().end(), 0) > 0)
    return InvalidArgument(
        "input x is %s; it must be [N,C] and then 1 to 3 axes that are not empty", x.ToString());
  if (grid.rank() != x.rank() || grid.shape()[0] != x.shape()[0] || grid.shape().back() != axes ||
      grid.dtype() != DType::kF32 || grid.channels() != 1) {
    return InvalidArgument("input grid is %s; it must be f32 of [%d], then %d axes, then [%d]",
                           grid.ToString(), x.shape()[0], axes, axes);
  }
  Shape shape = {x.shape()[0], x.shape()[1]};
  shape.insert(shape.end(), grid.shape().begin() + 1, grid.shape().end() - 1);
  return OneOutput(x, shape);
}

CpuPlan PlanCpu(const OpContext& context, IsaSet /*isa*/) {
  const TensorInfo& x = context.inputs[0];
  const TensorInfo& grid = context.inputs[1];
  const TensorInfo& y = context.outputs[0];
  const Sampler sampler(context);
  Window places({x.offset(), grid.offset(), y.offset()});
  places.Append({y.shape()[0], {x.strides()[0], grid.strides()[0], y.strides()[0]}});
  places.Append({(y.shape()[1] + kBlockChannels - 1) / kBlockChannels, {0, 0, 0, kBlockChannels}});
  int64_t work = std::min(y.shape()[1], kBlockChannels) + 16;
  for (int i = 2; i < y.rank(); ++i, work *= sampler.width())
    places.Append({y.shape()[i], {0, grid.strides()[i - 1], y.strides()[i]}});
  const auto run = [sampler](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) { sampler.Sample(operands, at); });
  };
  return {"scalar/grid_sample", {{places, kWindowBytes / 4 / work, run}}};
}

}  // namespace

std::vector<Operator> Operators() {
  return {
      {{.name = "grid_sample",
        .help = "Samples x [N, C, ...] at the places of a grid [N, ..., axes], whose coordinates "
                "go from -1 to 1, innermost first. CPU only.",
        .inputs = {"x", "grid"},
        .attributes = {Choice("mode", "How it interpolates.", {"linear", "nearest", "cubic"}),
                       Choice("padding", "What lies beyond x.", {"zeros", "border", "reflection"}),
                       {"align_corners", AttributeType::kBool,
                        "-1 and 1 are the centres of the outer pixels, and not their edges.", false,
                        false}},
        .types = {DType::kF32}},
       Infer,
       PlanCpu}};
}

}  // namespace tensord::ops::grid_sample
