// A Session is what one local client holds through its connection to the session socket: shared
// buffers, the plans bound to its ring's slots, and its runs in flight. LocalServer's thread opens
// and closes it, the ring thread looks things up for each run, and gRPC calls find it by its token.
// Thread-safe.
#ifndef TENSORD_SERVER_SESSION_SESSION_H_
#define TENSORD_SERVER_SESSION_SESSION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/mutex.h"
#include "core/status.h"
#include "server/program/plan_hold.h"
#include "server/scheduler/job.h"
#include "server/session/buffer.h"
#include "server/session/caller.h"

namespace tensord {

class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Caller owner, Account::Lease lease);

  // The session's owner, with `session` pointing to this.
  Caller caller();
  // The secret by which gRPC calls name the session.
  const std::string& token() const { return token_; }

  // Lives until the session is closed, and is then null.
  std::shared_ptr<void> presence();

  // Ids are random, so one from another session or an earlier daemon is not found.
  StatusOr<uint64_t> ReserveBuffer(uint64_t size);
  // Maps a memfd, and returns the buffer's id. First ends `reservation`, if there is one of that
  // id.
  StatusOr<uint64_t> AddBuffer(int fd, uint64_t reservation = 0);
  StatusOr<Buffer> FindBuffer(uint64_t id);
  // `id` may name a buffer or a reservation.
  Status ReleaseBuffer(uint64_t id);

  // Validate binds a plan to a slot, and ring entries then name the slot.
  Status Bind(uint32_t slot, const Plan& plan, std::shared_ptr<PlanHold> hold);
  StatusOr<std::shared_ptr<const Plan>> FindPlan(uint32_t slot);

  // The runs in flight, by the tags with which the client can cancel them. Tag 0 is refused.
  Status Track(uint64_t tag, std::shared_ptr<Job> job);
  void Untrack(uint64_t tag);
  std::shared_ptr<Job> FindJob(uint64_t tag);

  // Lets go of everything, and refuses all that comes later. Returns the runs to cancel.
  std::vector<std::shared_ptr<Job>> Close();

 private:
  struct Slot {
    std::shared_ptr<PlanHold> hold;
    Account::Lease lease;
  };

  const Caller owner_;
  const std::string token_;

  Mutex mutex_;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  Account::Lease lease_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<void> presence_ ABSL_GUARDED_BY(mutex_) = std::make_shared<bool>();
  uint64_t next_buffer_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint64_t, Buffer> buffers_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint64_t, Buffer::Reservation> reservations_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint32_t, Slot> slots_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint64_t, std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_SESSION_H_
