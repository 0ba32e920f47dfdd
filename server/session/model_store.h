// Keeps published models on disk from one daemon to the next, each as the file NAME.UID.model. The
// owner is in the file's name so that a damaged model's name stays its owner's. Engine owns it; the
// Publish RPC calls it on a gRPC thread, and a thread of its own restores the models at start-up.
// Thread-safe.
#ifndef TENSORD_SERVER_SESSION_MODEL_STORE_H_
#define TENSORD_SERVER_SESSION_MODEL_STORE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <thread>

#include "core/mutex.h"
#include "server/program/program_cache.h"
#include "server/scheduler/scheduler.h"

namespace tensord {

class ModelStore {
 public:
  // Reserves the stored names at once, and restores their models in the background. With no
  // `directory`, nothing is stored.
  ModelStore(std::filesystem::path directory, ProgramCache& program_cache, Scheduler& scheduler);
  ~ModelStore();

  // As ProgramCache::Publish. If the model cannot be stored, it is not published.
  Status Publish(uint64_t user, const ModelDescription& description);
  // Fails the calls that wait for a model to be restored.
  void StopRestoring() { stopping_ = true; }

 private:
  struct Entry {
    uint64_t owner = 0;
    // Serialized, with its program's name. Empty until the file has been restored or written.
    std::string description = {};
  };

  std::filesystem::path PathOf(const std::string& name, uint64_t owner) const;
  void Scan() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RestoreAll();
  Status Restore(const std::string& name, Entry& entry);
  Status CheckDiskRoom(uint64_t user, const std::string& name, const CheckedProgram& program) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status Replace(uint64_t user, const ModelDescription& description)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status Withdraw(uint64_t user, const ModelDescription& description)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path directory_;
  ProgramCache& program_cache_;
  Scheduler& scheduler_;
  std::atomic<bool> stopping_ = false;
  Mutex mutex_;  // Held while files are read or written.
  Condition restored_;
  bool restoring_ ABSL_GUARDED_BY(mutex_) = true;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  Status unreadable_ ABSL_GUARDED_BY(mutex_);  // Why the stored names are unknown, if they are.
  std::thread restorer_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_MODEL_STORE_H_
