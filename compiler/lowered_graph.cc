#include "compiler/lowered_graph.h"

#include <algorithm>

namespace tensord {
namespace {

// Under this, a kernel's sizes and offsets fit 32 bits, with room for sums of two.
constexpr int64_t kMostNarrowBytes = int64_t{1} << 30;

bool NeedsLong(const OpContext& context, const GpuPlan& plan) {
  const auto is_large = [](const TensorInfo& info) {
    return std::max(info.dense_size(), info.total_size()) >= kMostNarrowBytes;
  };
  return std::ranges::any_of(plan.launches, &GpuProgram::needs_long, &GpuLaunch::program) ||
         std::ranges::any_of(context.inputs, is_large) ||
         std::ranges::any_of(context.outputs, is_large) || plan.scratch_bytes >= kMostNarrowBytes;
}

}  // namespace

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

StatusOr<GpuPlan> PlanForGpu(const LoweredGraph& graph, const Node& node,
                             const std::vector<TensorInfo>& values, const GpuLimits& limits) {
  const NodeContext call(graph, node, values);
  StatusOr<GpuPlan> plan = node.op->plan_gpu(call.context(), limits);
  if (plan.ok() && !limits.has_long && NeedsLong(call.context(), *plan))
    plan = Status(StatusCode::kUnimplemented, "it needs 64-bit integers, which the device lacks");
  if (plan.ok()) return plan;
  return plan.status().In((node.name.empty() ? "" : node.name + ": ") + node.op->description.name);
}

}  // namespace tensord
