#include "core/graph.h"

#include <algorithm>

#include "core/copy.h"
#include "core/errors.h"

namespace tensord {

std::string Graph::AddInput(std::optional<TensorInfo> info) {
  return inputs.emplace_back(Input{"input" + std::to_string(inputs.size()), std::move(info)}).name;
}

std::string Graph::Add(std::string op, std::vector<std::string> operands, Attributes attributes) {
  return Add(std::move(op), std::move(operands), std::move(attributes), 1)[0];
}

std::vector<std::string> Graph::Add(std::string op, std::vector<std::string> operands,
                                    Attributes attributes, int results) {
  const std::string stem = "node" + std::to_string(nodes.size());
  std::vector<std::string> names;
  for (int i = 0; i < results; ++i) names.push_back(i == 0 ? stem : stem + "." + std::to_string(i));
  nodes.push_back({std::move(op), std::move(operands), names, std::move(attributes)});
  return names;
}

TensorInfo Graph::InfoOf(DType dtype, const Shape& shape, size_t count) {
  TensorInfo info = TensorInfo::Dense(dtype, shape).value();
  if (info.is_dynamic() || static_cast<size_t>(info.num_elements()) != count)
    InvalidArgument("the constant is %s, but %d values were given", info.ToString(), count)
        .OrThrow();
  return info;
}

std::string Graph::AddConstant(const TensorInfo& info, const void* memory) {
  const TensorInfo dense = info.Packed();
  const auto bytes = std::make_shared<std::vector<std::byte>>(dense.dense_size());
  if (!bytes->empty())
    CopyTensor(info, static_cast<const std::byte*>(memory), dense, bytes->data());
  constants.push_back(
      {"constant" + std::to_string(constants.size()), dense, {bytes, bytes->data()}});
  return constants.back().name;
}

StatusOr<std::vector<std::string>> Graph::Append(const Graph& other,
                                                 const std::vector<std::string>& operands) {
  if (&other == this) return Append(Graph(other), operands);
  if (operands.size() != other.inputs.size()) {
    return InvalidArgument("%d inputs were given; the graph takes %d", operands.size(),
                           other.inputs.size());
  }
  std::map<std::string, std::string> bound;
  for (size_t i = 0; i < operands.size(); ++i) bound[other.inputs[i].name] = operands[i];
  const std::string prefix = absl::StrFormat("part%d.%d/", nodes.size(), constants.size());
  const auto rename = [&](std::string& value) {
    const auto found = bound.find(value);
    value = found != bound.end() ? found->second : prefix + value;
  };
  if (name.empty()) name = other.name;
  for (const Constant& constant : other.constants) rename(constants.emplace_back(constant).name);
  for (const Node& original : other.nodes) {
    Node& node = nodes.emplace_back(original);
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    for (auto& [attribute, value] : node.computed) rename(value);
    for (auto& [value, info] : node.declared) rename(value);
  }
  std::vector<std::string> results = other.outputs;
  std::ranges::for_each(results, rename);
  return results;
}

}  // namespace tensord
