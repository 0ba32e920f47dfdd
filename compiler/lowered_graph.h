// LoweredGraph is what the compiler hands to a backend: validated nodes in the order in which they
// run, and values with known types, shapes and strides. GraphBuilder makes it, layout assignment
// and partitioning rewrite it, and each backend makes an executable of it. From then on it is only
// read, by several threads at once.
#ifndef TENSORD_COMPILER_LOWERED_GRAPH_H_
#define TENSORD_COMPILER_LOWERED_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/operator_description.h"
#include "core/tensor_info.h"
#include "kernels/base/operator.h"

namespace tensord {

struct Node {
  bool is(std::string_view operator_name) const { return op->description.name == operator_name; }
  // For an attribute that is required or has a default.
  template <typename T>
  const T& attribute(std::string_view key) const {
    return std::get<T>(attributes.find(key)->second);
  }

  const Operator* op;
  Attributes attributes;    // Resolved.
  std::vector<int> inputs;  // Indices of values.
  std::vector<int> outputs;
  // Empty, or for each input an optional strided view of the value's memory, which the node sees in
  // place of the value. Only a value with no gaps between its elements has views.
  std::vector<std::optional<TensorInfo>> views = {};
  // For messages, and printable: the name that the client or the model's file gave it. Once shapes
  // are known it is a NodeLabel, which a fused node takes from the last of those that it replaces.
  std::string name = {};
  // Attributes whose numbers are the content of a value, each with the number of that value. In a
  // GraphBuilder, only those that may differ for other shapes; in a LoweredGraph, none.
  std::vector<std::pair<const AttributeDescription*, int>> computed = {};
};

struct LoweredGraph {
  bool is_input(int value) const { return value < num_inputs; }
  bool is_temporary(int value) const {
    return value >= num_inputs + num_outputs && value < first_constant();
  }
  int first_constant() const { return static_cast<int>(values.size() - constants.size()); }
  // Null for any other value.
  const Constant* constant(int value) const {
    return value >= first_constant() ? constants[value - first_constant()].get() : nullptr;
  }

  // The inputs, the outputs, the temporaries and the constants. All but constants start at byte 0
  // of their memory, and temporaries have no gaps.
  std::vector<TensorInfo> values;
  int num_inputs = 0;
  int num_outputs = 0;
  std::vector<Node> nodes;
  std::vector<ConstantPtr> constants = {};
};

// The OpContext of one node.
class NodeContext {
 public:
  // `values` describes the graph's values as they lie on the device.
  NodeContext(const LoweredGraph& graph, const Node& node, const std::vector<TensorInfo>& values);

  // Valid while this lives.
  OpContext context(const Weights& weights = {}) const {
    return {node_.attributes, inputs_, outputs_, sources_, weights};
  }

 private:
  const Node& node_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<OpContext::Source> sources_;
};

// The node's OpenCL plan, for a device with `limits` on which its values lie as `values` say.
// Unimplemented, with the reason, if it has no kernel there. It calls no OpenCL.
StatusOr<GpuPlan> PlanForGpu(const LoweredGraph& graph, const Node& node,
                             const std::vector<TensorInfo>& values, const GpuLimits& limits);

}  // namespace tensord

#endif  // TENSORD_COMPILER_LOWERED_GRAPH_H_
