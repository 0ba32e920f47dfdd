// A Plan is a program compiled for the shapes and strides of its tensors, with kernels chosen and
// memory laid out. ProgramCache makes one on the thread of the first call that needs it. It holds
// no addresses and is immutable once cached, so any clients' runs can share it, on any threads.
//
// The plan of a program that has a flow describes its tensors alone. Each segment has a plan too.
#ifndef TENSORD_SERVER_PROGRAM_PLAN_H_
#define TENSORD_SERVER_PROGRAM_PLAN_H_

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/compile.h"
#include "core/status.h"
#include "core/tensor_info.h"
#include "server/executors/execution_plan.h"
#include "server/program/program_usage.h"
#include "server/scheduler/task.h"

namespace tensord {

// When a plan last ran, for choosing which to evict. Thread-safe.
class PlanUsage {
 public:
  void Note(Priority priority) {
    last_ = std::chrono::steady_clock::now();
    if (priority == Priority::kRealtime) last_realtime_ = last_.load();
  }
  // The time of the last run, or of the plan's making if there has been none.
  Time last() const { return last_; }
  bool ran_realtime_since(Time time) const { return last_realtime_.load() >= time; }

 private:
  std::atomic<Time> last_ = std::chrono::steady_clock::now();
  std::atomic<Time> last_realtime_ = Time::min();
};

// Whether such a run needs a plan in which each node is a partition.
inline bool IsolatesNodes(const RunOptions& options) {
  return options.profile && options.device == Device::kGpu;
}

struct Plan {
  // If `outputs` is empty, the plan's outputs are dense.
  static StatusOr<Plan> Make(std::shared_ptr<const CheckedProgram> program,
                             std::span<const TensorInfo> inputs,
                             std::span<const TensorInfo> outputs, const CompileOptions& options);

  // Whether `given` outputs have the right number, types and shapes.
  Status CheckOutputs(std::span<const TensorInfo> given) const {
    return tensord::CheckOutputs(*program, given, outputs());
  }

  // Whether an output may be the very elements of an input. Both are indices of `tensors`.
  bool MayAlias(size_t input, size_t output) const;

  size_t num_inputs() const { return program->inputs.size(); }
  std::span<const TensorInfo> outputs() const { return std::span(tensors).subspan(num_inputs()); }
  std::string TensorName(size_t index) const {
    return index < num_inputs() ? program->InputName(index)
                                : program->OutputName(index - num_inputs());
  }

  std::shared_ptr<const CheckedProgram> program;
  // The inputs, then the outputs, each with its lowest byte at 0.
  std::vector<TensorInfo> tensors;
  ExecutionPlan execution;
  // Only a run can find the shapes of the outputs. If none were given, `tensors` has none.
  bool shapes_depend_on_data = false;
  // As in CompiledProgram.
  std::shared_ptr<const FusedProgram> fused = {};
  std::vector<std::optional<Literal>> known = {};
  std::vector<std::pair<int, int>> aliases = {};
  int64_t weight = 0;  // About how much memory it takes, in nodes.
  std::shared_ptr<PlanUsage> usage = std::make_shared<PlanUsage>();

  // The program cache sets these.
  std::string key = {};
  uint64_t payer = 0;                                // The user whose call made it.
  std::shared_ptr<ProgramUsage> program_usage = {};  // Null for an operator.
  Status shortage = {};  // Why it must do without some packed weights, if so.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_PLAN_H_
