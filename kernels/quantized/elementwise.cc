// lookup, quantized_add and quantized_multiply: descriptions, shape rules, references and plans.
#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/base/move.h"
#include "kernels/quantized/micro.h"

namespace tensord::ops::quantized_elementwise {
namespace {

using namespace quantized;

constexpr std::string_view kSource =
#include "kernels/quantized/elementwise.cl.inc"
    ;

constexpr int64_t kValuesPerWindow = kWindowBytes / 8;
constexpr int64_t kBufferBytes = 4096;
// Larger factors could overflow, and would give nothing but the lowest and the highest level.
constexpr double kMostFactor = 0x1p60;

// The operands of a window. For lookup, kB is the offset of the table's row.
enum Operand : uint8_t { kY, kA, kB };

// As Params in elementwise.cl.
struct Params {
  GpuWindow y_and_a;
  GpuWindow y_and_b;
  int64_t table_stride = 0;
  Binary binary = {};
};

// Calls kernel(rows) for all of a tile. Operands whose values are not adjacent go through buffers.
template <typename Kernel>
void ForEachRows(const CpuOperands& operands, const Window& tile, int count, Kernel kernel) {
  std::byte* const memory[] = {operands.outputs[0], operands.inputs[0], operands.inputs[1]};
  const Window::Dim row = tile.inner();
  const Window::Dim rows = tile.inner(1);
  if (row.extent >= kBlock && std::all_of(row.strides.begin(), row.strides.begin() + count,
                                          [](int64_t stride) { return stride == 1; })) {
    return tile.ForEach(2, [&](const Window::Offsets& at) {
      kernel({rows.extent,
              row.extent,
              {memory[kY] + at[kY], rows.strides[kY]},
              {memory[kA] + at[kA], rows.strides[kA]},
              {memory[kB] + at[kB], rows.strides[kB]}});
    });
  }
  alignas(64) std::byte buffers[3][kBufferBytes];
  for (int64_t i = 0, parts = tile.CountTiles(kBufferBytes); i < parts; ++i) {
    const Window part = tile.Tile(i, kBufferBytes);
    // The move between an operand, on the side `side`, and its buffer.
    const auto move_of = [&](int operand, int side) {
      Window move({part.origin()[operand], part.origin()[operand]});
      for (int d = 0; d < part.rank(); ++d)
        move.Append(
            {part.dim(d).extent, {part.dim(d).strides[operand], part.dim(d).strides[operand]}});
      move.MakeDense(1 - side, 1);
      return move;
    };
    for (int operand = kA; operand < count; ++operand)
      MoveSimd(move_of(operand, 0), 1, memory[operand], buffers[operand]);
    kernel({1, part.size(), {buffers[kY]}, {buffers[kA]}, {buffers[kB]}});
    MoveSimd(move_of(kY, 1), 1, buffers[kY], memory[kY]);
  }
}

GpuPlan PlanGpu(const char* name, const Window& given, int64_t table_stride, const Binary* binary,
                const GpuLimits& limits) {
  GpuPlan plan = {.kernel = std::string("opencl/") + name};
  if (given.size() == 0) return plan;
  const Window window = given.InMemoryOrder(kY);
  Window other = window;
  other.origin()[kA] = window.origin()[kB];
  for (int d = 0; d < window.rank(); ++d) other.dim(d).strides[kA] = window.dim(d).strides[kB];
  const Params params = {GpuWindow(window), GpuWindow(other), table_stride,
                         binary != nullptr ? *binary : Binary()};
  plan.launches = {
      {.program = LevelsProgram(kSource, binary != nullptr ? " -DIS_LOOKUP=0" : " -DIS_LOOKUP=1"),
       .kernel = "combine",
       .operands = {kInputOperand, {GpuOperand::Kind::kInput, 1}, kOutputOperand},
       .params = {reinterpret_cast<const char*>(&params), sizeof(params)},
       .group_size = limits.tuned_group_size,
       .groups = CeilDiv(window.size(), limits.tuned_group_size),
       .values_per_group = 4 * limits.tuned_group_size}};
  return plan;
}

// Over the output. The second input has the strides `b`.
Window WindowOf(const OpContext& context, const std::vector<int64_t>& b) {
  const TensorInfo& y = context.outputs[0];
  const std::vector<int64_t> a = BroadcastStrides(context.inputs[0], y.rank());
  Window window({y.offset(), context.inputs[0].offset(), context.inputs[1].offset()});
  for (int i = 0; i < y.rank(); ++i) window.Append({y.shape()[i], {y.strides()[i], a[i], b[i]}});
  return window;
}

Outputs InferLookup(const OpContext& context) {
  TD_RETURN_IF_ERROR(CheckBytes(context, 0, "x"));
  TD_RETURN_IF_ERROR(CheckBytes(context, 1, "table"));
  const TensorInfo& x = context.inputs[0];
  const TensorInfo& table = context.inputs[1];
  if (table.shape() != Shape{kTableSize}) {
    TD_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
    if (table.shape() != Shape{x.shape()[axis], kTableSize}) {
      return InvalidArgument("the table is %s; it must be [256], or [%d,256] for axis %d of x",
                             table.ToString(), x.shape()[axis], axis);
    }
  }
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(table.dtype(), x.shape()));
  output.set_layout(x.layout());
  return std::vector{std::move(output)};
}

// Its first dimension is that along which the table varies.
Window LookupWindow(const OpContext& context) {
  const TensorInfo& table = context.inputs[1];
  Window rest = WindowOf(context, std::vector<int64_t>(context.inputs[0].rank()));
  Window window(rest.origin());
  window.Append(table.rank() > 1 ? rest.Remove(*AxisOf(context)) : Window::Dim());
  window.dim(0).strides[kB] = table.rank() > 1 ? table.strides()[0] : 0;
  rest = rest.InMemoryOrder(kY);
  window.origin() = rest.origin();
  for (int d = 0; d < rest.rank(); ++d) window.Append(rest.dim(d));
  return window;
}

CpuPlan PlanLookup(const OpContext& context, IsaSet isa) {
  const int64_t stride = context.inputs[1].strides().back();
  const auto scalar = [stride](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const auto index = std::to_integer<int64_t>(operands.inputs[0][at[kA]]);
      operands.outputs[0][at[kY]] = operands.inputs[1][at[kB] + index * stride];
    });
  };
  if (!isa.Has(kSimdIsa) || stride != 1)
    return {.kernel = "scalar/lookup",
            .loops = {{LookupWindow(context), kValuesPerWindow / 8, scalar}}};
  const auto vector = [](const CpuOperands& operands, const Window& tile) {
    for (int64_t i = 0; i < tile.dim(0).extent; ++i) {
      const Window part = tile.Slice(0, i, i + 1);
      const std::byte* table = operands.inputs[1] + part.origin()[kB];
      ForEachRows(operands, part, 2, [table](const ByteRows& rows) { LookUp(table, rows); });
    }
  };
  return {.kernel = absl::StrFormat("%s/lookup", IsaName(kSimdIsa)),
          .loops = {{LookupWindow(context), kValuesPerWindow, vector}}};
}

