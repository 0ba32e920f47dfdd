#include "rig.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <thread>

#include "fuzz.h"

namespace tensord::fuzz {

const std::filesystem::path& ScratchFolder() {
  static const auto* const kFolder = [] {
    std::string name = std::filesystem::temp_directory_path() / "tensord-fuzz-XXXXXX";
    Require(mkdtemp(name.data()) != nullptr, "cannot make a folder");
    std::atexit([] { std::filesystem::remove_all(ScratchFolder()); });
    return new std::filesystem::path(name);
  }();
  return *kFolder;
}

UniqueFd SoundMemfd(int64_t size) {
  UniqueFd fd(memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  Require(
      posix_fallocate(fd.get(), 0, size) == 0 && fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0,
      "cannot make a memfd");
  return fd;
}

Rig& Rig::Get() {
  static Rig* const kRig = [] {
    constexpr int64_t kMemory = int64_t{64} << 20;
    auto* rig = new Rig{Engine({{.policy = {.threads = 2}, .gpu = {.enabled = false}},
                                Limits::Default(kMemory, kMemory),
                                ProgramCache::Limits::Default(kMemory)})};
    rig->listeners = Listeners::Open(ScratchFolder() / "s").value();
    rig->server = LocalServer::Start({rig->engine, *rig->listeners, rig->access, rig->connections,
                                      [](UniqueFd, Protocol) {}})
                      .value();
    return rig;
  }();
  return *kRig;
}

std::shared_ptr<Session> Rig::OpenSession() { return engine.OpenSession(engine.CallerOf({}), {}); }

void Rig::RequireEmpty() {
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  for (const char* name :
       {"sessions", "runs_in_flight", "buffers", "mapped_bytes", "daemon_bytes", "bound_nodes"}) {
    while (engine.counters().at(name) != 0) {
      Require(std::chrono::steady_clock::now() < give_up, std::string(name) + " are still held");
      std::this_thread::yield();
    }
  }
}

}  // namespace tensord::fuzz
