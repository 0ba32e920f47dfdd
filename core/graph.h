#ifndef TENSORD_CORE_GRAPH_H_
#define TENSORD_CORE_GRAPH_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "core/operator_description.h"
#include "core/tensor_info.h"

namespace tensord {

// A program as its author writes it: operators joined by named values. The daemon checks it when it
// is prepared.
//
//   Graph graph;
//   const auto x = graph.AddInput();
//   graph.AddOutput(graph.Add("sum", {graph.Add("floor", {x})}, {{"axis", 1}}));
struct Graph {
  struct Input {
    std::string name;
    // If given, each run's tensor must have this type, shape and channels; kDynamic allows any
    // extent. A tensor without quantization takes this one.
    std::optional<TensorInfo> info;
  };
  struct Node {
    std::string op;
    std::vector<std::string> inputs;  // Program inputs, or outputs of earlier nodes.
    std::vector<std::string> outputs;
    Attributes attributes;
  };

  // Each returns the name of the new value.
  std::string AddInput(std::optional<TensorInfo> info = std::nullopt) {
    return inputs.emplace_back(Input{"input" + std::to_string(inputs.size()), std::move(info)})
        .name;
  }
  std::string Add(std::string op, std::vector<std::string> operands, Attributes attributes = {}) {
    std::string name = "node" + std::to_string(nodes.size());
    nodes.push_back({std::move(op), std::move(operands), {name}, std::move(attributes)});
    return name;
  }
  void AddOutput(std::string value) { outputs.push_back(std::move(value)); }

  std::vector<Input> inputs;
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  // How long a run may wait for others to join its batch.
  std::chrono::microseconds batch_window{0};
};

}  // namespace tensord

#endif  // TENSORD_CORE_GRAPH_H_
