#include "server/program/plan.h"

#include <algorithm>

#include "core/errors.h"

namespace tensord {
namespace {

// About how much memory the graph takes, in nodes.
int64_t CountNodes(const LoweredGraph& graph) {
  int64_t count = std::ssize(graph.nodes) + std::ssize(graph.values) / 8;
  for (const Node& node : graph.nodes) {
    for (const auto& [name, value] : node.attributes) {
      if (const auto* list = std::get_if<Ints>(&value)) count += std::ssize(*list) / 128;
      if (const auto* list = std::get_if<Floats>(&value)) count += std::ssize(*list) / 128;
    }
    count += std::ssize(node.inputs) / 8;
  }
  for (const TensorInfo& value : graph.values)
    count += value.quantization() ? std::ssize(value.quantization()->scales) / 16 : 0;
  return count;
}

}  // namespace

bool Plan::MayAlias(size_t input, size_t output) const {
  return input < num_inputs() &&
         (program->allows_in_place() ||
          std::ranges::binary_search(aliases, std::pair<int, int>(input, output - num_inputs())));
}

StatusOr<Plan> Plan::Make(std::shared_ptr<const CheckedProgram> program,
                          std::span<const TensorInfo> inputs, std::span<const TensorInfo> outputs,
                          const CompileOptions& options) {
  TD_ASSIGN_OR_RETURN(CompiledProgram compiled, Compile(*program, inputs, outputs, options));
  Plan plan = {.program = std::move(program),
               .tensors = std::move(compiled.tensors),
               .fused = std::move(compiled.fused),
               .known = std::move(compiled.known),
               .aliases = std::move(compiled.aliases)};
  plan.weight = 8 + std::ssize(plan.tensors) / 4 + std::ssize(plan.aliases) / 256;
  ExecutionPlan& execution = plan.execution;
  int64_t loops = 0;
  int64_t work_bytes = 0;
  for (Subgraph& subgraph : compiled.graph.subgraphs) {
    const int64_t nodes = CountNodes(subgraph.graph);
    const Partition& partition = *execution.partitions.emplace_back(
        std::make_shared<const Partition>(std::move(subgraph), options.isa, options.weights));
    loops += partition.cpu.num_loops();
    if (loops > CpuExecutable::kMaxLoops) {
      return Error(StatusCode::kResourceExhausted,
                   "the program needs over %d passes over its data; split it",
                   CpuExecutable::kMaxLoops);
    }
    work_bytes = std::max(work_bytes, partition.cpu.work_bytes());
    plan.weight += std::max(partition.cpu.num_loops() / 4, nodes);
  }
  execution.crossing_bytes = compiled.graph.crossing_bytes;
  execution.arena_bytes = execution.crossing_bytes + work_bytes;
  execution.batch_window = plan.program->batch_window;
  execution.index_checks = std::move(compiled.graph.index_checks);
  return plan;
}

}  // namespace tensord
