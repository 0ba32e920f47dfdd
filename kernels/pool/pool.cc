// max_pool, average_pool and the global pools: descriptions and shape rules.
#include <numeric>

#include "core/errors.h"
#include "kernels/base/validation.h"
#include "kernels/pool/pooling.h"
#include "kernels/reduce/reduce.h"

namespace tensord::ops::pool {
namespace {

constexpr int64_t kMaxSetting = int64_t{1} << 20;
// The most inputs that one output may cover. An output is never split between CPU workers, so this
// bounds the time for which one cannot be interrupted.
constexpr int64_t kMaxCovered = int64_t{1} << 18;

Status CheckInput(const TensorInfo& input, bool is_max, int most_rank) {
  if (input.rank() < 3 || input.rank() > most_rank || input.channels() != 1) {
    return InvalidArgument(
        "input x is %s; it must be [N, C, ...] with 1 to %d spatial axes, of single values",
        input.ToString(), most_rank - 2);
  }
  return is_max ? RequirePerTensorQuantization(input) : Status();
}

// `count` values, each `least` if the attribute is absent.
StatusOr<Ints> Setting(const OpContext& context, const char* name, size_t count, int64_t least) {
  const Ints* given = context.Find<Ints>(name);
  if (given == nullptr || (given->empty() && std::string_view(name) != "kernel"))
    return Ints(count, least);
  if (given->size() != count) {
    return InvalidArgument("%s has %d values; for %s it must have %d", name, given->size(),
                           context.inputs[0].ToString(), count);
  }
  for (const int64_t value : *given) {
    if (value < least || value > kMaxSetting)
      return InvalidArgument("%s holds %d; each must be from %d to 2^20", name, value, least);
  }
  return *given;
}

// Finds the output's extent, and the pads if they follow from it.
Status Measure(const OpContext& context, PoolAxis& axis) {
  const std::string& padding = context.Get<std::string>("padding");
  if (padding != "explicit") {
    if (axis.before != 0 || axis.after != 0)
      return InvalidArgument("padding is %s; then pads must be left out", padding);
    axis.out = CeilDiv(axis.in, axis.stride);
    const int64_t total =
        std::max<int64_t>((axis.out - 1) * axis.stride + axis.span() - axis.in, 0);
    axis.before = padding == "same_upper" ? total / 2 : total - total / 2;
    axis.after = total - axis.before;
    return {};
  }
  const bool ceil_mode = context.Get<bool>("ceil_mode");
  const int64_t padded = axis.before + axis.in + axis.after;
  const int64_t room = padded - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
  if (room < 0 && axis.in > 0) {
    return InvalidArgument("a window spans %d; it must fit the padded extent, %d", axis.span(),
                           padded);
  }
  axis.out = room < 0 ? 0 : room / axis.stride + 1;
  if (ceil_mode && axis.out > 0 && (axis.out - 1) * axis.stride >= axis.before + axis.in)
    --axis.out;
  return {};
}

StatusOr<Pooling> Parse(bool is_max, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  TD_RETURN_IF_ERROR(CheckInput(input, is_max, 5));
  const size_t spatial = input.rank() - 2;
  TD_ASSIGN_OR_RETURN(const Ints kernel, Setting(context, "kernel", spatial, 1));
  TD_ASSIGN_OR_RETURN(const Ints strides, Setting(context, "strides", spatial, 1));
  TD_ASSIGN_OR_RETURN(const Ints dilations, Setting(context, "dilations", spatial, 1));
  TD_ASSIGN_OR_RETURN(const Ints pads, Setting(context, "pads", 2 * spatial, 0));
  Pooling pooling = {is_max                            ? Pooling::Kind::kMax
                     : context.Get<bool>("count_pads") ? Pooling::Kind::kAverageWithPads
                                                       : Pooling::Kind::kAverage};
  int64_t covered = 1;
  for (size_t i = 0; i < spatial; ++i) {
    PoolAxis& axis = pooling.axes[3 - spatial + i];
    axis = {.in = input.shape()[2 + i],
            .kernel = kernel[i],
            .stride = strides[i],
            .dilation = dilations[i],
            .before = pads[i],
            .after = pads[spatial + i],
            .from_stride = input.strides()[2 + i],
            .to_stride = context.outputs.empty() ? 0 : context.outputs[0].strides()[2 + i]};
    TD_RETURN_IF_ERROR(Measure(context, axis));
    // A row is read with the gaps between its taps.
    covered *= std::clamp<int64_t>(axis.in, 1, i + 1 == spatial ? axis.span() : axis.kernel);
  }
  if (covered <= kMaxCovered) return pooling;
  return InvalidArgument(
      "a window covers %d elements; it may cover 2^18, unless the pool is global", covered);
}

Outputs Infer(bool is_max, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  TD_ASSIGN_OR_RETURN(const Pooling pooling, Parse(is_max, context));
  Shape shape = input.shape();
  for (int i = 2; i < input.rank(); ++i) shape[i] = pooling.axes[3 - input.rank() + i].out;
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(input.dtype(), shape));
  TD_RETURN_IF_ERROR(output.SetQuantization(input.quantization()));
  return std::vector{output};
}

std::vector<DType> Types(bool is_max) {
  using enum DType;
  return is_max ? std::vector{kF32, kF16, kBF16, kF64, kI8, kU8}
                : std::vector{kF32, kF16, kBF16, kF64};
}

Operator Local(bool is_max, const char* name, const char* help) {
  using enum AttributeType;
  OperatorDescription description = {
      .name = name,
      .help = help,
      .attributes = {{"kernel", kInts, "A window's taps along each of 1 to 3 spatial axes.", true},
                     {"strides", kInts, "The steps between windows. Default: 1."},
                     {"dilations", kInts, "The steps between taps. Default: 1."},
                     {"pads", kInts, "The padding before each axis, then after each. Default: 0."},
                     {"padding",
                      kString,
                      "With same, there is a window for each stride, and an odd pad goes after "
                      "(upper) or before (lower).",
                      false,
                      "explicit",
                      {"explicit", "same_upper", "same_lower"}},
                     {"ceil_mode", kBool,
                      "Keep a last window that overhangs, unless it starts past the input.", false,
                      false}},
      .types = Types(is_max)};
  if (!is_max)
    description.attributes.push_back({"count_pads", kBool, "Count pads as zeros.", false, false});
  return {std::move(description), std::bind_front(Infer, is_max),
          [is_max](const OpContext& context, IsaSet isa) {
            return PlanCpuPooling(*Parse(is_max, context), context.inputs[0], context.outputs[0],
                                  isa);
          },
          [is_max](const OpContext& context, const GpuLimits& limits) -> StatusOr<GpuPlan> {
            if (context.inputs[0].dtype() == DType::kF64)
              return Error(StatusCode::kUnimplemented, "OpenCL has no arithmetic in f64");
            return PlanGpuPooling(*Parse(is_max, context), context.inputs[0], context.outputs[0],
                                  limits);
          },
          Operator::Order::kChannelsLast};
}

// A global pool is a max or a mean over the spatial axes. Calls use(op, context) with that
// operator.
template <typename Use>
auto AsReduction(bool is_max, const OpContext& context, Use use) {
  const Operator& op = reduce::ReductionOperator(is_max ? "max" : "mean");
  Ints axes(context.inputs[0].rank() - 2);
  std::iota(axes.begin(), axes.end(), 2);
  const Attributes attributes = *ResolveAttributes(op, {{"axis", axes}, {"keep_dims", true}});
  return use(
      op, OpContext{attributes, context.inputs, context.outputs, context.sources, context.weights});
}

Operator Global(bool is_max, const char* name, const char* help) {
  return {{.name = name, .help = help, .types = Types(is_max)},
          [is_max](const OpContext& context) -> Outputs {
            TD_RETURN_IF_ERROR(CheckInput(context.inputs[0], is_max, kMaxRank));
            return AsReduction(is_max, context, [](const Operator& op, const OpContext& same) {
              return op.infer(same);
            });
          },
          [is_max](const OpContext& context, IsaSet isa) {
            return AsReduction(is_max, context, [&](const Operator& op, const OpContext& same) {
              return op.plan_cpu(same, isa);
            });
          },
          [is_max](const OpContext& context, const GpuLimits& limits) {
            return AsReduction(is_max, context, [&](const Operator& op, const OpContext& same) {
              return op.plan_gpu(same, limits);
            });
          }};
}

}  // namespace

std::vector<Operator> Operators() {
  return {
      Local(true, "max_pool", "Finds the greatest value in each window of [N, C, ...]. NaN wins."),
      Local(false, "average_pool", "Averages each window of [N, C, ...]."),
      Global(true, "global_max_pool", "Finds the greatest value in each channel of [N, C, ...]."),
      Global(false, "global_average_pool", "Averages each channel of [N, C, ...].")};
}

}  // namespace tensord::ops::pool
