// interpolate: description, shape rule and plans. Its CPU kernels are those of a Grid.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/errors.h"
#include "core/signature.h"
#include "kernels/base/geometry.h"
#include "kernels/base/operator.h"
#include "kernels/base/validation.h"
#include "kernels/image/filter.h"
#include "kernels/image/grid.h"

namespace tensord::ops::interpolate {
namespace {

using image::Axis;
using image::Coordinates;
using image::Grid;
using image::Rounding;

constexpr std::string_view kSource =
#include "kernels/image/interpolate.cl.inc"
    ;

// With these two limits, positions fit in 64 bits.
constexpr int64_t kMaxExtent = int64_t{1} << 24;
constexpr double kLeastScale = 0x1p-24;

// In the order of Coordinates and of Rounding. The last of each has no enumerator: it is for a
// Filter alone, and RoundingOf makes it kCeil or kFloor.
constexpr std::array kCoordinates = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"};
constexpr std::array kRoundings = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                   "ceil_if_shrinking"};

// An axis becomes `out` long, at a scale of exactly over / under.
struct Scaling {
  float scale() const { return static_cast<float>(over) / static_cast<float>(under); }

  int axis;
  int64_t out;
  int64_t over;
  int64_t under;
};

template <typename List>
List ListOf(const OpContext& context, std::string_view name) {
  const List* list = context.Find<List>(name);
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
    // In f32, as in ONNX Runtime.
    const int64_t out = std::llround(chosen.scale() * static_cast<float>(shape[each.axis]));
    each = {each.axis, out, chosen.over, chosen.under};
  }
  return {};
}

