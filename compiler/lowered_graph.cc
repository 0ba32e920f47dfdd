#include "compiler/lowered_graph.h"

namespace tensord {

NodeContext::NodeContext(const LoweredGraph& graph, const Node& node,
                         const std::vector<TensorInfo>& values)
    : node_(node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int value = node.inputs[i];
    inputs_.push_back(node.views.empty() ? values[value] : node.views[i].value_or(values[value]));
    sources_.push_back({graph.constant(value), value >= graph.num_inputs + graph.num_outputs});
  }
  for (const int value : node.outputs) outputs_.push_back(values[value]);
}

Status CheckGpuSupport(const LoweredGraph& graph, const Node& node) {
  const Status status =
      node.op->plan_gpu(NodeContext(graph, node, graph.values).context(), GpuLimits()).status();
  if (status.ok()) return status;
  return status.In((node.name.empty() ? "" : node.name + ": ") + node.op->description.name);
}

}  // namespace tensord
