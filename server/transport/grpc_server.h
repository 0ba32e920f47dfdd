// The gRPC service tensord.v1, with KServe's and with gRPC's health and reflection services.
// main.cc starts it, and LocalServer's thread hands it connections. Each call runs on one of gRPC's
// threads, which identifies the caller and goes on to queries.h, run_call.h or telemetry.h.
#ifndef TENSORD_SERVER_TRANSPORT_GRPC_SERVER_H_
#define TENSORD_SERVER_TRANSPORT_GRPC_SERVER_H_

#include <chrono>
#include <cstdint>
#include <memory>

#include "core/files.h"
#include "core/status.h"

namespace tensord {

class Access;
class Connections;
class Engine;

class GrpcServer {
 public:
  // It listens on nothing itself: gRPC 1.51 would stop accepting for good on running out of
  // descriptors, and cannot bound its connections. Its buffers may take about `memory` bytes.
  static StatusOr<std::unique_ptr<GrpcServer>> Start(Engine& engine, const Access& access,
                                                     Connections& connections, int64_t memory);
  // Gives the calls in progress a second, and ends the rest.
  virtual ~GrpcServer() = default;

  // Serves a connection that was accepted on the Unix socket or, if `remote`, on TCP.
  virtual void Adopt(UniqueFd connection, bool remote) = 0;
  // Closes the remote connections that have made no call and been silent for `timeout`, and cancels
  // the streams that have stalled for 3 times as long.
  virtual void DropSilentPeers(std::chrono::nanoseconds timeout) = 0;
  // Makes health checks answer NOT_SERVING.
  virtual void MarkDraining() = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_GRPC_SERVER_H_
