// The shape rule of conv and conv_transpose, and their geometry.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {
namespace {

// The limit on an attribute, an extent or a dilated kernel's span. A sum of four still fits in 30
// bits.
constexpr int64_t kMaxSpan = int64_t{1} << 27;

// An attribute of `count` numbers from `least` to kMaxSpan, each `least` if it is absent.
StatusOr<Ints> ListOf(const OpContext& context, const char* name, int count, int64_t least) {
  const auto* given = context.Find<Ints>(name);
  if (given == nullptr || given->empty()) return Ints(count, least);
  if (std::ssize(*given) != count)
    return InvalidArgument("%s has %d numbers; it must have %d", name, given->size(), count);
  if (std::ranges::min(*given) < least || std::ranges::max(*given) > kMaxSpan) {
    return InvalidArgument("%s is [%s]; each must be from %d to %d", name,
                           absl::StrJoin(*given, ","), least, kMaxSpan);
  }
  return *given;
}

int64_t ReachOf(const ConvAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

// This and ResolveTransposed set the axis's `out` and final `pad`. On entry, `pad` is the one from
// the attribute `pads`.
Status ResolveForward(const std::string& padding, int64_t pad_end, ConvAxis& axis) {
  if (padding != "explicit") {
    axis.out = CeilDiv(axis.in, axis.stride);
    const int64_t total =
        std::max<int64_t>((axis.out - 1) * axis.stride + ReachOf(axis) - axis.in, 0);
    axis.pad = padding == "same_upper" ? total / 2 : total - total / 2;
    return {};
  }
  const int64_t padded = axis.pad + axis.in + pad_end;
  if (padded < ReachOf(axis) && axis.in > 0) {
    return InvalidArgument("the kernel spans %d; it must be at most the padded input's extent, %d",
                           ReachOf(axis), padded);
  }
  axis.out = padded < ReachOf(axis) ? 0 : (padded - ReachOf(axis)) / axis.stride + 1;
  return {};
}

Status ResolveTransposed(const std::string& padding, int64_t pad_end, int64_t extra,
                         std::optional<int64_t> wanted, ConvAxis& axis) {
  if (axis.in * axis.stride > kMaxSpan) {
    return InvalidArgument("an extent of %d with stride %d spans %d; it may span at most %d",
                           axis.in, axis.stride, axis.in * axis.stride, kMaxSpan);
  }
  const int64_t full = axis.in == 0 ? 0 : (axis.in - 1) * axis.stride + ReachOf(axis) + extra;
  if (wanted || padding != "explicit") {
    axis.out = wanted.value_or(axis.in * axis.stride);
    const int64_t total = std::max<int64_t>(full - axis.out, 0);
    axis.pad = padding == "same_upper" ? total / 2 : total - total / 2;
    return {};
  }
  if (axis.pad + pad_end > full && axis.in > 0) {
    return InvalidArgument("the pads remove %d; they must be at most the unpadded extent, %d",
                           axis.pad + pad_end, full);
  }
  axis.out = std::max<int64_t>(full - axis.pad - pad_end, 0);
  return {};
}

Status ResolveAxes(const OpContext& context, ConvProblem& problem) {
  const int count = context.inputs[0].rank() - 2;
  TD_ASSIGN_OR_RETURN(const Ints strides, ListOf(context, "strides", count, 1));
  TD_ASSIGN_OR_RETURN(const Ints dilations, ListOf(context, "dilations", count, 1));
  TD_ASSIGN_OR_RETURN(const Ints pads, ListOf(context, "pads", 2 * count, 0));
  TD_ASSIGN_OR_RETURN(const Ints extras, ListOf(context, "output_padding", count, 0));
  TD_ASSIGN_OR_RETURN(const Ints wanted, ListOf(context, "output_shape", count, 0));
  const bool has_wanted =
      context.Find<Ints>("output_shape") != nullptr && !context.Get<Ints>("output_shape").empty();
  const auto& padding = context.Get<std::string>("padding");
  for (int i = 0; i < count; ++i) {
    ConvAxis& axis = i == count - 1 ? problem.width : problem.height;
    axis = {.in = context.inputs[0].shape()[2 + i],
            .kernel = context.inputs[1].shape()[2 + i],
            .stride = strides[i],
            .dilation = dilations[i],
            .pad = pads[i]};
    if (axis.in > kMaxSpan)
      return InvalidArgument("input x has an extent of %d; the most is %d", axis.in, kMaxSpan);
    if (axis.kernel < 1 || axis.kernel > kMaxTerms || ReachOf(axis) > kMaxSpan) {
      return InvalidArgument("the kernel has %d taps with dilation %d; it must span from 1 to %d",
                             axis.kernel, axis.dilation, kMaxSpan);
    }
    TD_RETURN_IF_ERROR(problem.transposed
                           ? ResolveTransposed(padding, pads[count + i], extras[i],
                                               has_wanted ? std::optional(wanted[i]) : std::nullopt,
                                               axis)
                           : ResolveForward(padding, pads[count + i], axis));
  }
  return {};
}

Status ResolveChannels(const OpContext& context, ConvProblem& problem) {
  const int64_t channels = context.inputs[0].shape()[1];
  const Shape& weights = context.inputs[1].shape();
  const int64_t groups = problem.groups = context.Get<int64_t>("groups");
  if (groups < 1 || groups > kMaxSpan || channels % groups != 0 || weights[0] % groups != 0) {
    return InvalidArgument(
        "groups is %d; it must divide the %d channels of x and the first extent of weights %s",
        groups, channels, ShapeToString(weights));
  }
  problem.group_in = channels / groups;
  problem.group_out = problem.transposed ? weights[1] : weights[0] / groups;
  if (problem.transposed ? weights[0] != channels : weights[1] != problem.group_in) {
    return InvalidArgument("weights has shape %s; for %d channels in %d groups, axis %d must be %d",
                           ShapeToString(weights), channels, groups, problem.transposed ? 0 : 1,
                           problem.transposed ? channels : problem.group_in);
  }
  if (problem.group_out > kMaxSpan / groups) {
    return InvalidArgument("there are %d groups of %d output channels; the most in all is %d",
                           groups, problem.group_out, kMaxSpan);
  }
  return {};
}

// Validates the operator, and fills in all of the problem but its strides and epilogue.
StatusOr<ConvProblem> Resolve(const OpContext& context, bool transposed) {
  const TensorInfo& x = context.inputs[0];
  if (x.rank() != 3 && x.rank() != 4) {
    return InvalidArgument("input x is %s; it must be [N, C, W] or [N, C, H, W]", x.ToString());
  }
  if (context.inputs[1].rank() != x.rank()) {
    return InvalidArgument("input weights is %s; it must have the rank of x, %d",
                           context.inputs[1].ToString(), x.rank());
  }
  ConvProblem problem = {.dtype = x.dtype(), .transposed = transposed, .batch = x.shape()[0]};
  TD_RETURN_IF_ERROR(ResolveChannels(context, problem));
  TD_RETURN_IF_ERROR(ResolveAxes(context, problem));
  if (std::max<int64_t>(problem.group_in, 1) > kMaxTerms / problem.taps()) {
    return InvalidArgument("each output sums %d taps of %d channels; the most is %d products",
                           problem.taps(), problem.group_in, kMaxTerms);
  }
  return problem;
}

ImageStrides StridesOf(const TensorInfo& info, int rank) {
  const std::vector<int64_t> strides = BroadcastStrides(info, rank);
  return {info.offset(), strides[0], strides[1], rank == 4 ? strides[2] : 0, strides.back()};
}

}  // namespace

StatusOr<std::vector<TensorInfo>> InferConv(const OpContext& context, bool transposed) {
  TD_RETURN_IF_ERROR(CheckOperands(context, "x", "weights", 1, context.inputs[0].dtype()));
  TD_ASSIGN_OR_RETURN(const ConvProblem problem, Resolve(context, transposed));
  Shape shape = {problem.batch, problem.out_channels(), problem.height.out, problem.width.out};
  if (context.inputs[0].rank() == 3) shape.erase(shape.begin() + 2);
  if (context.inputs.size() > kBiasInput && context.inputs[kBiasInput].shape() != Shape{shape[1]}) {
    return InvalidArgument("input bias has shape %s; it must be [%d], one for each output channel",
                           ShapeToString(context.inputs[kBiasInput].shape()), shape[1]);
  }
  TD_RETURN_IF_ERROR(CheckAddend(context, kResidualInput, shape));
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(problem.dtype, shape));
  return std::vector{std::move(output)};
}

ConvProblem ConvOf(const OpContext& context, bool transposed) {
  ConvProblem problem = *Resolve(context, transposed);
  const int rank = context.inputs[0].rank();
  problem.epilogue = EpilogueOf(context);
  problem.winograd_tile = transposed ? 0 : context.Get<int64_t>("winograd_tile");
  problem.x = StridesOf(context.inputs[0], rank);
  problem.y = StridesOf(context.outputs[0], rank);
  const ImageStrides w = StridesOf(context.inputs[1], rank);
  problem.weights = {.offset = w.offset,
                     .out = transposed ? w.c : w.n,
                     .in = transposed ? w.n : w.c,
                     .h = w.h,
                     .w = w.w};
  if (problem.groups > 1)
    problem.weights.group = w.n * (transposed ? problem.group_in : problem.group_out);
  if (problem.epilogue.has_bias) {
    const TensorInfo& bias = context.inputs[kBiasInput];
    problem.bias = {.offset = bias.offset(), .c = BroadcastStrides(bias, 1)[0]};
  }
  if (problem.epilogue.has_residual)
    problem.residual = StridesOf(context.inputs[kResidualInput], rank);
  return problem;
}

}  // namespace tensord::gemm
