// scatter_elements and scatter_nd: descriptions, shape rules and the CPU plan that they share. The
// output starts as a copy of the input. Updates that may meet at one place are then applied in
// order, so the result does not depend on the threads. The kernel skips an index that is out of
// range; the compiler adds the nodes that detect one (compiler/passes/index_bounds.h).
#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/errors.h"
#include "kernels/shape/movement.h"

namespace tensord::ops::scatter {
namespace {

enum class Kind : uint8_t { kElements, kNd };
// In the order of the attribute's choices.
enum class Reduction : uint8_t { kNone, kAdd, kMultiply, kMax, kMin };
constexpr const char* kReductions[] = {"none", "add", "multiply", "max", "min"};

// The most updates in a window, and in a sequence of them that must keep its order.
constexpr int64_t kWindowUpdates = 16384;
constexpr int64_t kMaxSequence = int64_t{1} << 28;

// The operands of the windows below.
enum Operand : uint8_t { kY, kUpdate, kIndex };

struct Scatter {
  // Positions that never write the same place, and for each the updates that may.
  Window lanes;
  Window sequence;
  // The extent and the stride of each axis that an index numbers, and the step between those
  // indices.
  std::vector<std::pair<int64_t, int64_t>> axes = {};
  int64_t index_step = 0;
  DType index_type = DType::kI64;
};

Outputs Infer(Kind kind, const OpContext& context) {
  const TensorInfo& x = context.inputs[0];
  const TensorInfo& indices = context.inputs[1];
  const TensorInfo& updates = context.inputs[2];
  if ((indices.dtype() != DType::kI32 && indices.dtype() != DType::kI64) ||
      indices.quantization() || indices.channels() != 1 || indices.rank() == 0 ||
      indices.num_elements() > kMaxSequence) {
    return InvalidArgument(
        "input indices is %s; it must be plain i32 or i64, with an axis and at most 2^28 elements",
        indices.ToString());
  }
  Shape wanted = indices.shape();
  bool fits = kind == Kind::kNd ? wanted.back() >= 1 && wanted.back() <= x.rank()
                                : indices.rank() == x.rank();
  if (kind == Kind::kElements) {
    TD_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
    for (int i = 0; fits && i < x.rank(); ++i) fits = i == axis || wanted[i] <= x.shape()[i];
  } else if (fits) {
    wanted.pop_back();
    wanted.insert(wanted.end(), x.shape().begin() + indices.shape().back(), x.shape().end());
  }
  if (!fits)
    return InvalidArgument("the indices %s do not fit %s", indices.ToString(), x.ToString());
  if (updates.shape() != wanted || updates.dtype() != x.dtype() || updates.channels() != 1 ||
      x.channels() != 1 || x.quantization() || updates.quantization()) {
    return InvalidArgument("input updates is %s; it must be %s%s, and plain as x must be",
                           updates.ToString(), DTypeName(x.dtype()), ShapeToString(wanted));
  }
  return OneOutput(x, x.shape());
}

Scatter Parse(Kind kind, const OpContext& context) {
  const TensorInfo& y = context.outputs[0];
  const TensorInfo& indices = context.inputs[1];
  const TensorInfo& updates = context.inputs[2];
  Scatter scatter = {Window({y.offset(), updates.offset(), indices.offset()}), Window()};
  scatter.index_type = indices.dtype();
  const int first = kind == Kind::kNd ? 0 : *AxisOf(context);
  const int count = kind == Kind::kNd ? static_cast<int>(indices.shape().back()) : 1;
  for (int i = first; i < first + count; ++i)
    scatter.axes.emplace_back(y.shape()[i], y.strides()[i]);
  if (kind == Kind::kNd) scatter.index_step = indices.strides().back();
  const int end = kind == Kind::kNd ? indices.rank() - 1 : first + 1;
  for (int i = 0; i < updates.rank(); ++i) {
    const bool has_index = kind == Kind::kElements || i < end;
    const bool is_ordered = i >= first && i < end;
    (is_ordered ? scatter.sequence : scatter.lanes)
        .Append({updates.shape()[i],
                 {is_ordered ? 0 : y.strides()[i + y.rank() - updates.rank()], updates.strides()[i],
                  has_index ? indices.strides()[i] : 0}});
  }
  scatter.lanes = scatter.lanes.Collapsed();
  return scatter;
}

// Where an index leads in the output, or nothing if it is out of range.
std::optional<int64_t> Lookup(const Scatter& scatter, const std::byte* at) {
  int64_t offset = 0;
  for (const auto& [extent, stride] : scatter.axes) {
    int64_t index =
        scatter.index_type == DType::kI32 ? LoadElement<int32_t>(at) : LoadElement<int64_t>(at);
    asm("" : "+r"(index));  // A client can change it, so the compiler must not load it again.
    if (index < -extent || index >= extent) return std::nullopt;
    offset += (index < 0 ? index + extent : index) * stride;
    at += scatter.index_step;
  }
  return offset;
}

template <typename T>
T Reduce(Reduction reduction, T old, T update) {
  // Unsigned, so that integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  using Ordered = std::conditional_t<std::is_integral_v<T>, T, double>;
  if (reduction == Reduction::kAdd)
    return ConvertElement<T>(ConvertElement<Wide>(old) + ConvertElement<Wide>(update));
  if (reduction == Reduction::kMultiply)
    return ConvertElement<T>(ConvertElement<Wide>(old) * ConvertElement<Wide>(update));
  const auto a = ConvertElement<Ordered>(old);
  const auto b = ConvertElement<Ordered>(update);
  const bool is_nan = std::isnan(ConvertElement<double>(update));
  return is_nan || (reduction == Reduction::kMax ? b > a : b < a) ? update : old;
}

using Apply = void (*)(Reduction, const std::byte* update, std::byte* y);

Apply ApplyFor(DType dtype) {
  return VisitDType(dtype, []<typename T>(T /*tag*/) -> Apply {
    return [](Reduction reduction, const std::byte* update, std::byte* y) {
      if (reduction == Reduction::kNone) return void(std::memcpy(y, update, sizeof(T)));
      StoreElement(Reduce(reduction, LoadElement<T>(y), LoadElement<T>(update)), y);
    };
  });
}

ParallelLoop CopyLoop(const OpContext& context, IsaSet isa) {
  const TensorInfo& x = context.inputs[0];
  const TensorInfo& y = context.outputs[0];
  ParallelLoop loop = MoveLoop({{Window::Over(x, y)}}, SizeOf(x.dtype()), isa);
  if (x.strides() != y.strides()) return loop;
  loop.run = [copy = std::move(loop.run), gap = y.offset() - x.offset()](
                 const CpuOperands& operands, const Window& tile) {
    if (operands.inputs[0] != operands.outputs[0] + gap) copy(operands, tile);
  };
  return loop;
}

CpuPlan PlanCpu(Kind kind, const OpContext& context, IsaSet isa) {
  CpuPlan plan = {.kernel = "scalar/scatter"};
  if (context.outputs[0].num_elements() == 0) return plan;
  plan.loops = {CopyLoop(context, isa)};
  if (context.inputs[2].num_elements() == 0) return plan;
  const auto scatter = std::make_shared<const Scatter>(Parse(kind, context));
  const auto reduction = static_cast<Reduction>(
      std::ranges::find(kReductions, context.Get<std::string>("reduction")) - kReductions);
  const Apply apply = ApplyFor(context.inputs[0].dtype());
  for (int64_t i = 0, count = scatter->sequence.CountTiles(kWindowUpdates); i < count; ++i) {
    const auto run = [=](const CpuOperands& operands, const Window& lanes) {
      scatter->sequence.Tile(i, kWindowUpdates).ForEach(0, [&](const Window::Offsets& step) {
        int64_t looked_up = INT64_MIN;
        std::optional<int64_t> offset;
        lanes.ForEach(0, [&](const Window::Offsets& lane) {
          if (std::exchange(looked_up, lane[kIndex]) != lane[kIndex])
            offset = Lookup(*scatter, operands.inputs[1] + (lane[kIndex] + step[kIndex]));
          if (!offset) return;
          apply(reduction, operands.inputs[2] + (lane[kUpdate] + step[kUpdate]),
                operands.outputs[0] + (lane[kY] + *offset));
        });
      });
    };
    plan.loops.push_back({scatter->lanes, CeilDiv(kWindowUpdates, scatter->sequence.size()), run});
  }
  return plan;
}

Operator Make(Kind kind, OperatorDescription description) {
  description.inputs = {"x", "indices", "updates"};
  description.attributes.push_back(
      Choice("reduction", "How an update meets what is there. With none, the last wins.",
             {std::begin(kReductions), std::end(kReductions)}));
  description.types = {kAllDTypes.begin(), kAllDTypes.end() - 1};
  return {.description = std::move(description),
          .infer = std::bind_front(Infer, kind),
          .plan_cpu = std::bind_front(PlanCpu, kind),
          .updates_input = true};
}

}  // namespace

std::vector<Operator> Operators() {
  return {
      Make(Kind::kElements, {.name = "scatter_elements",
                             .help = "Gives x with an element updated for each index, as NumPy's "
                                     "put_along_axis. CPU only.",
                             .attributes = {{"axis", AttributeType::kInt,
                                             "The axis that indices number.", false, int64_t{0}}}}),
      Make(Kind::kNd, {.name = "scatter_nd",
                       .help = "Gives x with a slice updated for each row of indices, which number "
                               "its first axes. CPU only."})};
}

}  // namespace tensord::ops::scatter
