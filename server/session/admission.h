// The checks that every run passes, whether it came by gRPC or by ring.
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

// Where a tensor's lowest byte is.
struct Operand {
  Buffer buffer;
  int64_t offset = 0;
};

Status CheckPriority(const Caller& caller, Priority priority);

// Checks that the caller may use the priority, that each of the plan's tensors lies within its
// buffer, and that no output is read-only or shares bytes with another tensor. Unless `tag` is 0,
// the session knows the job by it until it ends.
StatusOr<std::shared_ptr<Job>> MakeJob(Monitor& monitor, const Caller& caller,
                                       const std::shared_ptr<const Plan>& plan,
                                       std::span<const Operand> operands, const RunOptions& options,
                                       uint64_t tag, Job::Done done);

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_ADMISSION_H_
