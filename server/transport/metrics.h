// Serves the engine's counters to Prometheus, at /metrics over HTTP, on threads of its own. main.cc
// starts it if --metrics is set. No label holds text that a client chose.
#ifndef TENSORD_SERVER_TRANSPORT_METRICS_H_
#define TENSORD_SERVER_TRANSPORT_METRICS_H_

#include <memory>
#include <string>

#include "core/status.h"
#include "server/session/engine.h"
#include "server/transport/connections.h"

namespace tensord {

class MetricsServer {
 public:
  static StatusOr<std::unique_ptr<MetricsServer>> Start(Engine& engine, Connections& connections,
                                                        const std::string& address);
  virtual ~MetricsServer() = default;

  virtual int port() const = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_METRICS_H_
