#ifndef TENSORD_SERVER_TRANSPORT_GRPC_SERVER_H_
#define TENSORD_SERVER_TRANSPORT_GRPC_SERVER_H_

#include <memory>
#include <string>

#include "core/files.h"
#include "core/status.h"

namespace tensord {

class Engine;

// The service tensord.v1, with gRPC health and reflection.
class GrpcServer {
 public:
  // Listens on TCP at `address` (HOST:PORT) unless that is empty.
  static StatusOr<std::unique_ptr<GrpcServer>> Start(Engine& engine, const std::string& address);
  // Gives the calls in progress a second, and ends the rest.
  virtual ~GrpcServer() = default;

  // Serves a connection that was accepted on the Unix socket.
  virtual void Adopt(UniqueFd connection) = 0;
  // Makes health checks answer NOT_SERVING.
  virtual void MarkDraining() = 0;
  virtual int port() const = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_GRPC_SERVER_H_
