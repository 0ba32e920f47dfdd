// The scalar reference of a Job, in doubles. It defines the results of the image operators.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "kernels/image/job.h"

namespace tensord::image {
namespace {

using Pixel = std::array<double, kMaxChannels>;

double Level(double value) { return std::clamp(std::floor(value + 0.5), 0.0, 255.0); }

Pixel Convert(const Job& job, const CpuOperands& operands, int64_t image, int64_t y, int64_t x) {
  Pixel source = {0, 0, 0, 255};
  for (int64_t s = 0; s < job.sources; ++s) {
    const Plane& plane = job.from[s];
    const std::byte* at = operands.inputs[plane.operand] + plane.Row(image, y) + plane.Column(x);
    float value = std::to_integer<uint8_t>(*at);
    if (job.from_size == sizeof(float)) std::memcpy(&value, at, sizeof(float));
    source[s] = value;
  }
  if (job.colour == Job::kSame) return source;
  source[0] = std::max<double>(source[0], job.black);
  Pixel pixel = source;
  for (int c = 0; c < 3; ++c) {
    const float* row = job.matrix[c];
    pixel[c] = Level(row[0] * source[0] + row[1] * source[1] + row[2] * source[2] + row[3]);
  }
  return pixel;
}

// Calls visit(source, weight) for each source of a position.
template <typename Visit>
void ForEachTap(const Axis& axis, int64_t position, Visit visit) {
  if (axis.kind == Axis::kArea) {
    for (int64_t i = axis.First(position); i < axis.End(position); ++i)
      visit(i, axis.Share(position, i));
    return;
  }
  const Tap tap = axis.At(position);
  visit(tap.index, 1.0 - tap.weight);
  if (tap.weight != 0) visit(tap.index + 1, tap.weight);
}

Pixel Resample(const Job& job, const CpuOperands& operands, int64_t image, int64_t y, int64_t x) {
  if (y < 0 || y >= job.y.out || x < 0 || x >= job.x.out)
    return {job.fill, job.fill, job.fill, job.fill};
  Pixel sum = {};
  ForEachTap(job.y, y, [&](int64_t row, double row_weight) {
    ForEachTap(job.x, x, [&](int64_t column, double weight) {
      const Pixel pixel = Convert(job, operands, image, job.top + row, job.left + column);
      for (int c = 0; c < kMaxChannels; ++c) sum[c] += pixel[c] * row_weight * weight;
    });
  });
  if (job.from_size == 1) std::ranges::transform(sum, sum.begin(), Level);
  return sum;
}

}  // namespace

ParallelLoop JobReference(const Job& job) {
  const auto run = [job](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const auto [image, y, x, unused] = at;
      const Pixel pixel = Resample(job, operands, image, y - job.inner_top, x - job.inner_left);
      for (int64_t c = 0; c < job.channels; ++c) {
        std::byte* to = operands.outputs[0] + job.to[c].Row(image, y) + job.to[c].Column(x);
        if (job.to_size == 1) {
          *to = static_cast<std::byte>(static_cast<uint8_t>(pixel[c]));
        } else {
          const auto value = static_cast<float>(pixel[c] * job.gain[c] + job.bias[c]);
          std::memcpy(to, &value, sizeof(value));
        }
      }
    });
  };
  Window pixels;
  pixels.Append({job.images, {1, 0, 0}});
  pixels.Append({job.height, {0, 1, 0}});
  pixels.Append({job.width, {0, 0, 1}});
  const int64_t taps =
      job.x.kind == Axis::kArea ? (job.x.in / job.x.out + 1) * (job.y.in / job.y.out + 1) : 4;
  return {pixels, CeilDiv(kWindowBytes / 32, taps), run};
}

}  // namespace tensord::image
