#include "kernels/image/job.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "kernels/image/grid.h"

namespace tensord::image {
namespace {

constexpr std::string_view kSource =
#include "kernels/image/job.cl.inc"
    ;

// The step from each plane to the next, if they are the channels of a plain tensor.
std::optional<int64_t> ChannelStride(std::span<const Plane> planes) {
  const int64_t stride = planes.size() > 1 ? planes[1].offset - planes[0].offset : 0;
  Plane wanted = planes[0];
  wanted.pair_stride = 2 * wanted.row_stride;
  wanted.operand = wanted.shift_x = wanted.shift_y = 0;
  for (const Plane& plane : planes) {
    if (plane != wanted) return std::nullopt;
    wanted.offset += stride;
  }
  return stride;
}

// The job as a Grid, without its border, if it works on floats or only moves bytes.
std::optional<Grid> GridOf(const Job& job) {
  const bool moves_bytes = job.to_size == 1 && job.colour == Job::kSame && !job.has_border() &&
                           job.sources == job.channels && job.x.kind == Axis::kNearest &&
                           job.y.kind == Axis::kNearest;
  if (job.from_size == 1 && !moves_bytes) return std::nullopt;
  const std::optional<int64_t> from_step = ChannelStride(std::span(job.from, job.channels));
  const std::optional<int64_t> to_step = ChannelStride(std::span(job.to, job.channels));
  if (!from_step || !to_step) return std::nullopt;
  // The target's channels should rise in memory.
  const bool reversed = *to_step < 0;
  const int64_t sign = reversed ? -1 : 1;
  const Plane& from = job.from[reversed ? job.channels - 1 : 0];
  const Plane& to = job.to[reversed ? job.channels - 1 : 0];
  Grid grid = {job.from_size == 1 ? DType::kU8 : DType::kF32,
               from.Row(0, job.top) + from.Column(job.left),
               to.Row(0, job.inner_top) + to.Column(job.inner_left),
               {{Axis::Identity(job.images), from.image_stride, to.image_stride},
                {job.y, from.row_stride, to.row_stride},
                {job.x, from.pixel_stride, to.pixel_stride},
                {Axis::Identity(job.channels), sign * *from_step, sign * *to_step}}};
  grid.Simplify();
  return grid;
}

template <typename T>
void FillColumns(const Job& job, std::byte* output, const Window::Offsets& at, int64_t begin,
                 int64_t end) {
  const T value = static_cast<T>(job.fill);
  for (const Plane& plane : std::span(job.to, job.channels)) {
    std::byte* row = output + plane.Row(at[0], at[1]);
    const int64_t stride = plane.pixel_stride;
    for (int64_t x = begin; x < end; ++x) std::memcpy(row + x * stride, &value, sizeof(T));
  }
}

ParallelLoop BorderLoop(const Job& job) {
  const auto run = [job, fill = job.to_size == 1 ? FillColumns<uint8_t> : FillColumns<float>](
                       const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const bool inner = at[1] >= job.inner_top && at[1] < job.inner_top + job.y.out;
      fill(job, operands.outputs[0], at, 0, job.inner_left);
      fill(job, operands.outputs[0], at, job.inner_left + (inner ? job.x.out : 0), job.width);
    });
  };
  Window rows;
  rows.Append({job.images, {1, 0}});
  rows.Append({job.height, {0, 1}});
  return {rows, CeilDiv(kWindowBytes, job.width * job.channels), run};
}

// Adds the parallel loops of a vector kernel and returns its strategy, or returns null if none
// serves.
const char* AddSimdLoops(const Job& job, const Weights& weights, std::vector<ParallelLoop>& loops) {
  const auto add = [&](std::optional<ParallelLoop> loop, bool makes_border) {
    if (!loop) return false;
    loops.push_back(*std::move(loop));
    if (!makes_border && job.has_border()) loops.push_back(BorderLoop(job));
    return true;
  };
  if (job.x.kind == Axis::kArea) return add(AreaSimd(job), false) ? "area" : nullptr;
  // Pixels of 8 bits are blended faster in fixed point.
  const std::optional<Grid> grid = GridOf(job);
  if (grid && (job.from_size > 1 || !grid->blends()) && add(GridSimd(*grid, weights), false))
    return "grid";
  return job.from_size == 1 && add(PixelsSimd(job, weights), true) ? "lines" : nullptr;
}

GpuLaunch LaunchOf(const Job& job, int inputs, const GpuLimits& limits) {
  const auto taps = [](const Axis& axis) {
    return axis.kind == Axis::kArea ? axis.in / axis.out + 1 : axis.kind == Axis::kNearest ? 1 : 2;
  };
  using enum GpuOperand::Kind;
  return {.program = {TypeOptions(DType::kU8), {AxisSource(), kSource}},
          .kernel = "image",
          .operands = {{kInput, 0}, {kInput, 1 % inputs}, {kInput, 2 % inputs}, {kOutput}},
          .params = {reinterpret_cast<const char*>(&job), sizeof(job)},
          .group_size = limits.tuned_group_size,
          .groups = CeilDiv(job.images * job.height * job.width, limits.tuned_group_size),
          .values_per_group =
              limits.tuned_group_size * (job.sources * taps(job.x) * taps(job.y) + job.channels)};
}

}  // namespace

Job Job::Over(const Picture& source) {
  Job job = {.images = source.images,
             .from_size = SizeOf(source.dtype),
             .x = Axis::Identity(source.width),
             .y = Axis::Identity(source.height),
             .width = source.width,
             .height = source.height};
  job.SetSources(source.planes);
  return job;
}

void Job::SetSources(std::span<const Plane> planes) {
  TD_DCHECK(std::ssize(planes) <= kMaxChannels);
  sources = std::ssize(planes);
  std::ranges::copy(planes, from);
}

void Job::SetTarget(DType dtype, std::span<const Plane> planes) {
  to_size = SizeOf(dtype);
  channels = std::ssize(planes);
  for (int64_t c = 0; c < channels; ++c) {
    to[c] = planes[c];
    to[c].shift_x = to[c].shift_y = 0;
  }
}

Operator JobOperator(OperatorDescription description, decltype(Operator::infer) infer,
                     std::vector<Job> (*jobs)(const OpContext&)) {
  const auto plan_cpu = [jobs](const OpContext& context, IsaSet isa) {
    CpuPlan plan = {.kernel = "scalar/image"};
    for (const Job& job : jobs(context)) {
      if (job.is_empty()) continue;
      const char* strategy =
          isa.Has(kSimdIsa) ? AddSimdLoops(job, context.weights, plan.loops) : nullptr;
      if (strategy == nullptr) {
        plan.loops.push_back(JobReference(job));
      } else {
        plan.kernel = absl::StrCat(IsaName(kSimdIsa),
                                   job.from_size == 1 ? "/image_u8/" : "/image_f32/", strategy);
      }
    }
    return plan;
  };
  const auto plan_gpu = [jobs](const OpContext& context,
                               const GpuLimits& limits) -> StatusOr<GpuPlan> {
    GpuPlan plan = {.kernel = "opencl/image"};
    for (const Job& job : jobs(context)) {
      if (!job.is_empty()) plan.launches.push_back(LaunchOf(job, context.inputs.size(), limits));
    }
    return plan;
  };
  return {std::move(description), std::move(infer), plan_cpu, plan_gpu};
}

}  // namespace tensord::image
