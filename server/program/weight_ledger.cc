#include "server/program/weight_ledger.h"

#include "core/errors.h"

namespace tensord {

int64_t WeightLedger::HeldBy(uint64_t user) const {
  const auto found = by_user_.find(user);
  return found == by_user_.end() ? 0 : found->second;
}

void WeightLedger::Change(uint64_t user, int64_t bytes) {
  held_ += bytes;
  if ((by_user_[user] += bytes) == 0) by_user_.erase(user);
}

StatusOr<std::shared_ptr<void>> WeightLedger::Take(uint64_t user, int64_t bytes) {
  {
    const MutexLock lock(mutex_);
    const bool fits_user = bytes <= for_user_ - HeldBy(user);
    if (!fits_user || bytes > in_all_ - held_) {
      return Error(
          StatusCode::kResourceExhausted,
          "the setting max-weight-bytes%s is %d; weights in use take %d, and this asks for %d more",
          fits_user ? "" : "-per-user", fits_user ? in_all_ : for_user_,
          fits_user ? held_ : HeldBy(user), bytes);
    }
    Change(user, bytes);
  }
  return std::shared_ptr<void>(new Charge{user, bytes},
                               [self = shared_from_this()](Charge* charge) {
                                 const MutexLock lock(self->mutex_);
                                 self->Change(charge->user, -charge->bytes);
                                 delete charge;
                               });
}

void WeightLedger::PassOn(void* lease, const std::set<uint64_t>& users) {
  Charge& charge = *static_cast<Charge*>(lease);
  const MutexLock lock(mutex_);
  if (users.contains(charge.user)) return;
  Change(charge.user, -charge.bytes);
  charge.user = *users.begin();
  Change(charge.user, charge.bytes);
}

uint64_t WeightLedger::WhoShouldYield(uint64_t user, int64_t bytes) {
  const MutexLock lock(mutex_);
  if (bytes > for_user_ - HeldBy(user)) return user;
  uint64_t heaviest = user;
  for (const auto& [other, held] : by_user_) {
    if (held > HeldBy(heaviest)) heaviest = other;
  }
  return heaviest;
}

int64_t WeightLedger::held() {
  const MutexLock lock(mutex_);
  return held_;
}

}  // namespace tensord
