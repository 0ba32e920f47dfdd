#ifndef TENSORD_CLIENT_TARGET_H_
#define TENSORD_CLIENT_TARGET_H_

#include <string>

#include "client/client.h"
#include "core/status.h"

namespace tensord::internal {

// Where a daemon is, and what it takes to be let in.
struct Target {
  // From "unix:PATH", a path, or "HOST:PORT"; empty means $TENSORD_TARGET, or else the system's.
  static StatusOr<Target> Parse(std::string text);
  // Reads the files that `options` or the environment name. A local daemon needs none.
  Status LoadCredentials(const ClientOptions& options);
  std::string ToString() const { return socket.empty() ? address : "unix:" + socket; }

  std::string socket;  // One of the two is empty.
  std::string address;
  // The files' contents.
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string token;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_TARGET_H_
