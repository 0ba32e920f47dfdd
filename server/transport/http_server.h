// Serves KServe v2 over HTTP, with the daemon's TLS, tokens and quotas. main.cc starts it if
// --listen-http is set, and LocalServer's thread hands it connections. Each has a thread, which
// identifies the caller, reads a request and goes on to kserve_http.h.
#ifndef TENSORD_SERVER_TRANSPORT_HTTP_SERVER_H_
#define TENSORD_SERVER_TRANSPORT_HTTP_SERVER_H_

#include <chrono>
#include <memory>

#include "core/files.h"
#include "core/status.h"

namespace tensord {

class Access;
class Connections;
class Engine;

class HttpServer {
 public:
  // A connection is closed once it has been idle, or has stalled, for `timeout`.
  static StatusOr<std::unique_ptr<HttpServer>> Start(Engine& engine, const Access& access,
                                                     Connections& connections,
                                                     std::chrono::nanoseconds timeout);
  // Closes every connection.
  virtual ~HttpServer() = default;

  virtual void Adopt(UniqueFd connection) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_HTTP_SERVER_H_
