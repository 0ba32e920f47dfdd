#include "kernels/image/job.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "core/arithmetic.h"
#include "kernels/image/grid.h"

namespace tensord::image {
namespace {

constexpr std::string_view kSource =
#include "kernels/image/job.cl.inc"
    ;

// For a job of one type whose planes are a tensor's channels.
Grid GridOf(const Job& job) {
  const Plane& from = job.from[0];
  const Plane& to = job.to[0];
  const int last = job.channels > 1 ? 1 : 0;
  Grid grid = {DType::kF32,
               from.Row(0, job.top) + from.Column(job.left),
               to.Row(0, job.inner_top) + to.Column(job.inner_left),
               {{Axis::Identity(job.images), from.image_stride, to.image_stride},
                {job.y, from.row_stride, to.row_stride},
                {job.x, from.pixel_stride, to.pixel_stride},
                {Axis::Identity(job.channels), job.from[last].offset - from.offset,
                 job.to[last].offset - to.offset}}};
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

CpuPass BorderPass(const Job& job) {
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

// Adds the passes of a job, and returns the kernel's name.
std::string AddPasses(const Job& job, IsaSet isa, const Weights& weights, CpuPlan& plan) {
  const bool is_area = job.x.kind == Axis::kArea;
  const bool is_pixels = !is_area && job.from_size == 1;
  const std::optional<CpuPass> pass = !isa.Has(kSimdIsa) ? std::nullopt
                                      : is_area          ? AreaSimd(job)
                                      : is_pixels        ? PixelsSimd(job, weights)
                                                         : GridSimd(GridOf(job), weights);
  plan.passes.push_back(pass ? *pass : JobReference(job));
  if (!pass) return "scalar/image";
  if (!is_pixels && job.has_border()) plan.passes.push_back(BorderPass(job));
  return absl::StrCat(IsaName(kSimdIsa), "/image_", job.from_size == 1 ? "u8/" : "f32/",
                      is_area     ? "area"
                      : is_pixels ? "pixels"
                                  : "grid");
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
                     std::vector<Job> (*jobs)(const Call&)) {
  const auto plan_cpu = [jobs](const Call& call, IsaSet isa) {
    CpuPlan plan = {.kernel = "scalar/image"};
    for (const Job& job : jobs(call)) {
      if (!job.is_empty()) plan.kernel = AddPasses(job, isa, call.weights, plan);
    }
    return plan;
  };
  const auto plan_gpu = [jobs](const Call& call, const GpuLimits& limits) -> StatusOr<GpuPlan> {
    GpuPlan plan = {.kernel = "opencl/image"};
    for (const Job& job : jobs(call)) {
      if (!job.is_empty()) plan.launches.push_back(LaunchOf(job, call.inputs.size(), limits));
    }
    return plan;
  };
  return {std::move(description), std::move(infer), plan_cpu, plan_gpu};
}

}  // namespace tensord::image