StatusOr<std::vector<Scaling>> ScalingsOf(const OpContext& context) {
  const Shape& shape = context.inputs[0].shape();
  const auto sizes = ListOf<Ints>(context, "sizes");
  const auto scales = ListOf<Floats>(context, "scales");
  if (sizes.empty() == scales.empty()) {
    return InvalidArgument("%s; exactly one is needed", sizes.empty()
                                                            ? "neither sizes nor scales is given"
                                                            : "both sizes and scales are given");
  }
  Ints axes = ListOf<Ints>(context, "axes");
  if (axes.empty()) {
    axes.resize(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (sizes.size() + scales.size() != axes.size()) {
    return InvalidArgument("%s has %d values; it must have one for each of %d axes",
                           sizes.empty() ? "scales" : "sizes", sizes.size() + scales.size(),
                           axes.size());
  }
  TD_ASSIGN_OR_RETURN(const std::vector<int> normal, NormalizeAxes(axes, context.inputs[0].rank()));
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
  if (const auto& aspect = context.Get<std::string>("aspect");
      aspect != "stretch" && !sizes.empty())
    TD_RETURN_IF_ERROR(KeepAspect(shape, aspect == "not_larger", scalings));
  return scalings;
}

template <typename Enum>
Enum ChoiceOf(const OpContext& context, std::string_view name,
              std::span<const char* const> choices) {
  return static_cast<Enum>(std::ranges::find(choices, context.Get<std::string>(name)) -
                           choices.begin());
}

// Position x lies at (x * step + start) / unit.
struct Placement {
  int64_t step;
  int64_t start;
  int64_t unit;
};

Placement PlacementOf(Coordinates coordinates, int64_t in, const Scaling& scaling) {
  using enum Coordinates;
  const auto [unused, out, over, under] = scaling;
  if (coordinates == kAlignCorners) return {in - 1, 0, std::max<int64_t>(out - 1, 1)};
  int64_t start = under - over;
  if (coordinates == kHalfPixelSymmetric) start += in * over - out * under;
  if (coordinates == kAsymmetric || (coordinates == kPytorchHalfPixel && out == 1)) start = 0;
  if (coordinates == kTfHalfPixelForNn) start = under;
  return {2 * under, start, 2 * over};
}

Rounding RoundingOf(const OpContext& context, const Scaling& scaling) {
  if (context.Get<std::string>("rounding") != kRoundings.back())
    return ChoiceOf<Rounding>(context, "rounding", kRoundings);
  return scaling.over < scaling.under ? Rounding::kCeil : Rounding::kFloor;
}

bool IsCropped(const OpContext& context) {
  return context.Get<std::string>("coordinates") == kCoordinates.back();
}

bool NeedsFilter(const OpContext& context) {
  const auto& mode = context.Get<std::string>("mode");
  return IsCropped(context) || mode == "cubic" ||
         (mode == "linear" && context.Get<bool>("antialias"));
}

Grid::Dim DimOf(const OpContext& context, int64_t in, const Scaling& scaling) {
  if (scaling.out == 0 || NeedsFilter(context)) return {Axis::Identity(scaling.out)};
  const auto coordinates = ChoiceOf<Coordinates>(context, "coordinates", kCoordinates);
  if (context.Get<std::string>("mode") == "linear") {
    const auto [step, start, unit] = PlacementOf(coordinates, in, scaling);
    return {Axis::Of(Axis::kLinear, in, scaling.out, step, start, unit)};
  }
  return {.axis = {.in = in, .out = scaling.out, .step = 0},
          .nearest = {scaling.scale(), coordinates, RoundingOf(context, scaling)}};
}

// One for each axis, without strides.
StatusOr<std::vector<Grid::Dim>> DimsOf(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const std::vector<Scaling> scalings, ScalingsOf(context));
  const Shape& shape = context.inputs[0].shape();
  std::vector<Grid::Dim> dims;
  for (const int64_t extent : shape) dims.push_back({Axis::Identity(extent)});
  // ONNX Runtime copies a tensor whose shape stays the same, whatever the scales.
  const auto keeps_extent = [&](const Scaling& each) { return each.out == shape[each.axis]; };
  if (std::ranges::all_of(scalings, keeps_extent)) return dims;
  for (const Scaling& scaling : scalings) {
    const int64_t in = shape[scaling.axis];
    if (scaling.out == in && scaling.over == scaling.under) continue;
    if (std::max(in, scaling.out) > kMaxExtent || (in == 0 && scaling.out > 0)) {
      return InvalidArgument("axis %d goes from %d to %d; both must be from 1 to 2^24",
                             scaling.axis, in, scaling.out);
    }
    dims[scaling.axis] = DimOf(context, in, scaling);
  }
  return dims;
}

// It has no passes if the call is a copy.
StatusOr<image::Filter> FilterOf(const OpContext& context) {
  using image::Filter;
  TD_ASSIGN_OR_RETURN(const std::vector<Scaling> scalings, ScalingsOf(context));
  const auto roi = ListOf<Floats>(context, "roi");
  const auto is_fair = [](double bound) { return std::abs(bound) <= kMaxExtent; };
  if (IsCropped(context) &&
      (roi.size() != 2 * scalings.size() || !std::ranges::all_of(roi, is_fair)))
    return InvalidArgument("roi must have a start for each of %d axes, and then an end",
                           scalings.size());
  const auto& mode = context.Get<std::string>("mode");
  Filter filter = {.kind = mode == "cubic"    ? Filter::Kind::kCubic
                           : mode == "linear" ? Filter::Kind::kLinear
                                              : Filter::Kind::kNearest,
                   .cubic_a = context.Get<double>("cubic_a"),
                   .excludes_outside = context.Get<bool>("exclude_outside")};
  if (IsCropped(context)) filter.extrapolation = context.Get<double>("extrapolation");
  for (size_t i = 0; i < scalings.size(); ++i) {
    const Scaling& scaling = scalings[i];
    const int64_t in = context.inputs[0].shape()[scaling.axis];
    if (in == 0 || scaling.out == 0) continue;
    filter.rounding = RoundingOf(context, scaling);
    const double shrinking = static_cast<double>(scaling.under) / static_cast<double>(scaling.over);
    Filter::Pass pass = {scaling.axis, 0, 1,
                         context.Get<bool>("antialias") ? std::max(shrinking, 1.0) : 1};
    if (IsCropped(context)) {
      const double span = (roi[scalings.size() + i] - roi[i]) * static_cast<double>(in - 1);
      pass.start = roi[i] * static_cast<double>(in - 1) + (scaling.out == 1 ? span / 2 : 0);
      pass.step = span / static_cast<double>(std::max<int64_t>(scaling.out - 1, 1));
    } else if (scaling.out != in || scaling.over != scaling.under) {
      const auto [step, start, unit] =
          PlacementOf(ChoiceOf<Coordinates>(context, "coordinates", kCoordinates), in, scaling);
      pass.start = static_cast<double>(start) / static_cast<double>(unit);
      pass.step = static_cast<double>(step) / static_cast<double>(unit);
    }
    if (scaling.out != in || pass.start != 0 || (pass.step != 1 && in > 1))
      filter.passes.push_back(pass);
  }
  return filter;
}

Outputs Infer(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const DType dtype = input.dtype();
  TD_RETURN_IF_ERROR(RequirePerTensorQuantization(input));
  if ((context.Get<std::string>("mode") != "nearest" || IsCropped(context)) && !IsFloat(dtype) &&
      dtype != DType::kU8 && dtype != DType::kI8) {
    return InvalidArgument("input x has type %s; all but plain nearest need a float type, u8 or i8",
                           DTypeName(dtype));
  }
  TD_ASSIGN_OR_RETURN(const std::vector<Grid::Dim> dims, DimsOf(context));
  if (NeedsFilter(context)) TD_RETURN_IF_ERROR(FilterOf(context).status());
  const auto blends = [](const Grid::Dim& dim) { return dim.axis.kind == Axis::kLinear; };
  if (const int64_t blended = std::ranges::count_if(dims, blends); blended > Grid::kMaxBlended) {
    return InvalidArgument("%d axes change; linear allows %d", blended, Grid::kMaxBlended);
  }
  Shape shape;
  for (const Grid::Dim& dim : dims) shape.push_back(dim.axis.out);
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, shape, input.channels()));
  output.set_layout(input.layout());
  TD_RETURN_IF_ERROR(output.SetQuantization(input.quantization()));
  return std::vector{output};
}

