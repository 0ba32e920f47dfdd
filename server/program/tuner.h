// Finds the OpenCL work-group size that is fastest on this device. The Tune RPC calls it, on a gRPC
// thread, which blocks until the trial runs have ended.
#ifndef TENSORD_SERVER_PROGRAM_TUNER_H_
#define TENSORD_SERVER_PROGRAM_TUNER_H_

#include <cstdint>
#include <map>

#include "core/status.h"
#include "server/scheduler/scheduler.h"

namespace tensord {

// Times a program of element-wise nodes and short rows at each work-group size, as background work
// of `client`, and makes the fastest size the tuned one. Returns each size's median.
StatusOr<std::map<int64_t, Duration>> TuneGroupSize(Scheduler& scheduler, ClientId client);

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_TUNER_H_
