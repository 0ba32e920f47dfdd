// Admits or refuses a call that has come by TCP. The gRPC and the HTTP server both call it, on the
// thread of the call.
#ifndef TENSORD_SERVER_TRANSPORT_REMOTE_CALLER_H_
#define TENSORD_SERVER_TRANSPORT_REMOTE_CALLER_H_

#include <optional>
#include <string>
#include <string_view>

#include "server/base/log.h"
#include "server/session/engine.h"
#include "server/transport/access.h"
#include "server/transport/connections.h"

namespace tensord {

// As Access::Remote takes them.
struct RemotePeer {
  std::string address;
  std::string port;
  std::optional<std::string> certificate;
  std::string_view authorization;
};

inline StatusOr<Caller> RemoteCaller(Engine& engine, const Access& access, Connections& connections,
                                     const RemotePeer& peer) {
  const StatusOr<Identity> identity =
      access.Remote(peer.address, peer.certificate, peer.authorization);
  if (!identity.ok()) {
    LogSparingly(Severity::kWarning,
                 "refused " + peer.address + ": " + identity.status().message());
    return identity.status();
  }
  connections.NoteCall(peer.address, peer.port);
  return engine.CallerOf(*identity);
}

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_REMOTE_CALLER_H_