Grid GridOf(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const TensorInfo& output = context.outputs[0];
  Grid grid = {input.dtype(), input.offset(), output.offset(), *DimsOf(context)};
  for (int i = 0; i < input.rank(); ++i) {
    grid.dims[i].from_stride = input.strides()[i];
    grid.dims[i].to_stride = output.strides()[i];
  }
  grid.dims.push_back({Axis::Identity(input.channels()), SizeOf(grid.dtype), SizeOf(grid.dtype)});
  grid.Simplify();
  return grid;
}

CpuPlan PlanCpu(const OpContext& context, IsaSet isa) {
  if (context.outputs[0].num_elements() == 0) return {.kernel = "scalar/interpolate"};
  if (NeedsFilter(context)) {
    const image::Filter filter = *FilterOf(context);
    if (!filter.passes.empty()) return PlanFilter(filter, context.inputs[0], context.outputs[0]);
  }
  const Grid grid = GridOf(context);
  const std::optional<ParallelLoop> loop =
      isa.Has(kSimdIsa) ? GridSimd(grid, context.weights) : std::nullopt;
  if (!loop) return {.kernel = "scalar/interpolate", .loops = {GridReference(grid)}};
  return {.kernel = absl::StrFormat("%s/interpolate_%s/%s", IsaName(kSimdIsa),
                                    DTypeName(grid.dtype), grid.blends() ? "linear" : "nearest"),
          .loops = {*loop}};
}

// These two as in interpolate.cl.
struct GridDim {
  Axis axis;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
  int64_t first_source = -1;
};

struct Params {
  int64_t items;
  int64_t from;
  int64_t to;
  int64_t rank;
  int64_t width;
  GridDim dims[kMaxRank + 1] = {};
};

