#include "compiler/passes/dequantized.h"

#include <algorithm>
#include <cmath>

#include "kernels/quantized/levels.h"

namespace tensord {
namespace {

using quantized::IsByte;
using quantized::kTableSize;

constexpr int64_t kMaxChannels = int64_t{1} << 18;
constexpr int kMaxDepth = 32;

// The value of each byte, in the order of its bits.
Floats AllLevels(DType dtype) {
  Floats levels(kTableSize);
  for (int i = 0; i < kTableSize; ++i) levels[i] = dtype == DType::kI8 && i > 127 ? i - 256 : i;
  return levels;
}

}  // namespace

std::optional<Scaling> Scaling::Of(const GraphBuilder& builder, const Node& node) {
  const bool quantizes = node.is("quantize");
  const TensorInfo& x = builder.info(node.inputs[0]);
  const DType dtype = builder.info(node.inputs[quantizes ? 2 : 0]).dtype();
  if (!IsByte(dtype) || x.channels() != 1 || (quantizes && x.dtype() != DType::kF32) ||
      builder.info(node.inputs[1]).dtype() != DType::kF32) {
    return std::nullopt;
  }
  std::optional<Floats> scales = builder.Numbers(node.inputs[1], kMaxChannels);
  std::optional<Ints> zeros =
      node.inputs.size() > 2 ? builder.Numbers<int64_t>(node.inputs[2], kMaxChannels) : Ints{0};
  if (!scales || !zeros || scales->empty() || zeros->empty() ||
      !std::ranges::all_of(*scales,
                           [](double scale) { return scale > 0 && std::isfinite(scale); })) {
    return std::nullopt;
  }
  const StatusOr<int> axis = NormalizeAxis(node.attribute<int64_t>("axis"), x.rank());
  return Scaling{dtype, *std::move(scales), *std::move(zeros), axis.ok() ? *axis : 0};
}

std::optional<Dequantized> Dequantized::Of(const GraphBuilder& builder, int value) {
  const Node* node = builder.Producer(value);
  if (node == nullptr || !node->is("dequantize")) return std::nullopt;
  std::optional<Scaling> scaling = Scaling::Of(builder, *node);
  if (!scaling) return std::nullopt;
  return Dequantized{*std::move(scaling), node};
}

std::optional<Dequantized> Dequantized::PerTensor(const GraphBuilder& builder, int value) {
  std::optional<Dequantized> found = Of(builder, value);
  return found && found->is_per_tensor() ? found : std::nullopt;
}

std::optional<Tabulator::Table> Tabulator::Of(int value, int depth) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const TensorInfo& info = builder_.info(value);
  const Node* node = builder_.Producer(value);
  std::optional<Table> table;
  if (!IsByte(info.dtype())) {
    if (node != nullptr && depth < kMaxDepth) table = Apply(*node, depth + 1);
  } else if (node != nullptr && node->is("lookup") &&
             builder_.constant(node->inputs[1]) != nullptr &&
             builder_.info(node->inputs[1]).rank() == 1) {
    table = {node->inputs[0], node->inputs[1]};
  } else if (const StatusOr<int> all =
                 builder_.AddNumbers(info.dtype(), {kTableSize}, AllLevels(info.dtype()));
             all.ok() && info.channels() == 1) {
    table = {value, *all};
  }
  return known_[value] = table;
}

std::optional<Tabulator::Table> Tabulator::Apply(const Node& node, int depth) {
  if (!node.op->expr) return std::nullopt;
  int levels = -1;
  std::vector<int> inputs = node.inputs;
  for (int& input : inputs) {
    if (builder_.constant(input) != nullptr && builder_.info(input).num_values() == 1) continue;
    const std::optional<Table> table = Of(input, depth);
    if (!table || (levels >= 0 && table->levels != levels)) return std::nullopt;
    levels = table->levels;
    input = table->entries;
  }
  if (levels < 0 || builder_.info(levels).shape() != builder_.info(node.outputs[0]).shape())
    return std::nullopt;
  StatusOr<int> entries = builder_.Fold(node.op->description.name, node.attributes, inputs);
  if (entries.ok() && builder_.info(*entries).rank() > 1)
    entries = builder_.Fold("reshape", {{"shape", Ints{kTableSize}}}, {*entries});
  if (!entries.ok()) return std::nullopt;
  return Table{levels, *entries};
}

StatusOr<int> Tabulator::Add(const Table& table) {
  const DType dtype = builder_.info(table.levels).dtype();
  if (builder_.info(table.entries).dtype() == dtype &&
      builder_.Numbers(table.entries, kTableSize) == AllLevels(dtype)) {
    return table.levels;
  }
  return builder_.AddOne("lookup", {}, {table.levels, table.entries});
}

}  // namespace tensord
