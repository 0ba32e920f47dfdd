#include "kernels/elementwise/loop_nest.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace tensord::expr {
namespace {

bool RunsOn(const LoopNest::Dim& inner, const LoopNest::Dim& outer) {
  return std::ranges::equal(inner.strides, outer.strides, [&](int64_t within, int64_t across) {
    const Checked length = Checked(within) * inner.extent;
    return length.ok() && length.value() == across;
  });
}

}  // namespace

LoopNest::LoopNest(const Expr& expr, const OpContext& context)
    : operands(1 + static_cast<int>(context.inputs.size())),
      positions(context.outputs[0].num_values()) {
  const TensorInfo& output = context.outputs[0];
  // The channels, then the axes from the last.
  std::vector<Dim> all(1 + output.rank());
  all[0].extent = output.channels();
  for (int i = 1; i <= output.rank(); ++i) all[i].extent = output.shape()[output.rank() - i];
  const auto place = [&](int operand, const TensorInfo& info, int shift) {
    sizes[operand] = SizeOf(info.dtype());
    origin[operand] = info.offset();
    if (info.channels() > 1) all[0].strides[operand] = sizes[operand];
    for (int axis = 0; axis < info.rank(); ++axis) {
      if (info.shape()[axis] > 1)
        all[info.rank() - axis + shift].strides[operand] = info.strides()[axis];
    }
  };
  place(0, output, 0);
  for (const ExprNode& node : expr.nodes) {
    if (node.code == Opcode::kInput) place(1 + node.input, context.inputs[node.input], node.shift);
  }

  std::erase_if(all, [this](const Dim& dim) { return dim.extent == 1 || positions == 0; });
  for (Dim& dim : all) {
    if (dim.strides[0] >= 0) continue;
    for (int i = 0; i < operands; ++i) {
      origin[i] += (dim.extent - 1) * dim.strides[i];
      dim.strides[i] = -dim.strides[i];
    }
  }
  std::ranges::sort(all, {}, [](const Dim& dim) { return dim.strides[0]; });
  for (const Dim& dim : all) {
    if (!dims.empty() && RunsOn(dims.back(), dim)) {
      dims.back().extent *= dim.extent;
    } else {
      dims.push_back(dim);
    }
  }
  if (dims.empty()) dims.push_back({positions, sizes});
}

}  // namespace tensord::expr
