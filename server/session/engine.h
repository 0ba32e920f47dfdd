#ifndef TENSORD_SERVER_SESSION_ENGINE_H_
#define TENSORD_SERVER_SESSION_ENGINE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/mutex.h"
#include "server/program/catalog.h"
#include "server/scheduler/scheduler.h"
#include "server/session/admission.h"
#include "server/session/quotas.h"
#include "server/session/session.h"

namespace tensord {

// All of the daemon that lies behind its transports. Thread-safe.
class Engine {
 public:
  Engine(const Scheduler::Options& options, const Amounts& limits)
      : quotas_(limits), catalog_(IsaSet::Detect()), scheduler_(options) {}

  StatusOr<std::shared_ptr<Session>> OpenSession(ClientId client);
  // Cancels its runs, and frees all that it holds.
  void CloseSession(Session& session);
  StatusOr<Caller> CallerWithToken(const std::string& token);
  // `source` tells such callers apart for their shares, but not for their quota.
  Caller AnonymousCaller(uint64_t source) {
    return {{kAnonymousUser, source}, quotas_.AccountOf(kAnonymousUser), nullptr};
  }

  Quotas& quotas() { return quotas_; }
  Catalog& catalog() { return catalog_; }
  Scheduler& scheduler() { return scheduler_; }

 private:
  Quotas quotas_;
  Catalog catalog_;
  Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
  Scheduler scheduler_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_ENGINE_H_
