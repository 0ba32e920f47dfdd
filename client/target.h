// A Target is a daemon's address, with the TLS files and the token that a remote daemon asks for.
// Connection::Open and tensorctl parse one on the caller's thread, and Rpc connects to it. It is
// plain data.
#ifndef TENSORD_CLIENT_TARGET_H_
#define TENSORD_CLIENT_TARGET_H_

#include <string>

#include "client/client.h"
#include "core/status.h"

namespace tensord::internal {

struct Target {
  // From "unix:PATH", a path, or "HOST:PORT"; empty means $TENSORD_TARGET, or else the system's.
  static StatusOr<Target> Parse(std::string text);
  // Reads the files that `options` or the environment name. A local daemon needs none.
  Status LoadCredentials(const ClientOptions& options);
  std::string ToString() const { return socket.empty() ? address : "unix:" + socket; }

  std::string socket;  // Exactly one of `socket` and `address` is set.
  std::string address;
  // The contents of the credential files, not their paths.
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string token;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_TARGET_H_
