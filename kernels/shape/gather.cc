// gather and gather_elements: descriptions, shape rules, definitions and plans. They differ only in
// the strides of one window, so they share their kernels. The kernels give zeros for an index out
// of range; the compiler adds the nodes that detect one (compiler/passes/index_bounds.h), and the
// run then fails. check_indices is a copy that exists only to get that check.
#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/shape/movement.h"

namespace tensord::ops::gather {
namespace {

constexpr std::string_view kSource =
#include "kernels/shape/gather.cl.inc"
    ;

enum class Kind : uint8_t { kSlices, kElements };

Status CheckIndexType(const TensorInfo& indices) {
  if ((indices.dtype() != DType::kI32 && indices.dtype() != DType::kI64) ||
      indices.channels() != 1 || indices.quantization()) {
    return InvalidArgument("input indices is %s; it must be plain i32 or i64, with one channel",
                           indices.ToString());
  }
  return {};
}

Outputs Infer(Kind kind, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const TensorInfo& indices = context.inputs[1];
  TD_RETURN_IF_ERROR(CheckIndexType(indices));
  TD_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
  if (kind == Kind::kSlices) {
    Shape shape = input.shape();
    shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
    return OneOutput(input, shape);
  }
  bool fits = indices.rank() == input.rank();
  for (int i = 0; fits && i < input.rank(); ++i)
    fits = i == axis || indices.shape()[i] <= input.shape()[i];
  if (fits) return OneOutput(input, indices.shape());
  return InvalidArgument(
      "input indices is %s; it must have the rank of %s, and but for axis %d no greater extents",
      indices.ToString(), input.ToString(), axis);
}

// The axis that indices choose along.
struct Table {
  // Returns a number from 0 to extent - 1, or else a negative one.
  int64_t Lookup(const std::byte* at) const {
    int64_t index;
    if (index_size == sizeof(int32_t)) {
      int32_t narrow;
      std::memcpy(&narrow, at, sizeof(narrow));
      index = narrow;
    } else {
      std::memcpy(&index, at, sizeof(index));
    }
    asm("" : "+r"(index));  // A client can change it, so the compiler must not load it again.
    return index < 0 ? index + extent : index < extent ? index : -1;
  }

