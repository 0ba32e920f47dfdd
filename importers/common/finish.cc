#include "importers/common/finish.h"

#include <algorithm>
#include <set>

#include "core/imported_model.h"

namespace tensord::importer {
namespace {

using Names = std::set<std::string>;

bool MakesAny(const Graph::Node& node, const Names& names) {
  return std::ranges::any_of(node.outputs, [&](const auto& name) { return names.contains(name); });
}

void AddReads(const Graph::Node& node, Names& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& [attribute, value] : node.computed) names.insert(value);
}

bool OpensBlock(const Graph::Node& node) { return node.op == "if" || node.op == "loop"; }
bool EndsBlock(const Graph::Node& node) { return node.op.starts_with("end_"); }

bool IsSmall(const Graph::Input& input) {
  if (!input.info) return true;
  return input.info->is_dynamic() ? input.info->rank() == 1
                                  : input.info->num_elements() <= kMaxBoundValues;
}

bool IsSwitch(const Graph::Input& input) {
  return input.info && !input.info->is_dynamic() && input.info->num_elements() == 1 &&
         !IsFloat(input.info->dtype());
}

// The values that follow from constants, shapes and the inputs that are settings.
Names Settled(const Graph& graph, bool (*is_setting)(const Graph::Input&)) {
  Names settled;
  for (const Graph::Constant& constant : graph.constants) settled.insert(constant.name);
  for (const Graph::Input& input : graph.inputs) {
    if (is_setting(input)) settled.insert(input.name);
  }
  for (const Graph::Node& node : graph.nodes) {
    // What these give is data, however small their inputs are.
    if (OpensBlock(node) || EndsBlock(node) || node.op == "nonzero" || node.op == "nms" ||
        node.op == "random")
      continue;
    if (node.op == "shape" ||
        std::ranges::all_of(node.inputs, [&](const auto& name) { return settled.contains(name); }))
      settled.insert(node.outputs.begin(), node.outputs.end());
  }
  return settled;
}

}  // namespace

// A program's outputs must be distinct results of nodes, so one that is a constant, an input or a
// repeat goes through a copy.
void AddOutputs(Builder& builder, const Values& values) {
  Names taken;
  for (const Graph::Input& input : builder.graph().inputs) taken.insert(input.name);
  builder.set_origin("output");
  for (Value value : values) {
    if (value->is_constant || !taken.insert(value->name).second)
      value = builder.Op("copy", {value});
    builder.graph().AddOutput(value->name);
  }
}

void Prune(Graph& graph, bool inputs_too) {
  Names needed(graph.outputs.begin(), graph.outputs.end());
  std::vector<Graph::Node> kept;
  // Whether each `if` or `loop` around the node is needed. Nothing within one that is not can be.
  std::vector<bool> blocks;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (EndsBlock(*node)) blocks.push_back(MakesAny(*node, needed));
    const bool is_control = !blocks.empty() && (OpensBlock(*node) || node->op == "else");
    const bool is_needed = is_control ? bool{blocks.back()} : MakesAny(*node, needed);
    if (is_control && OpensBlock(*node)) blocks.pop_back();
    if (is_needed) AddReads(kept.emplace_back(std::move(*node)), needed);
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  const auto is_unused = [&](const auto& value) { return !needed.contains(value.name); };
  std::erase_if(graph.constants, is_unused);
  if (inputs_too) std::erase_if(graph.inputs, is_unused);
}

std::vector<int> FindBoundInputs(const Graph& graph) {
  const Names by_small = Settled(graph, IsSmall);
  const Names by_switches = Settled(graph, IsSwitch);
  Names folded;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const auto& [attribute, value] : node->computed) {
      if (by_small.contains(value)) folded.insert(value);
    }
    if (node->op == "if" ? by_switches.contains(node->inputs[0])
                         : node->op != "shape" && MakesAny(*node, folded))
      folded.insert(node->inputs.begin(), node->inputs.end());
  }
  std::vector<int> bound;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (folded.contains(graph.inputs[i].name)) bound.push_back(i);
  }
  return bound;
}

}  // namespace tensord::importer
