// A daemon inside the fuzzer's own process, which the targets for its transports drive from
// the main thread. It has no gRPC and small limits, and lasts as long as the process.
#ifndef TENSORD_TESTS_FUZZ_RIG_H_
#define TENSORD_TESTS_FUZZ_RIG_H_

#include <filesystem>
#include <memory>

#include "server/transport/local_server.h"

namespace tensord::fuzz {

// A new folder, removed at exit.
const std::filesystem::path& ScratchFolder();

// A memfd that the daemon accepts: sealed, and with its pages allocated.
UniqueFd SoundMemfd(int64_t size);

struct Rig {
  static Rig& Get();

  // A session that no socket is behind.
  std::shared_ptr<Session> OpenSession();
  // Aborts unless the daemon soon holds nothing for any client.
  void RequireEmpty();

  Engine engine;
  const Access access;
  Connections connections;
  std::unique_ptr<Listeners> listeners;
  std::unique_ptr<LocalServer> server;
};

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_RIG_H_
