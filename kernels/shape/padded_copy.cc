#include "kernels/shape/padded_copy.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "kernels/base/move.h"
#include "kernels/shape/movement.h"

namespace tensord {
namespace {

using Mode = PaddedCopy::Mode;

constexpr std::string_view kSource =
#include "kernels/shape/padded_copy.cl.inc"
    ;

// As Params in padded_copy.cl. The axes are in the output's memory order, outermost first.
struct Params {
  struct Axis {
    bool is_plain() const { return before == 0 && count == extent; }

    int64_t extent;
    int64_t count;
    int64_t before;
    int64_t from_stride;
    int64_t to_stride;
  };

  Params(const PaddedCopy& copy, const TensorInfo& input, const TensorInfo& output)
      : mode(static_cast<int64_t>(copy.mode)),
        fill(copy.fill),
        size(SizeOf(input.dtype())),
        bytes(size),
        positions(output.num_values()),
        from_origin(input.offset()),
        to_origin(output.offset()) {
    std::vector<Axis> all = {{input.channels(), input.channels(), 0, size, size}};
    for (int i = 0; i < input.rank(); ++i) {
      const PaddedCopy::Axis& axis = copy.axes[i];
      from_origin += axis.first * input.strides()[i];
      all.push_back(
          {axis.extent, axis.count, axis.before, input.strides()[i], output.strides()[i]});
    }
    std::ranges::stable_sort(all, std::greater(),
                             [](const Axis& axis) { return std::abs(axis.to_stride); });
    for (const Axis& axis : all) {
      if (axis.is_plain() && axis.extent == 1) continue;
      Axis& outer = axes[std::max<int64_t>(rank - 1, 0)];
      if (rank > 0 && outer.is_plain() && axis.is_plain() &&
          outer.from_stride == axis.from_stride * axis.extent &&
          outer.to_stride == axis.to_stride * axis.extent) {
        outer = {outer.extent * axis.extent, outer.extent * axis.extent, 0, axis.from_stride,
                 axis.to_stride};
      } else {
        axes[rank++] = axis;
      }
    }
  }

  int64_t mode;
  uint64_t fill;
  int64_t size;   // Of a value.
  int64_t bytes;  // At a position.
  int64_t positions;
  int64_t from_origin;
  int64_t to_origin;
  int64_t rank = 0;
  std::array<Axis, kMaxRank + 1> axes = {};
};

// Output indices along one axis whose sources are evenly spaced.
struct Segment {
  int64_t length;
  int64_t source;  // Of the first, or -1 for the constant.
  int64_t step;
  int64_t period = 0;  // If not 0, the same sources come again after this many indices.
};

int64_t Modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

// The longest segment that starts at `index`. It may pass the end of the axis.
Segment SegmentAt(Mode mode, const Params::Axis& axis, int64_t index) {
  const int64_t i = index - axis.before;
  const int64_t count = axis.count;
  if (mode != Mode::kConstant && count == 1) return {axis.extent, 0, 0};
  if (mode == Mode::kWrap) return {count - Modulo(i, count), Modulo(i, count), 1, count};
  if (mode == Mode::kReflect) {
    const int64_t period = 2 * count - 2;
    const int64_t phase = Modulo(i, period);
    if (phase < count) return {count - phase, phase, 1, period};
    return {period - phase, period - phase, -1, period};
  }
  if (i >= 0 && i < count) return {count - i, i, 1};
  const int64_t edge = i < 0 ? 0 : count - 1;
  return {i < 0 ? -i : axis.extent, mode == Mode::kEdge ? edge : -1, 0};
}

// Writes one tile, as a move for each box of segments.
class TileWriter {
 public:
  TileWriter(const Params& params, const CpuOperands& operands, const Window& tile)
      : params_(params), from_(operands.inputs[0]), to_(operands.outputs[0]), tile_(tile) {
    for (int64_t d = params.rank - 1, rest = tile.origin()[0]; d >= 0; --d) {
      starts_[d] = rest % params.axes[d].extent;
      rest /= params.axes[d].extent;
    }
  }

