// A fixture with the daemon's engine and local transport in the test's own process, with their real
// threads and no gRPC, so that ThreadSanitizer sees all of it.
#ifndef TENSORD_TESTS_SERVER_LOCAL_DAEMON_H_
#define TENSORD_TESTS_SERVER_LOCAL_DAEMON_H_

#include <memory>
#include <string>

#include "server/transport/local_server.h"
#include "tests/support/support.h"

namespace tensord {

class LocalDaemonTest : public testing::Test {
 protected:
  explicit LocalDaemonTest(const Limits& limits)
      : engine_({{.policy = {.threads = 3}, .gpu = {.enabled = false}}, limits}) {}

  int64_t Counter(const std::string& name) { return engine_.counters().at(name); }

  TempDir folder_;  // The daemon's socket is "s" in it.
  Engine engine_;
  const Access access_ = {};
  Connections connections_;
  std::unique_ptr<Listeners> listeners_ = Listeners::Open(folder_ / "s").value();
  std::unique_ptr<LocalServer> server_ =
      LocalServer::Start({engine_, *listeners_, access_, connections_, [](UniqueFd, Protocol) {}})
          .value();
};

}  // namespace tensord

#endif  // TENSORD_TESTS_SERVER_LOCAL_DAEMON_H_
