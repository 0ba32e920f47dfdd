// The checks that every run passes before it becomes a Job for the scheduler. RunCall calls MakeJob
// on a gRPC thread, and Ring on the ring thread.
#ifndef TENSORD_SERVER_SESSION_ADMISSION_H_
#define TENSORD_SERVER_SESSION_ADMISSION_H_

#include <cstdint>
#include <memory>
#include <span>

#include "core/run_options.h"
#include "core/status.h"
#include "server/program/plan.h"
#include "server/scheduler/job.h"
#include "server/session/buffer.h"
#include "server/session/monitor.h"
#include "server/session/session.h"

namespace tensord {

class Engine;

// Where a tensor's lowest byte is.
struct Operand {
  Buffer buffer;
  int64_t offset = 0;
};

Status CheckPriority(const Caller& caller, Priority priority);

// Checks that the caller may use the priority, that each of the plan's tensors lies within its
// buffer, and that no output is read-only or shares bytes with another tensor, but as the
// plan allows. Unless `tag` is 0, the session knows the job by it until it ends. The job's
// continuation, if it has one, is a FlowRun.
StatusOr<std::shared_ptr<Job>> MakeJob(Engine& engine, const Caller& caller,
                                       const std::shared_ptr<const Plan>& plan,
                                       std::span<const Operand> operands, const RunOptions& options,
                                       uint64_t tag, Job::Done done);

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_ADMISSION_H_