StatusOr<Binary> BinaryOf(bool multiplies, const OpContext& context) {
  Binary binary = {.multiplies = multiplies ? 1 : 0};
  TD_ASSIGN_OR_RETURN(binary.levels, LevelsOf(context));
  const auto& factors = context.Get<Floats>("factors");
  const auto& zeros = context.Get<Ints>("zero_points");
  if (factors.size() != (multiplies ? 1 : 2) || zeros.size() != 2) {
    return InvalidArgument("there are %d factors and %d zero_points; there must be %d and 2",
                           factors.size(), zeros.size(), multiplies ? 1 : 2);
  }
  for (int i = 0; i < 2; ++i) {
    TD_RETURN_IF_ERROR(CheckBytes(context, i, i == 0 ? "a" : "b"));
    const DType dtype = context.inputs[i].dtype();
    const double factor = i < std::ssize(factors) ? factors[i] : 0;
    if (zeros[i] < LowestOf(dtype) || zeros[i] > LowestOf(dtype) + 255)
      return InvalidArgument("a zero point is %d; it must be a value of %s", zeros[i],
                             DTypeName(dtype));
    if (!(std::abs(factor) <= kMostFactor))
      return InvalidArgument("a factor is %g; its magnitude may be at most 2^60", factor);
    binary.is_signed[i] = dtype == DType::kI8 ? 1 : 0;
    binary.zero_points[i] = zeros[i];
    binary.factors[i] = static_cast<float>(factor);
  }
  return binary;
}

