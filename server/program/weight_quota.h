// Accounts for the weights that the daemon holds, in memory or paged out to files, and charges each
// to the user whose call made it. It only counts: ProgramCache decides what to evict, and calls it
// from any thread that loads, plans or builds. A `lease` is a live pointer from Take. Thread-safe.
#ifndef TENSORD_SERVER_PROGRAM_WEIGHT_QUOTA_H_
#define TENSORD_SERVER_PROGRAM_WEIGHT_QUOTA_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "core/mutex.h"
#include "core/status.h"
#include "server/program/program_usage.h"

namespace tensord {

class WeightQuota : public std::enable_shared_from_this<WeightQuota> {
 public:
  // Weights that have been paged out may take this many times the limits, in files. A model may
  // have both its constants and what was folded from them there.
  static constexpr int64_t kFileShare = 2;

  WeightQuota(int64_t for_user, int64_t in_all) : for_user_(for_user), in_all_(in_all) {}

  // The bytes are given back with the pointer. ResourceExhausted names the setting. While they
  // are in memory, they count in `usage`, unless that is null.
  StatusOr<std::shared_ptr<void>> Take(uint64_t user, int64_t bytes,
                                       const std::shared_ptr<ProgramUsage>& usage = {});
  // Whether a quarter of each limit would still be free after taking `bytes`.
  bool CanSpare(uint64_t user, int64_t bytes);
  // Unless one of `users` pays for the lease already, moves it to one of them, even past that
  // user's limit. `users` must not be empty.
  void PassOn(void* lease, const std::set<uint64_t>& users);

  // Whether the lease counts against the user's memory.
  bool IsHeldBy(void* lease, uint64_t user);
  bool HasFileRoomFor(void* lease);
  void NotePagedOut(void* lease);
  // Counts a lease that was paged out as memory again, and as this user's. Fails as Take does.
  Status PageIn(void* lease, uint64_t user);

  // The users whose weights should be evicted, in order, so that `user` can take `bytes` more: that
  // user alone if its own limit is in the way, or else everybody from the heaviest down.
  std::vector<uint64_t> WhoShouldYield(uint64_t user, int64_t bytes);
  int64_t held();
  int64_t paged_out();

 private:
  struct Charge {
    uint64_t user;
    int64_t bytes;
    bool in_memory = true;
    bool in_file = false;
    std::shared_ptr<ProgramUsage> usage = {};
  };
  struct Books {
    int64_t Of(uint64_t user) const;
    void Change(uint64_t user, int64_t bytes);

    std::map<uint64_t, int64_t> by_user;
    int64_t total = 0;
  };

  Status CheckRoom(uint64_t user, int64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Book(const Charge& charge, int sign) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The bytes and the usage stay.
  void Rebook(Charge& charge, uint64_t user, bool in_memory, bool in_file)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t for_user_;
  const int64_t in_all_;
  Mutex mutex_;
  Books memory_ ABSL_GUARDED_BY(mutex_);
  Books files_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_WEIGHT_QUOTA_H_
