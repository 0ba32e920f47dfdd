#ifndef TENSORD_TESTS_FUZZ_RIG_H_
#define TENSORD_TESTS_FUZZ_RIG_H_

#include <filesystem>
#include <memory>

#include "server/transport/local_server.h"

namespace tensord::fuzz {

// A new folder, removed at exit.
const std::filesystem::path& ScratchFolder();

// Sealed and allocated.
UniqueFd SoundMemfd(int64_t size);

// A daemon without gRPC, with small limits, that lasts as long as the process.
struct Rig {
  static Rig& Get();

  // A session that no socket is behind.
  std::shared_ptr<Session> OpenSession();
  // Aborts unless, soon, nothing is held any more.
  void RequireEmpty();

  Engine engine;
  const Access access;
  Connections connections;
  std::unique_ptr<Listeners> listeners;
  std::unique_ptr<LocalServer> server;
};

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_RIG_H_
