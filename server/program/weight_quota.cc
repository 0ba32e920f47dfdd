#include "server/program/weight_quota.h"

#include <algorithm>

#include "core/dcheck.h"
#include "core/errors.h"

namespace tensord {

int64_t WeightQuota::Books::Of(uint64_t user) const {
  const auto found = by_user.find(user);
  return found == by_user.end() ? 0 : found->second;
}

void WeightQuota::Books::Change(uint64_t user, int64_t bytes) {
  total += bytes;
  if ((by_user[user] += bytes) == 0) by_user.erase(user);
}

void WeightQuota::Book(const Charge& charge, int sign) {
  if (charge.in_memory) memory_.Change(charge.user, sign * charge.bytes);
  if (charge.in_memory && charge.usage != nullptr) charge.usage->made_bytes += sign * charge.bytes;
  if (charge.in_file) files_.Change(charge.user, sign * charge.bytes);
}

void WeightQuota::Rebook(Charge& charge, uint64_t user, bool in_memory, bool in_file) {
  Book(charge, -1);
  Book(charge = {user, charge.bytes, in_memory, in_file, charge.usage}, 1);
}

Status WeightQuota::CheckRoom(uint64_t user, int64_t bytes) const {
  const bool fits_user = bytes <= for_user_ - memory_.Of(user);
  if (fits_user && bytes <= in_all_ - memory_.total) return {};
  return Error(
      StatusCode::kResourceExhausted,
      "the setting max-weight-bytes%s is %d; weights in use take %d, and this asks for %d more",
      fits_user ? "" : "-per-user", fits_user ? in_all_ : for_user_,
      fits_user ? memory_.total : memory_.Of(user), bytes);
}

StatusOr<std::shared_ptr<void>> WeightQuota::Take(uint64_t user, int64_t bytes,
                                                  const std::shared_ptr<ProgramUsage>& usage) {
  const Charge taken = {.user = user, .bytes = bytes, .usage = usage};
  {
    const MutexLock lock(mutex_);
    TD_RETURN_IF_ERROR(CheckRoom(user, bytes));
    Book(taken, 1);
  }
  return std::shared_ptr<void>(new Charge(taken), [self = shared_from_this()](Charge* charge) {
    const MutexLock lock(self->mutex_);
    self->Book(*charge, -1);
    delete charge;
  });
}

bool WeightQuota::CanSpare(uint64_t user, int64_t bytes) {
  const MutexLock lock(mutex_);
  return bytes <= for_user_ - for_user_ / 4 - memory_.Of(user) &&
         bytes <= in_all_ - in_all_ / 4 - memory_.total;
}

void WeightQuota::PassOn(void* lease, const std::set<uint64_t>& users) {
  TD_DCHECK(!users.empty());
  Charge& charge = *static_cast<Charge*>(lease);
  const MutexLock lock(mutex_);
  if (!users.contains(charge.user))
    Rebook(charge, *users.begin(), charge.in_memory, charge.in_file);
}

bool WeightQuota::IsHeldBy(void* lease, uint64_t user) {
  const Charge& charge = *static_cast<Charge*>(lease);
  const MutexLock lock(mutex_);
  return charge.in_memory && charge.user == user;
}

bool WeightQuota::HasFileRoomFor(void* lease) {
  const Charge& charge = *static_cast<Charge*>(lease);
  const MutexLock lock(mutex_);
  return charge.in_file || ((files_.Of(charge.user) + charge.bytes) / kFileShare <= for_user_ &&
                            (files_.total + charge.bytes) / kFileShare <= in_all_);
}

void WeightQuota::NotePagedOut(void* lease) {
  Charge& charge = *static_cast<Charge*>(lease);
  const MutexLock lock(mutex_);
  Rebook(charge, charge.user, /*in_memory=*/false, /*in_file=*/true);
}

Status WeightQuota::PageIn(void* lease, uint64_t user) {
  Charge& charge = *static_cast<Charge*>(lease);
  const MutexLock lock(mutex_);
  if (charge.in_memory) return {};
  TD_RETURN_IF_ERROR(CheckRoom(user, charge.bytes));
  Rebook(charge, user, /*in_memory=*/true, /*in_file=*/true);
  return {};
}

std::vector<uint64_t> WeightQuota::WhoShouldYield(uint64_t user, int64_t bytes) {
  const MutexLock lock(mutex_);
  std::vector<uint64_t> users = {user};
  if (bytes > for_user_ - memory_.Of(user)) return users;
  for (const auto& [other, held] : memory_.by_user) {
    if (other != user) users.push_back(other);
  }
  const Books memory = memory_;  // A lambda may not read what the mutex guards.
  std::ranges::stable_sort(users, std::greater(), [&](uint64_t one) { return memory.Of(one); });
  return users;
}

int64_t WeightQuota::held() {
  const MutexLock lock(mutex_);
  return memory_.total;
}

int64_t WeightQuota::paged_out() {
  const MutexLock lock(mutex_);
  return files_.total;
}

}  // namespace tensord