Outputs InferBinary(bool multiplies, const OpContext& context) {
  TD_RETURN_IF_ERROR(BinaryOf(multiplies, context).status());
  TD_ASSIGN_OR_RETURN(const Shape shape, BroadcastShape(context.inputs));
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(ResultTypeOf(context), shape));
  return std::vector{std::move(output)};
}

Window BinaryWindow(const OpContext& context) {
  return WindowOf(context, BroadcastStrides(context.inputs[1], context.outputs[0].rank()))
      .InMemoryOrder(kY);
}

CpuPlan PlanBinary(const char* name, const Binary& binary, const Window& window, IsaSet isa) {
  const auto scalar = [binary](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const auto steps = [&](int i) {
        const DType dtype = binary.is_signed[i] != 0 ? DType::kI8 : DType::kU8;
        return LoadAs<double>(dtype, operands.inputs[i] + at[kA + i]) -
               static_cast<double>(binary.zero_points[i]);
      };
      const double number = binary.multiplies != 0
                                ? steps(0) * steps(1) * binary.factors[0]
                                : steps(0) * binary.factors[0] + steps(1) * binary.factors[1];
      StoreAs(DType::kU8, binary.levels.Round(number), operands.outputs[0] + at[kY]);
    });
  };
  if (!isa.Has(kSimdIsa))
    return {.kernel = std::string("scalar/") + name,
            .loops = {{window, kValuesPerWindow / 8, scalar}}};
  const auto vector = [binary](const CpuOperands& operands, const Window& tile) {
    ForEachRows(operands, tile, 3, [&](const ByteRows& rows) { Combine(binary, rows); });
  };
  return {.kernel = absl::StrFormat("%s/%s", IsaName(kSimdIsa), name),
          .loops = {{window, kValuesPerWindow, vector}}};
}

Operator MakeBinary(bool multiplies, const char* name, const char* help) {
  OperatorDescription description = {
      .name = name,
      .help = help,
      .inputs = {"a", "b"},
      .attributes = {{"factors", AttributeType::kFloats,
                      multiplies ? "One, for the product." : "One for a, and one for b.", true},
                     {"zero_points", AttributeType::kInts, "That of a, and that of b.", true}}};
  return {WithLevels(std::move(description), {"i8", "u8"}),
          std::bind_front(InferBinary, multiplies),
          [=](const OpContext& context, IsaSet isa) {
            return PlanBinary(name, *BinaryOf(multiplies, context), BinaryWindow(context), isa);
          },
          [=](const OpContext& context, const GpuLimits& limits) -> StatusOr<GpuPlan> {
            const Binary binary = *BinaryOf(multiplies, context);
            return PlanGpu(name, BinaryWindow(context), 0, &binary, limits);
          },
          Operator::Order::kAsInput};
}

}  // namespace

std::vector<Operator> Operators() {
  OperatorDescription lookup = {
      .name = "lookup",
      .help = "Replaces each byte by the entry of a table of 256 bytes that its bits number.",
      .inputs = {"x", "table"},
      .attributes = {{"axis", AttributeType::kInt,
                      "The axis that chooses the row, if the table has two axes.", false,
                      int64_t{1}}},
      .types = {DType::kI8, DType::kU8}};
  return {{std::move(lookup), InferLookup, PlanLookup,
           [](const OpContext& context, const GpuLimits& limits) -> StatusOr<GpuPlan> {
             return PlanGpu("lookup", LookupWindow(context), context.inputs[1].strides().back(),
                            nullptr, limits);
           },
           Operator::Order::kAsInput},
          MakeBinary(false, "quantized_add",
                     "Adds a and b, each less its zero point and times its factor, and rounds."),
          MakeBinary(true, "quantized_multiply",
                     "Multiplies a and b, each less its zero point, and a factor, and rounds.")};
}

}  // namespace tensord::ops::quantized_elementwise
