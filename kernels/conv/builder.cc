#include "kernels/conv/builder.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/signature.h"
#include "kernels/base/preemption.h"

namespace tensord::gemm {
namespace {

constexpr int64_t kValuesPerCopy = kWindowBytes / 16;

// Sets `move` to the copy from the operand that `offset` and `axes` describe to a dense array of
// values of `size` bytes, and changes them to describe that array. Returns the array's size in
// bytes.
int64_t MakeDense(int64_t& offset, const PlanBuilder::Axes& axes, bool keep_broadcast, int64_t size,
                  Window& move) {
  move = Window({offset});
  std::vector<int64_t*> strides;
  for (const PlanBuilder::Axis& axis : axes) {
    if (keep_broadcast && *axis.stride == 0 && &axis != &axes.back()) continue;
    move.Append({axis.extent, {*axis.stride}});
    strides.push_back(axis.stride);
  }
  move.MakeDense(1, size);
  for (int i = 0; i < move.rank(); ++i) *strides[i] = move.dim(i).strides[1];
  offset = 0;
  return move.size() * size;
}

}  // namespace

std::byte* Place::At(const CpuOperands& operands, int64_t offset) const {
  switch (kind) {
    case Kind::kAbsent:
      break;
    case Kind::kInput:
      return operands.inputs[index] + offset;
    case Kind::kOutput:
      return operands.outputs[0] + offset;
    case Kind::kScratch:
      return operands.scratch + index + offset;
    case Kind::kHeld:
      return const_cast<std::byte*>(held->data()) + offset;
  }
  return nullptr;
}

int64_t WorkPerWindow(int64_t total) { return std::clamp<int64_t>(total / 48, 400'000, 4'000'000); }

bool IsPackable(const OpContext& context, int input) {
  const Constant* constant = context.constant(input);
  return constant != nullptr && context.inputs[input].dense_size() <= constant->size();
}

bool PlanBuilder::Suits(DType given, const Axes& axes) const {
  return given == working_ && (axes.back().extent == 1 || *axes.back().stride == size());
}

Place PlanBuilder::Read(int input, int64_t& offset, const Axes& axes, bool dense) {
  if (input >= std::ssize(context_.inputs)) return {};
  if (!dense && Suits(dtype(), axes)) return {Place::Kind::kInput, input};
  Window move;
  Place copy = Allocate(MakeDense(offset, axes, !dense, size(), move));
  AddCopy(input, move, copy);
  return copy;
}

Place PlanBuilder::Write(int64_t& offset, const Axes& axes, bool dense) {
  const DType given = context_.outputs[0].dtype();
  if (!dense && Suits(given, axes)) return {Place::Kind::kOutput};
  Window move;
  Place copy = Allocate(MakeDense(offset, axes, false, size(), move));
  std::swap(move.origin()[0], move.origin()[1]);
  for (int i = 0; i < move.rank(); ++i) std::swap(move.dim(i).strides[0], move.dim(i).strides[1]);
  last_.push_back(
      {move.Collapsed(), kValuesPerCopy,
       [copy, from = working_, to = given](const CpuOperands& operands, const Window& tile) {
         Convert(tile, from, copy.At(operands, 0), to, operands.outputs[0]);
       }});
  return copy;
}

Place PlanBuilder::Pack(int64_t bytes, const std::vector<Window>& moves) {
  const Constant* constant = context_.constant(1);
  if (IsPackable(context_, 1)) {
    std::string key = "packed";
    AppendBytes(key, context_.ConstantKey(1), bytes, working_);
    for (const Window& move : moves) {
      AppendBytes(key, move.rank(), move.origin());
      for (int i = 0; i < move.rank(); ++i)
        AppendBytes(key, move.dim(i).extent, move.dim(i).strides);
    }
    const StatusOr<ConstantPtr> packed = context_.weights.Derive(key, bytes, [&](std::byte* to) {
      for (const Window& move : moves) {
        for (int64_t i = 0, count = move.CountTiles(kValuesPerCopy); i < count; ++i) {
          PreemptionPoint();
          Convert(move.Tile(i, kValuesPerCopy), dtype(), constant->data(), working_, to);
        }
      }
    });
    if (packed.ok()) return {.kind = Place::Kind::kHeld, .held = *packed};
  }
  Place packed = Allocate(bytes);
  for (const Window& move : moves) AddCopy(1, move, packed);
  return packed;
}

Place PlanBuilder::Allocate(int64_t bytes) {
  const int64_t offset = plan_.scratch_bytes;
  plan_.scratch_bytes += RoundUp(bytes, kSlackBytes);
  return {Place::Kind::kScratch, offset};
}

void PlanBuilder::AddCopy(int input, const Window& move, const Place& to) {
  Add({move.Collapsed(), kValuesPerCopy,
       [input, from = dtype(), working = working_, to](const CpuOperands& operands,
                                                       const Window& tile) {
         Convert(tile, from, operands.inputs[input], working, to.At(operands, 0));
       }});
}

void PlanBuilder::Add(int64_t count, int64_t grain, Task task) {
  const Window tasks = Window::Counting(count);
  Add({tasks, std::max<int64_t>(grain, 1),
       [task = std::move(task)](const CpuOperands& operands, const Window& tile) {
         for (int64_t i = 0; i < tile.dim(0).extent; ++i) task(operands, tile.origin()[0] + i);
       }});
}

CpuPlan PlanBuilder::Finish(Isa isa, std::string_view op, std::string_view strategy) && {
  plan_.loops.insert(plan_.loops.end(), last_.begin(), last_.end());
  plan_.kernel = absl::StrFormat("%s/%s_%s/%s", IsaName(isa), std::string(op), DTypeName(dtype()),
                                 std::string(strategy));
  return std::move(plan_);
}

int64_t PanelBytes(const GemmKernel& kernel, int64_t rows, int64_t columns) {
  return rows * CeilDiv(columns, kernel.panel()) * kernel.term_bytes();
}

std::vector<Window> PanelMoves(const GemmKernel& kernel, int64_t offset,
                               const std::vector<Window::Dim>& matrices,
                               const std::vector<Window::Dim>& rows, const Window::Dim& columns) {
  const int64_t panel = kernel.panel();
  Window all({offset});
  for (const Window::Dim& dim : matrices) all.Append(dim);
  const int panels = all.rank();
  all.Append({CeilDiv(columns.extent, panel), {panel * columns.strides[0]}});
  for (const Window::Dim& dim : rows) all.Append(dim);
  all.Append({panel, columns.strides});
  all.MakeDense(1, kernel.a_size());
  const int64_t whole = columns.extent / panel;
  return {all.Slice(panels, 0, whole),
          all.Slice(panels, whole, whole + 1).Slice(all.rank() - 1, 0, columns.extent % panel)};
}

}  // namespace tensord::gemm
