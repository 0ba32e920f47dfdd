// The Stats and Trace RPCs, which report what the Monitor knows of clients' runs. GrpcServer calls
// them on the call's thread, for local callers only.
#ifndef TENSORD_SERVER_TRANSPORT_TELEMETRY_H_
#define TENSORD_SERVER_TRANSPORT_TELEMETRY_H_

#include <functional>

#include "server/session/engine.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord {

void AnswerStats(Engine& engine, v1::StatsReply& reply);

// Sends replies until the time is over, or `send` returns false.
Status AnswerTrace(Engine& engine, const v1::TraceRequest& request,
                   const std::function<bool(const v1::TraceReply&)>& send);

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_TELEMETRY_H_
