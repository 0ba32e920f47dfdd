// A limit on memory that work holds only while it lasts, so that other work can wait for room
// instead of failing. There is one for the daemon's own memory, one for the GPU's, and one for
// programs being loaded. The scheduler asks without blocking, and gRPC threads block in Take.
// Thread-safe.
#ifndef TENSORD_SERVER_SCHEDULER_MEMORY_QUOTA_H_
#define TENSORD_SERVER_SCHEDULER_MEMORY_QUOTA_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/mutex.h"
#include "core/status.h"
#include "server/scheduler/task.h"

namespace tensord {

struct Limit {
  // The most that one user could hold.
  int64_t alone() const { return std::min(for_user, in_all); }

  int64_t for_user = 0;
  int64_t in_all = 0;
};

// Room is kept for urgent work: background claims together get half of a limit, and normal and
// background ones three quarters, though one claim of each priority may take all that is free.
// Realtime claims get a quarter even when the others hold everything.
class MemoryQuota : public std::enable_shared_from_this<MemoryQuota> {
 public:
  struct Request {
    ClientId client;
    Priority priority = Priority::kNormal;
    int64_t bytes = 0;
    // The memory is held while a client sends or reads, which may take any time.
    bool paced_by_client = false;
  };

  // Bytes that are held or waited for. Destroying it gives them back, or gives up its place in the
  // line, and may call other claims' `granted` callbacks.
  class Claim {
   public:
    Claim(std::shared_ptr<MemoryQuota> quota, const Request& request)
        : quota_(std::move(quota)), request_(request) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { quota_->Release(*this); }

    bool granted() const { return granted_; }
    int64_t bytes() const { return request_.bytes; }

   private:
    friend class MemoryQuota;
    const std::shared_ptr<MemoryQuota> quota_;
    const Request request_;
    std::atomic<bool> granted_ = false;
    // Its key in `line_`: its round, then its order of arrival. A process's nth waiting claim is n
    // rounds away, so processes take turns.
    std::pair<int64_t, int64_t> place_;
    std::function<void()> on_granted_;
  };

  // Its settings are max-NAME and max-NAME-per-user.
  MemoryQuota(std::string name, Limit limit) : name_(std::move(name)), limit_(limit) {}

  // ResourceExhausted, naming the setting, if `bytes` would not fit even with nothing else held.
  Status CheckFitsAlone(int64_t bytes);
  // The request must pass CheckFitsAlone. Unless the claim is granted at once, `granted` is called
  // when it is, on the thread that made room. Waiting processes take turns.
  std::shared_ptr<Claim> Ask(const Request& request, std::function<void()> granted);
  // Null if it would have to wait.
  std::shared_ptr<Claim> TryTake(const Request& request);
  // Blocks until the claim is granted. `give_up` is polled meanwhile, and an error from it ends the
  // wait.
  StatusOr<std::shared_ptr<Claim>> Take(const Request& request,
                                        const std::function<Status()>& give_up);

  int64_t held();
  int64_t waiting();
  int64_t refusals() const { return refusals_; }

 private:
  struct Holdings {
    int64_t total() const { return by_urgency[0] + by_urgency[1] + by_urgency[2]; }
    void Add(const Request& request, int64_t bytes);
    bool HaveRoomFor(const Request& request, int64_t limit) const;

    std::array<int64_t, kUrgencies> by_urgency = {};
    int64_t paced_by_client = 0;
  };

  // The waiting claim that may go next, or null.
  Claim* Next() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasRoomFor(const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Grant(Claim& claim) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LeaveLine(Claim& claim) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(Claim& claim) ABSL_LOCKS_EXCLUDED(mutex_);
  Holdings HeldBy(uint64_t user) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string name_;
  const Limit limit_;
  std::atomic<int64_t> refusals_ = 0;
  Mutex mutex_;
  Holdings all_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint64_t, Holdings> by_user_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<int64_t, int64_t>, Claim*> line_ ABSL_GUARDED_BY(mutex_);
  // How many claims are waiting, by user and process.
  std::map<std::pair<uint64_t, uint64_t>, int64_t> in_line_ ABSL_GUARDED_BY(mutex_);
  int64_t round_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t arrivals_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_MEMORY_QUOTA_H_
