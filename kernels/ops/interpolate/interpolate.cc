// interpolate: description, shape rule and plans. Its CPU kernels are those of a Grid.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/call.h"
#include "kernels/geometry.h"
#include "kernels/image/grid.h"
#include "kernels/operator.h"

namespace tensord::ops::interpolate {
namespace {

using image::Axis;
using image::Grid;

constexpr std::string_view kSource =
#include "kernels/ops/interpolate/interpolate.cl.inc"
    ;

// With these two, positions fit in 64 bits.
constexpr int64_t kMaxExtent = int64_t{1} << 24;
constexpr double kLeastScale = 0x1p-24;

// An axis becomes `out` long, at a scale of exactly over / under.
struct Scaling {
  int axis;
  int64_t out;
  int64_t over;
  int64_t under;
};

template <typename List>
List ListOf(const Call& call, std::string_view name) {
  const List* list = call.Find<List>(name);
  return list == nullptr ? List() : *list;
}

StatusOr<Scaling> ByScale(int axis, int64_t in, double scale) {
  if (!(scale >= kLeastScale && scale <= kMaxExtent))
    return InvalidArgument("a scale is %g; it must be from 2^-24 to 2^24", scale);
  if (scale == 1) return Scaling{axis, in, 1, 1};
  // ONNX's scales are f32, so 24 bits hold them.
  const int shift = std::max(23 - std::ilogb(scale), 0);
  // The product is rounded to f32, as in ONNX Runtime. The f32 nearest to 0.7 is under it, so an
  // exact product would make 10 into 6.
  const float out = static_cast<float>(scale) * static_cast<float>(in);
  return Scaling{axis, static_cast<int64_t>(std::min(out, 0x1p62F)),
                 std::llround(std::ldexp(scale, shift)), int64_t{1} << shift};
}

Status KeepAspect(const Shape& shape, bool not_larger, std::vector<Scaling>& scalings) {
  for (const Scaling& each : scalings) {
    if (each.under > 0 && std::max(each.over, each.under) <= kMaxExtent) continue;
    return InvalidArgument("axis %d goes from %d to %d; to keep an aspect, both must be 1 to 2^24",
                           each.axis, each.under, each.over);
  }
  const auto [least, most] = std::ranges::minmax(scalings, [](const Scaling& a, const Scaling& b) {
    return a.over * b.under < b.over * a.under;
  });
  const Scaling chosen = not_larger ? least : most;
  for (Scaling& each : scalings) {
    each = {each.axis, (2 * shape[each.axis] * chosen.over + chosen.under) / (2 * chosen.under),
            chosen.over, chosen.under};
  }
  return {};
}

StatusOr<std::vector<Scaling>> ScalingsOf(const Call& call) {
  const Shape& shape = call.inputs[0].shape();
  const auto sizes = ListOf<Ints>(call, "sizes");
  const auto scales = ListOf<Floats>(call, "scales");
  if (sizes.empty() == scales.empty()) {
    return InvalidArgument("%s; exactly one is needed", sizes.empty()
                                                            ? "neither sizes nor scales is given"
                                                            : "both sizes and scales are given");
  }
  Ints axes = ListOf<Ints>(call, "axes");
  if (axes.empty()) {
    axes.resize(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (sizes.size() + scales.size() != axes.size()) {
    return InvalidArgument("%s has %d values; it must have one for each of %d axes",
                           sizes.empty() ? "scales" : "sizes", sizes.size() + scales.size(),
                           axes.size());
  }
  TD_ASSIGN_OR_RETURN(const std::vector<int> normal, NormalizeAxes(axes, call.inputs[0].rank()));
  std::vector<Scaling> scalings;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normal[i];
    if (sizes.empty()) {
      TD_ASSIGN_OR_RETURN(const Scaling scaling, ByScale(axis, shape[axis], scales[i]));
      scalings.push_back(scaling);
    } else {
      if (sizes[i] < 0) return InvalidArgument("a size is %d; it must be at least 0", sizes[i]);
      scalings.push_back({axis, sizes[i], sizes[i], shape[axis]});
    }
  }
  if (const auto& aspect = call.Get<std::string>("aspect"); aspect != "stretch" && !sizes.empty())
    TD_RETURN_IF_ERROR(KeepAspect(shape, aspect == "not_larger", scalings));
  return scalings;
}

Axis AxisOf(const Call& call, int64_t in, const Scaling& scaling) {
  const auto [unused, out, over, under] = scaling;
  const auto& coordinates = call.Get<std::string>("coordinates");
  int64_t step = 2 * under;
  int64_t start = under - over;
  int64_t unit = 2 * over;
  if (coordinates == "half_pixel_symmetric") start += in * over - out * under;
  if (coordinates == "asymmetric" || (coordinates == "pytorch_half_pixel" && out == 1)) start = 0;
  if (coordinates == "tf_half_pixel_for_nn") start = under;
  if (coordinates == "align_corners") {
    step = 2 * (in - 1);
    start = 0;
    unit = 2 * std::max<int64_t>(out - 1, 1);
  }
  if (call.Get<std::string>("mode") == "linear")
    return Axis::Of(Axis::kLinear, in, out, step, start, unit);
  const auto& rounding = call.Get<std::string>("rounding");
  if (rounding == "round_prefer_floor") start += unit / 2 - 1;
  if (rounding == "round_prefer_ceil") start += unit / 2;
  if (rounding == "ceil") start += unit - 1;
  return Axis::Of(Axis::kNearest, in, out, step, start, unit);
}

StatusOr<std::vector<Axis>> AxesOf(const Call& call) {
  TD_ASSIGN_OR_RETURN(const std::vector<Scaling> scalings, ScalingsOf(call));
  std::vector<Axis> axes;
  for (const int64_t extent : call.inputs[0].shape()) axes.push_back(Axis::Identity(extent));
  for (const Scaling& scaling : scalings) {
    const int64_t in = axes[scaling.axis].in;
    if (scaling.out == in && scaling.over == scaling.under) continue;
    if (std::max(in, scaling.out) > kMaxExtent || (in == 0 && scaling.out > 0)) {
      return InvalidArgument("axis %d goes from %d to %d; both must be from 1 to 2^24",
                             scaling.axis, in, scaling.out);
    }
    axes[scaling.axis] = scaling.out == 0 ? Axis::Identity(0) : AxisOf(call, in, scaling);
  }
  return axes;
}

Outputs Infer(const Call& call) {
  const TensorInfo& input = call.inputs[0];
  const DType dtype = input.dtype();
  TD_RETURN_IF_ERROR(RequirePerTensorQuantization(input));
  if (call.Get<std::string>("mode") == "linear" && !IsFloat(dtype) && dtype != DType::kU8 &&
      dtype != DType::kI8) {
    return InvalidArgument("input x has type %s; linear needs a float type, u8 or i8",
                           DTypeName(dtype));
  }
  TD_ASSIGN_OR_RETURN(const std::vector<Axis> axes, AxesOf(call));
  if (const int64_t blended = std::ranges::count(axes, Axis::kLinear, &Axis::kind);
      blended > Grid::kMaxBlended) {
    return InvalidArgument("%d axes change; linear allows %d", blended, Grid::kMaxBlended);
  }
  Shape shape;
  for (const Axis& axis : axes) shape.push_back(axis.out);
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, shape, input.channels()));
  output.set_layout(input.layout());
  TD_RETURN_IF_ERROR(output.SetQuantization(input.quantization()));
  return std::vector{output};
}

Grid GridOf(const Call& call) {
  const TensorInfo& input = call.inputs[0];
  const TensorInfo& output = call.outputs[0];
  const std::vector<Axis> axes = *AxesOf(call);
  Grid grid = {input.dtype(), input.offset(), output.offset()};
  for (int i = 0; i < input.rank(); ++i)
    grid.dims.push_back({axes[i], input.strides()[i], output.strides()[i]});
  grid.dims.push_back({Axis::Identity(input.channels()), SizeOf(grid.dtype), SizeOf(grid.dtype)});
  grid.Simplify();
  return grid;
}

CpuPlan PlanCpu(const Call& call, IsaSet isa) {
  if (call.outputs[0].num_elements() == 0) return {.kernel = "scalar/interpolate"};
  const Grid grid = GridOf(call);
  const std::optional<CpuPass> pass =
      isa.Has(kSimdIsa) ? GridSimd(grid, call.weights) : std::nullopt;
  if (!pass) return {.kernel = "scalar/interpolate", .passes = {GridReference(grid)}};
  return {.kernel = absl::StrFormat("%s/interpolate_%s/%s", IsaName(kSimdIsa),
                                    DTypeName(grid.dtype), grid.blends() ? "linear" : "nearest"),
          .passes = {*pass}};
}

// As Params in interpolate.cl.
struct Params {
  int64_t items;
  int64_t from;
  int64_t to;
  int64_t rank;
  int64_t width;
  Grid::Dim dims[kMaxRank + 1] = {};
};

StatusOr<GpuPlan> PlanGpu(const Call& call, const GpuLimits& limits) {
  GpuPlan plan = {.kernel = std::string("opencl/interpolate_") + DTypeName(call.inputs[0].dtype())};
  if (call.outputs[0].num_elements() == 0) return plan;
  const Grid grid = GridOf(call);
  DType dtype = grid.dtype;
  if (!grid.blends()) {
    constexpr DType kBySize[] = {DType::kU8, DType::kF16, DType::kF32, DType::kU64};
    dtype = *std::ranges::find(kBySize, SizeOf(dtype), SizeOf);
  }
  if (dtype == DType::kF64) return Error(StatusCode::kUnimplemented, "OpenCL cannot blend f64");
  const Axis& inner = grid.dims.back().axis;
  const int64_t steps = inner.is_identity() ? 4 : 1;
  const int64_t width = CeilDiv(inner.out, steps);
  Params params = {call.outputs[0].dense_size() / SizeOf(dtype) / inner.out * width, grid.from,
                   grid.to, std::ssize(grid.dims), width};
  std::ranges::copy(grid.dims, params.dims);
  plan.launches = {{.program = {TypeOptions(dtype), {image::AxisSource(), kSource}},
                    .kernel = "interpolate",
                    .operands = {kInputOperand, kOutputOperand},
                    .params = ParamBytes(params),
                    .group_size = limits.tuned_group_size,
                    .groups = CeilDiv(params.items, limits.tuned_group_size),
                    .values_per_group = limits.tuned_group_size * (steps + 1) * 4}};
  return plan;
}

}  // namespace

std::vector<Operator> Operators() {
  OperatorDescription description = {
      .name = "interpolate",
      .help = "Resamples a tensor along any axes, as ONNX Resize. For pictures, see resize.",
      .attributes =
          {{"sizes", AttributeType::kInts, "The new extent of each axis. Give this or scales."},
           {"scales", AttributeType::kFloats,
            "What each extent is multiplied by, before it is rounded down."},
           {"axes", AttributeType::kInts, "The axes that sizes or scales are for. Default: all."},
           Choice("mode", "Linear serves floats, u8 and i8, along up to three axes.",
                  {"nearest", "linear"}),
           Choice("coordinates", "Where a position of the output lies in the input.",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn"}),
           Choice("rounding", "Which neighbour nearest takes.",
                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
           Choice("aspect", "Whether sizes are exact, or only bound one scale for all the axes.",
                  {"stretch", "not_larger", "not_smaller"})},
      .types = {kAllDTypes.begin(), kAllDTypes.end()}};
  return {{std::move(description), Infer, PlanCpu, PlanGpu, Operator::Order::kAsInput}};
}

}  // namespace tensord::ops::interpolate
