#include "compiler/aliases.h"

#include <algorithm>

namespace tensord {
namespace {

// Bounds the time and the memory that a graph with very many inputs and outputs takes.
constexpr int64_t kMostPairs = int64_t{1} << 16;

// Whether the node may write its output over `input`, which it reads.
bool MayOverwrite(const Node& node, int input) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != input) continue;
    if (!node.views.empty() && node.views[i]) return false;
    if (!node.op->description.in_place && !(node.op->updates_input && i == 0)) return false;
  }
  return true;
}

}  // namespace

std::vector<std::pair<int, int>> FindAliases(const LoweredGraph& graph, int num_outputs) {
  std::vector<std::pair<int, int>> aliases;
  if (int64_t{graph.num_inputs} * num_outputs > kMostPairs) return aliases;
  // The index of the node that last reads each input, and of the one that writes each output.
  std::vector<int> nodes(graph.num_inputs + graph.num_outputs, -1);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const int value : graph.nodes[i].inputs) {
      if (graph.is_input(value)) nodes[value] = i;
    }
    for (const int value : graph.nodes[i].outputs) {
      if (value < std::ssize(nodes)) nodes[value] = i;
    }
  }
  for (int input = 0; input < graph.num_inputs; ++input) {
    const TensorInfo& from = graph.values[input];
    for (int output = 0; output < num_outputs; ++output) {
      const TensorInfo& to = graph.values[graph.num_inputs + output];
      const int writer = nodes[graph.num_inputs + output];
      if (from.dtype() == to.dtype() && from.shape() == to.shape() && nodes[input] <= writer &&
          MayOverwrite(graph.nodes[writer], input)) {
        aliases.emplace_back(input, output);
      }
    }
  }
  return aliases;
}

}  // namespace tensord
