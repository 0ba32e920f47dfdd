#ifndef TENSORD_SERVER_PROGRAM_WEIGHT_LEDGER_H_
#define TENSORD_SERVER_PROGRAM_WEIGHT_LEDGER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>

#include "core/mutex.h"
#include "core/status.h"

namespace tensord {

// Who pays for the weights that the daemon holds: the user whose call made them. Thread-safe.
class WeightLedger : public std::enable_shared_from_this<WeightLedger> {
 public:
  WeightLedger(int64_t for_user, int64_t in_all) : for_user_(for_user), in_all_(in_all) {}

  // The bytes are given back with the pointer. ResourceExhausted names the setting.
  StatusOr<std::shared_ptr<void>> Take(uint64_t user, int64_t bytes);
  // Has one of `users` pay for a live lease from Take, even past its limit, unless one does
  // already.
  void PassOn(void* lease, const std::set<uint64_t>& users);

  // Whose weights should make room for `bytes` more of `user`: its own, unless it is within its
  // limit and another user holds more.
  uint64_t WhoShouldYield(uint64_t user, int64_t bytes);
  int64_t held();

 private:
  struct Charge {
    uint64_t user;
    int64_t bytes;
  };

  void Change(uint64_t user, int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t HeldBy(uint64_t user) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t for_user_;
  const int64_t in_all_;
  Mutex mutex_;
  std::map<uint64_t, int64_t> by_user_ ABSL_GUARDED_BY(mutex_);
  int64_t held_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_WEIGHT_LEDGER_H_
