// The way from a Call message to its plan: the caller's right to the priority, its program, and
// then the program cache. The transport calls it for Run and Validate, on the request's thread,
// which counts against the caller's share of the CPU if a plan must be made.
#ifndef TENSORD_SERVER_SESSION_CALL_H_
#define TENSORD_SERVER_SESSION_CALL_H_

#include <memory>
#include <vector>

#include "server/session/engine.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord {

// A Call message, checked against its operator or program.
struct CheckedCall {
  std::shared_ptr<const Plan> plan;
  std::vector<TensorInfo> given;  // The inputs, then any outputs, at the offsets that were sent.
};
StatusOr<CheckedCall> CheckCall(Engine& engine, const Caller& caller, const v1::Call& call,
                                const RunOptions& options);

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_CALL_H_
