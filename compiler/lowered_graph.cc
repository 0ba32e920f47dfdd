#include "compiler/lowered_graph.h"

namespace tensord {

NodeContext::NodeContext(const LoweredGraph& graph, const Node& node,
                         const std::vector<TensorInfo>& values)
    : node_(node) {
  inputs_.reserve(node.inputs.size());
  sources_.reserve(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int value = node.inputs[i];
    const bool is_view = !node.views.empty() && node.views[i];
    inputs_.push_back(is_view ? *node.views[i] : values[value]);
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