  int64_t extent;
  int64_t stride;
  int64_t index_size;
};

Table TableOf(const OpContext& context) {
  const int axis = *AxisOf(context);
  return {context.inputs[0].shape()[axis], context.inputs[0].strides()[axis],
          SizeOf(context.inputs[1].dtype())};
}

Origin Define(Kind kind, const OpContext& context) {
  return [kind, axis = *AxisOf(context), rank = context.inputs[0].rank(), table = TableOf(context),
          indices = context.inputs[1]](const CpuOperands& operands, int, Coordinate& at) {
    const Coordinate to = at;
    Coordinate in_indices = to;
    if (kind == Kind::kSlices) {
      for (int i = 0; i < indices.rank(); ++i) in_indices[i] = to[axis + i];
      for (int i = axis + 1; i < rank; ++i) at[i] = to[i - 1 + indices.rank()];
    }
    at[axis] = table.Lookup(operands.inputs[1] + OffsetAt(indices, in_indices));
    return at[axis] < 0 ? -1 : 0;
  };
}

// A window over every value of the output, in its memory order. Operand 1 is the value, operand 2
// is its index, and operand 0 is where its source would be if that index were 0.
Window MakeWindow(Kind kind, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const TensorInfo& indices = context.inputs[1];
  const int axis = *AxisOf(context);
  Window window = Window::Over(context.outputs[0]);
  window.origin() = {input.offset(), context.outputs[0].offset(), indices.offset()};
  for (int i = 0; i < context.outputs[0].rank(); ++i) {
    Window::Offsets& strides = window.dim(i).strides;
    if (kind == Kind::kElements) {
      strides[0] = i == axis ? 0 : input.strides()[i];
      strides[2] = indices.strides()[i];
    } else if (i >= axis && i < axis + indices.rank()) {
      strides[0] = 0;
      strides[2] = indices.strides()[i - axis];
    } else {
      strides[0] = input.strides()[i < axis ? i : i + 1 - indices.rank()];
    }
  }
  return window.InMemoryOrder(1);
}

// Whether the innermost dimension is a run of values with one index.
bool HasRuns(const Window& window, int64_t size) {
  return window.inner().strides == Window::Offsets{size, size, 0};
}

// `Size` is a constant for single values, so that each copy is one load and one store.
template <typename Size>
void GatherRuns(const Table table, const Window& window, Size size, const CpuOperands& operands) {
  const Window::Dim row = window.inner();
  window.ForEach(1, [=](const Window::Offsets& at) {
    const std::byte* from = operands.inputs[0];
    const std::byte* index_at = operands.inputs[1] + at[2];
    std::byte* to = operands.outputs[0] + at[1];
    for (int64_t i = 0, start = at[0]; i < row.extent; ++i, start += row.strides[0]) {
      if (const int64_t index = table.Lookup(index_at + i * row.strides[2]); index >= 0) {
        std::memcpy(to + i * row.strides[1], from + (start + index * table.stride), size);
      } else {
        std::memset(to + i * row.strides[1], 0, size);
      }
    }
  });
}

template <int64_t kSize>
using Fixed = std::integral_constant<int64_t, kSize>;

CpuPlan PlanCpu(Kind kind, const OpContext& context, IsaSet isa) {
  if (!isa.Has(kSimdIsa)) return PlanMoveReference("gather", context, Define(kind, context));
  const int64_t size = SizeOf(context.inputs[0].dtype());
  const Window window = MakeWindow(kind, context);
  const bool runs = HasRuns(window, size);
  const auto run = [table = TableOf(context), size, runs](const CpuOperands& operands,
                                                          Window tile) {
    const int64_t bytes = runs ? size * tile.Remove(tile.rank() - 1).extent : size;
    if (bytes == 1) return GatherRuns(table, tile, Fixed<1>(), operands);
    if (bytes == 2) return GatherRuns(table, tile, Fixed<2>(), operands);
    if (bytes == 4) return GatherRuns(table, tile, Fixed<4>(), operands);
    if (bytes == 8) return GatherRuns(table, tile, Fixed<8>(), operands);
    if (bytes == 16) return GatherRuns(table, tile, Fixed<16>(), operands);
    GatherRuns(table, tile, bytes, operands);
  };
  // Each run may cost a cache line of its own.
  const int64_t length = runs ? window.inner().extent : 1;
  const int64_t grain = length * size < 64 ? kWindowBytes / 64 * length : kWindowBytes / size;
  return {.kernel = absl::StrFormat("%s/gather_x%d/%s", IsaName(kSimdIsa), 8 * size,
                                    runs ? "runs" : "values"),
          .loops = {{window, grain, run}}};
}

// As Params in gather.cl.
struct Params {
  GpuWindow values;
  GpuWindow indices;
  Table table;
  int64_t size;
  int64_t bytes;
};

StatusOr<GpuPlan> PlanGpu(Kind kind, const OpContext& context, const GpuLimits& limits) {
  const int64_t size = SizeOf(context.inputs[0].dtype());
  Window window = MakeWindow(kind, context);
  int64_t bytes = size;
  if (HasRuns(window, size) && window.inner().extent * size % kGpuVectorBytes == 0) {
    bytes = kGpuVectorBytes;
    window.dim(window.rank() - 1) = {window.inner().extent * size / bytes, {bytes, bytes}};
  }
  Window indices = window;
  indices.origin()[0] = window.origin()[2];
  for (int i = 0; i < window.rank(); ++i) indices.dim(i).strides[0] = window.dim(i).strides[2];
  const Params params = {GpuWindow(window), GpuWindow(indices), TableOf(context), size, bytes};
  return GpuPlan{
      .kernel = absl::StrFormat("opencl/gather_x%d", 8 * size),
      .launches = {{.program = MovementProgram(kSource),
                    .kernel = "gather",
                    .operands = {kInputOperand, {GpuOperand::Kind::kInput, 1}, kOutputOperand},
                    .params = ParamBytes(params),
                    .group_size = limits.tuned_group_size,
                    .groups = CeilDiv(window.size(), limits.tuned_group_size),
                    .values_per_group = limits.tuned_group_size * (1 + bytes / size)}}};
}

Operator Make(Kind kind, const char* name, const char* help) {
  return {{.name = name,
           .help = help,
           .inputs = {"x", "indices"},
           .attributes = {{"axis", AttributeType::kInt,
                           "The axis that indices number. Negative ones count from its end.", false,
                           int64_t{0}},
                          Choice("mode", "An index out of range is an error, or gives zeros.",
                                 {"raise", "fill"})},
           .types = {kAllDTypes.begin(), kAllDTypes.end()}},
          std::bind_front(Infer, kind),
          std::bind_front(PlanCpu, kind),
          std::bind_front(PlanGpu, kind),
          Operator::Order::kAsInput};
}

Movement CheckIndices() {
  return {
      .description = {.name = "check_indices",
                      .help = "Gives the indices as they are, and fails if one is out of range.",
                      .inputs = {"indices"},
                      .attributes = {{"extents", AttributeType::kInts,
                                      "Of the axis that each place along the last axis numbers.",
                                      true}}},
      .infer = [](const OpContext& context) -> Outputs {
        const TensorInfo& indices = context.inputs[0];
        TD_RETURN_IF_ERROR(CheckIndexType(indices));
        const Ints& extents = context.Get<Ints>("extents");
        if (indices.rank() == 0 || indices.shape().back() != std::ssize(extents) ||
            std::ranges::any_of(extents, [](int64_t extent) { return extent < 0; })) {
          return InvalidArgument(
              "input indices is %s; extents must have a size for each place along its last axis",
              indices.ToString());
        }
        return OneOutput(indices, indices.shape());
      },
      .define = [](const OpContext&) -> Origin {
        return [](const CpuOperands&, int, Coordinate&) { return 0; };
      },
      .view = [](const OpContext& context, int) { return context.inputs[0]; }};
}

}  // namespace

std::vector<Operator> Operators() {
  return {Make(Kind::kSlices, "gather", "Takes a slice for each index, as NumPy's take."),
          Make(Kind::kElements, "gather_elements",
               "Takes an element for each index, as NumPy's take_along_axis."),
          MakeOperator(CheckIndices())};
}

}  // namespace tensord::ops::gather
