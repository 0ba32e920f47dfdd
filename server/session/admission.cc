#include "server/session/admission.h"

#include "core/errors.h"
#include "core/overlap.h"
#include "server/program/flow_run.h"
#include "server/session/engine.h"

namespace tensord {
namespace {

Status CheckPlace(const TensorInfo& info, const Operand& operand, bool output) {
  const Mapping& memory = *operand.buffer.memory;
  if (operand.offset < 0 || operand.offset > memory.size() ||
      info.total_size() > memory.size() - operand.offset) {
    return InvalidArgument(
        "%s overruns its buffer: it needs %d bytes from byte %d, and the buffer has %d",
        info.ToString(), info.total_size(), operand.offset, memory.size());
  }
  if (output && !memory.writable())
    return InvalidArgument("its buffer is read-only; an output needs one that can be written");
  return {};
}

// Returns whether the run is in place.
StatusOr<bool> CheckOperands(const Plan& plan, std::span<const Operand> operands) {
  bool any_in_place = false;
  if (operands.size() != plan.tensors.size()) {
    return InvalidArgument("the run has %d tensors; it needs %d", operands.size(),
                           plan.tensors.size());
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool output = i >= plan.num_inputs();
    if (const Status status = CheckPlace(plan.tensors[i], operands[i], output); !status.ok())
      return status.In(plan.TensorName(i));
    for (size_t j = 0; output && operands[i].buffer.file != 0 && j < i; ++j) {
      if (operands[j].buffer.file != operands[i].buffer.file) continue;
      const int64_t distance = operands[j].offset - operands[i].offset;
      const bool in_place = plan.MayAlias(j, i);
      if (in_place && SameElements(plan.tensors[i], plan.tensors[j], distance)) {
        any_in_place = true;
        continue;
      }
      if (Overlap(plan.tensors[i], plan.tensors[j], distance)) {
        return InvalidArgument("%s, at byte %d, overlaps %s, at byte %d; it must be apart%s",
                               plan.TensorName(i), operands[i].offset, plan.TensorName(j),
                               operands[j].offset,
                               in_place ? ", or exactly the same elements" : "");
      }
    }
  }
  return any_in_place;
}

}  // namespace

Status CheckPriority(const Caller& caller, Priority priority) {
  if (priority != Priority::kRealtime || caller.may_use_realtime) return {};
  return {StatusCode::kPermissionDenied,
          "the realtime priority is for local members of the group that the setting "
          "realtime-group names"};
}

StatusOr<std::shared_ptr<Job>> MakeJob(Engine& engine, const Caller& caller,
                                       const std::shared_ptr<const Plan>& plan,
                                       std::span<const Operand> operands, const RunOptions& options,
                                       uint64_t tag, Job::Done done) {
  TD_RETURN_IF_ERROR(CheckPriority(caller, options.priority));
  TD_ASSIGN_OR_RETURN(const bool in_place, CheckOperands(*plan, operands));
  Job::Tensors tensors;
  for (const Operand& operand : operands)
    tensors.push_back({operand.buffer.memory, operand.offset});
  TD_RETURN_IF_ERROR(caller.account->daemon_bytes()->CheckFitsAlone(plan->execution.arena_bytes));
  if (!plan->program->is_operator) plan->usage->Note(options.priority);
  std::shared_ptr<Session> session = tag != 0 ? caller.session : nullptr;
  // By the time the client hears, it can use the tag and the quota again.
  auto finish = [&monitor = engine.monitor(), activity = caller.activity, plan,
                 priority = options.priority, session, tag,
                 done = std::move(done)](const JobResult& result) {
    if (session != nullptr) session->Untrack(tag);
    --activity->in_flight;
    monitor.Record(activity, *plan, priority, result);
    done(result);
  };
  std::shared_ptr<FlowRun> flow;
  if (plan->program->flow != nullptr) {
    flow = std::make_shared<FlowRun>(
        FlowRun::Context{engine.program_cache(), engine.scheduler().arenas(),
                         caller.account->daemon_bytes(), caller.client, options},
        plan, tensors);
  }
  auto job = std::make_shared<Job>(caller.client,
                                   std::shared_ptr<const ExecutionPlan>(plan, &plan->execution),
                                   std::move(tensors), options, std::move(finish));
  if (session != nullptr) TD_RETURN_IF_ERROR(session->Track(tag, job));
  job->in_place = in_place;
  // A flow claims its arenas itself.
  if (flow == nullptr) job->arena_quota = caller.account->daemon_bytes();
  job->continuation = std::move(flow);
  job->gpu_quota = caller.account->gpu_bytes();
  ++caller.activity->in_flight;
  return job;
}

}  // namespace tensord
