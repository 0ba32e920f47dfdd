// All of the daemon that lies behind its transports: the sessions, quotas, monitor, program cache,
// scheduler and model store. main.cc makes one, and the threads of every transport call it.
// Thread-safe.
#ifndef TENSORD_SERVER_SESSION_ENGINE_H_
#define TENSORD_SERVER_SESSION_ENGINE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/mutex.h"
#include "server/program/program_cache.h"
#include "server/scheduler/scheduler.h"
#include "server/session/admission.h"
#include "server/session/model_store.h"
#include "server/session/quotas.h"
#include "server/session/session.h"

namespace tensord {

class Engine {
 public:
  struct Options {
    Scheduler::Options scheduler;
    Limits limits;
    ProgramCache::Limits program_cache;
    std::filesystem::path cache_directory;
    std::filesystem::path model_directory;  // Empty keeps published models in memory alone.
  };

  explicit Engine(const Options& options)
      : options_(options),
        quotas_(options.limits),
        program_cache_(IsaSet::Detect(), options.program_cache, options.cache_directory,
                       [this] { return scheduler_.gpu().Expected(); }),
        scheduler_(options.scheduler),
        model_store_(options.model_directory, program_cache_, scheduler_) {}

  Caller CallerOf(const Identity& identity);
  // `lease` counts the session's connection against its owner's quota.
  std::shared_ptr<Session> OpenSession(Caller owner, Account::Lease lease);
  // Cancels the session's runs, and frees all that it holds.
  void CloseSession(Session& session);
  StatusOr<Caller> CallerWithToken(const std::string& token);

  // Keeps a program for as long as this caller stays.
  void NoteClient(const Caller& caller, const CheckedProgram& program);
  // The main thread calls it about once a second. It gives back to the system the memory of the
  // programs whose last clients have left.
  void Tidy();

  int64_t sessions();
  // As in InfoReply.
  std::map<std::string, int64_t> limits() const;
  std::map<std::string, int64_t> counters();
  // Whether a file can be stored in the cache directory now.
  Status CheckCache() const;

  Monitor& monitor() { return monitor_; }
  Quotas& quotas() { return quotas_; }
  ProgramCache& program_cache() { return program_cache_; }
  Scheduler& scheduler() { return scheduler_; }
  ModelStore& model_store() { return model_store_; }

 private:
  const Options options_;
  Monitor monitor_;
  Quotas quotas_;
  ProgramCache program_cache_;
  Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
  Scheduler scheduler_;
  ModelStore model_store_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_ENGINE_H_