  // `box` covers the axes before `d`.
  void Write(int d, const Window& box) const {
    if (d == params_.rank) return MoveSimd(box, params_.size, from_, to_);
    const Params::Axis& axis = params_.axes[d];
    const int64_t end = starts_[d] + tile_.dim(d).extent;
    int64_t index = starts_[d];
    const int64_t period = SegmentAt(static_cast<Mode>(params_.mode), axis, index).period;
    if (period > 0 && end - index >= 2 * period &&
        box.rank() + params_.rank - d < Window::kMaxDims) {
      const int64_t repeats = (end - index) / period;
      Window repeated = box;
      repeated.Append({repeats, {0, period * axis.to_stride}});
      WriteSegments(d, repeated, index, index + period);
      index += repeats * period;
    }
    WriteSegments(d, box, index, end);
  }

 private:
  void WriteSegments(int d, const Window& box, int64_t index, int64_t end) const {
    const Params::Axis& axis = params_.axes[d];
    while (index < end) {
      const Segment segment = SegmentAt(static_cast<Mode>(params_.mode), axis, index);
      const int64_t length = std::min(segment.length, end - index);
      Window next = box;
      next.Append({length, {segment.step * axis.from_stride, axis.to_stride}});
      next.origin()[0] += segment.source * axis.from_stride;
      next.origin()[1] += index * axis.to_stride;
      segment.source < 0 ? Fill(d + 1, next) : Write(d + 1, next);
      index += length;
    }
  }

  void Fill(int d, Window box) const {
    for (; d < params_.rank; ++d) {
      box.Append({tile_.dim(d).extent, {0, params_.axes[d].to_stride}});
      box.origin()[1] += starts_[d] * params_.axes[d].to_stride;
    }
    box.origin()[0] = 0;
    for (int i = 0; i < box.rank(); ++i) box.dim(i).strides[0] = 0;
    MoveSimd(box, params_.size, reinterpret_cast<const std::byte*>(&params_.fill), to_);
  }

  const Params& params_;
  const std::byte* from_;
  std::byte* to_;
  const Window& tile_;
  std::array<int64_t, kMaxRank + 1> starts_;
};

}  // namespace

CpuPlan PlanCpuPaddedCopy(const PaddedCopy& copy, const TensorInfo& input,
                          const TensorInfo& output) {
  CpuPlan plan = {.kernel =
                      absl::StrFormat("%s/pad_x%d", IsaName(kSimdIsa), 8 * SizeOf(input.dtype()))};
  if (output.num_elements() == 0) return plan;
  const Params params(copy, input, output);
  Window positions;
  int padded = 0;
  for (int d = 0; d < params.rank; ++d) {
    positions.Append({params.axes[d].extent});
    if (!params.axes[d].is_plain()) ++padded;
  }
  positions.MakeDense(0, 1);
  const auto run = [params](const CpuOperands& operands, const Window& tile) {
    TileWriter(params, operands, tile).Write(0, Window({params.from_origin, params.to_origin}));
  };
  // With many padded axes, a tile may fall into nearly as many boxes as it has values.
  plan.loops = {{positions, padded > 4 ? 2048 : kWindowBytes / params.size, run}};
  return plan;
}

GpuPlan PlanGpuPaddedCopy(const PaddedCopy& copy, const TensorInfo& input, const TensorInfo& output,
                          const GpuLimits& limits) {
  GpuPlan plan = {.kernel = absl::StrFormat("opencl/pad_x%d", 8 * SizeOf(input.dtype()))};
  if (output.num_elements() == 0) return plan;
  Params params(copy, input, output);
  Params::Axis& row = params.axes[std::max<int64_t>(params.rank - 1, 0)];
  const int64_t width = kGpuVectorBytes / params.size;
  if (row.is_plain() && row.from_stride == params.size && row.to_stride == params.size &&
      row.extent % width == 0) {
    row = {row.extent / width, row.extent / width, 0, kGpuVectorBytes, kGpuVectorBytes};
    params.positions /= width;
    params.bytes = kGpuVectorBytes;
  }
  GpuProgram program = MovementProgram(kSource);
  program.needs_long = false;
  plan.launches = {{.program = std::move(program),
                    .kernel = "padded_copy",
                    .operands = {kInputOperand, kOutputOperand},
                    .params = ParamBytes(params),
                    .group_size = limits.tuned_group_size,
                    .groups = CeilDiv(params.positions, limits.tuned_group_size),
                    .values_per_group = limits.tuned_group_size * params.bytes / params.size}};
  return plan;
}

}  // namespace tensord