// Describes the dimensions in `params`, and returns a table of the source indices along the
// nearest-neighbour ones. The host computes it because a device's own division need not be
// correctly rounded, so it could choose other neighbours.
GpuPacked ListSources(const Grid& grid, Params& params) {
  std::string key = "nearest";
  int64_t count = 0;
  for (size_t i = 0; i < grid.dims.size(); ++i) {
    const Grid::Dim& dim = grid.dims[i];
    params.dims[i] = {dim.axis, dim.from_stride, dim.to_stride};
    if (!dim.is_nearest()) continue;
    params.dims[i].first_source = std::exchange(count, count + dim.axis.out);
    AppendBytes(key, dim.axis.in, dim.axis.out, std::bit_cast<int64_t>(dim.nearest));
  }
  const auto fill = [dims = grid.dims](std::byte* to) {
    for (const Grid::Dim& dim : dims) {
      for (int64_t x = 0; dim.is_nearest() && x < dim.axis.out; ++x, to += sizeof(int32_t))
        StoreElement(static_cast<int32_t>(dim.At(x).index), to);
    }
  };
  return {std::move(key), count * int64_t{sizeof(int32_t)}, fill};
}

StatusOr<GpuPlan> PlanGpu(const OpContext& context, const GpuLimits& limits) {
  GpuPlan plan = {.kernel =
                      std::string("opencl/interpolate_") + DTypeName(context.inputs[0].dtype())};
  if (context.outputs[0].num_elements() == 0) return plan;
  if (NeedsFilter(context))
    return Error(StatusCode::kUnimplemented, "OpenCL has no cubic, antialiased or cropped form");
  const Grid grid = GridOf(context);
  DType dtype = grid.dtype;
  if (!grid.blends()) {
    constexpr DType kBySize[] = {DType::kU8, DType::kF16, DType::kF32, DType::kU64};
    dtype = *std::ranges::find(kBySize, SizeOf(dtype), SizeOf);
  }
  if (dtype == DType::kF64) return Error(StatusCode::kUnimplemented, "OpenCL cannot blend f64");
  const Axis& inner = grid.dims.back().axis;
  const int64_t steps = inner.is_identity() ? 4 : 1;
  const int64_t width = CeilDiv(inner.out, steps);
  Params params = {context.outputs[0].dense_size() / SizeOf(dtype) / inner.out * width, grid.from,
                   grid.to, std::ssize(grid.dims), width};
  GpuOperand sources = kInputOperand;  // An unused argument still needs a buffer.
  if (GpuPacked list = ListSources(grid, params); list.size > 0) {
    plan.packed = {std::move(list)};
    sources = {GpuOperand::Kind::kPacked};
  }
  plan.launches = {{.program = {TypeOptions(dtype), {image::AxisSource(), kSource}},
                    .kernel = "interpolate",
                    .operands = {kInputOperand, sources, kOutputOperand},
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
           Choice("mode",
                  "Linear and cubic serve floats, u8 and i8; linear along up to three axes.",
                  {"nearest", "linear", "cubic"}),
           Choice("coordinates", "Where a position of the output lies in the input.",
                  {kCoordinates.begin(), kCoordinates.end()}),
           Choice("rounding",
                  "Which neighbour nearest takes. ceil_if_shrinking is otherwise floor.",
                  {kRoundings.begin(), kRoundings.end()}),
           Choice("aspect", "Whether sizes are exact, or only bound one scale for all the axes.",
                  {"stretch", "not_larger", "not_smaller"}),
           {"antialias", AttributeType::kBool, "Widen the filter where an axis shrinks.", false,
            false},
           {"cubic_a", AttributeType::kFloat, "The coefficient of the cubic.", false, -0.75},
           {"exclude_outside", AttributeType::kBool,
            "Taps beyond the input have no weight, and do not take its edge.", false, false},
           {"roi", AttributeType::kFloats,
            "For tf_crop_and_resize: where each axis starts, from 0 to 1, and then where each "
            "ends."},
           {"extrapolation", AttributeType::kFloat,
            "For tf_crop_and_resize: the value beyond the input.", false, 0.0}},
      .types = {kAllDTypes.begin(), kAllDTypes.end()}};
  return {{std::move(description), Infer, PlanCpu, PlanGpu, Operator::Order::kAsInput}};
}

}  // namespace tensord::ops::interpolate
