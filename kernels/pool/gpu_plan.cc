// The OpenCL plan of max_pool and average_pool. The kernel is in pooling.cl.
#include "absl/strings/str_format.h"
#include "kernels/base/moves.h"
#include "kernels/pool/pooling.h"

namespace tensord {
namespace {

constexpr std::string_view kSource =
#include "kernels/pool/pooling.cl.inc"
    ;

// As Params in pooling.cl.
struct Params {
  std::array<PoolAxis, 3> axes;
  int64_t kind;
  int64_t items;
  int64_t width;
  int64_t channels_last;
  int64_t channels;
  int64_t origin[2];
  int64_t image_strides[2];
  int64_t channel_strides[2];
};

}  // namespace

GpuPlan PlanGpuPooling(const Pooling& pooling, const TensorInfo& input, const TensorInfo& output,
                       const GpuLimits& limits) {
  const int64_t size = SizeOf(input.dtype());
  const int64_t channels = input.shape()[1];
  const bool channels_last = input.strides()[1] == size;
  const int64_t width = channels_last && output.strides()[1] == size && channels % 4 == 0 ? 4 : 1;
  const Params params = {pooling.axes,
                         static_cast<int64_t>(pooling.kind),
                         output.num_elements() / width,
                         width,
                         channels_last ? 1 : 0,
                         channels / width,
                         {input.offset(), output.offset()},
                         {input.strides()[0], output.strides()[0]},
                         {input.strides()[1] * width, output.strides()[1] * width}};
  int64_t taps = width;
  for (const PoolAxis& axis : pooling.axes) taps *= std::clamp<int64_t>(axis.in, 1, axis.kernel);
  const bool needs_long = std::ranges::any_of(pooling.axes, [](const PoolAxis& axis) {
    return axis.before + axis.in + axis.after >= int64_t{1} << 30;
  });
  return {
      .kernel = absl::StrFormat("opencl/%s_%s/%s", pooling.name(), DTypeName(input.dtype()),
                                width > 1 ? "quads" : "values"),
      .launches = {{.program = {TypeOptions(input.dtype()), {RealSource(), kSource}, needs_long},
                    .kernel = "pool",
                    .operands = {kInputOperand, kOutputOperand},
                    .params = ParamBytes(params),
                    .group_size = limits.tuned_group_size,
                    .groups = CeilDiv(params.items, limits.tuned_group_size),
                    .values_per_group = limits.tuned_group_size * taps}}};
}

}  // namespace tensord
