#include "server/program/plan.h"

#include <algorithm>

#include "core/errors.h"

namespace tensord {

StatusOr<Plan> Plan::Make(std::shared_ptr<const CheckedProgram> program,
                          std::span<const TensorInfo> inputs, std::span<const TensorInfo> outputs,
                          const CompileOptions& options) {
  TD_ASSIGN_OR_RETURN(CompiledProgram compiled, Compile(*program, inputs, outputs, options));
  Plan plan = {.program = std::move(program), .tensors = std::move(compiled.tensors)};
  ExecutionPlan& execution = plan.execution;
  int64_t loops = 0;
  int64_t work_bytes = 0;
  for (Subgraph& subgraph : compiled.graph.subgraphs) {
    const Partition& partition = *execution.partitions.emplace_back(
        std::make_shared<const Partition>(std::move(subgraph), options.isa, options.weights));
    loops += partition.cpu.num_loops();
    if (loops > CpuExecutable::kMaxLoops) {
      return Error(StatusCode::kResourceExhausted,
                   "the program needs over %d passes over its data; split it",
                   CpuExecutable::kMaxLoops);
    }
    work_bytes = std::max(work_bytes, partition.cpu.work_bytes());
    // The program cache adds one for each node, which covers four loops. Only the excess counts
    // here.
    plan.weight +=
        std::max<int64_t>(partition.cpu.num_loops() / 4 - std::ssize(partition.graph.nodes), 0);
  }
  execution.crossing_bytes = compiled.graph.crossing_bytes;
  execution.arena_bytes = execution.crossing_bytes + work_bytes;
  execution.batch_window = plan.program->batch_window;
  execution.index_checks = std::move(compiled.graph.index_checks);
  return plan;
}

}  // namespace tensord
