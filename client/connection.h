// A Connection is the state that a Client, its Programs and their runs share: the current Channel,
// the pool of shared memory, and the descriptor that signals completions. It outlives daemons: when
// the Channel has ended, the next call opens another, on the caller's thread. Client, Run,
// PendingCall and `tensorctl top` call it. Thread-safe.
#ifndef TENSORD_CLIENT_CONNECTION_H_
#define TENSORD_CLIENT_CONNECTION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "client/buffer_pool.h"
#include "client/channel.h"
#include "client/client.h"
#include "core/mutex.h"

namespace tensord::internal {

// Exponential backoff between the retries of one call. `limit` counts from the first Pause.
class Backoff {
 public:
  explicit Backoff(std::chrono::nanoseconds limit) : limit_(limit) {}

  // Sleeps before the next retry. Returns false, without sleeping, once the limit has passed.
  bool Pause();
  std::chrono::nanoseconds left() const {
    return end_ ? *end_ - std::chrono::steady_clock::now() : limit_;
  }

 private:
  const std::chrono::nanoseconds limit_;
  std::optional<std::chrono::steady_clock::time_point> end_;
  std::chrono::nanoseconds pause_{0};
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  static StatusOr<std::shared_ptr<Connection>> Open(const std::string& name,
                                                    const ClientOptions& options);

  // Whether it belongs to an ancestor of this process. Only InThisProcess and `pool` may then be
  // called.
  bool is_inherited() const { return stamp_.is_inherited(); }
  // This connection, or in a forked child one of the child's own to the same daemon.
  StatusOr<std::shared_ptr<Connection>> InThisProcess();

  // The last channel that was made. It may have ended.
  std::shared_ptr<Channel> channel();
  // The current channel, or a new one if that has ended.
  StatusOr<std::shared_ptr<Channel>> LiveChannel(const Backoff& backoff);
  // Null for a remote daemon.
  const BufferPool* pool() const { return pool_.get(); }
  std::chrono::nanoseconds reconnect_timeout() const { return options_.reconnect_timeout; }

  // Whether a call on `channel` that failed with `status` had no effect, and may succeed with the
  // next daemon.
  static bool MayRepeat(const Status& status, const Channel* channel) {
    return status.code() == StatusCode::kUnavailable ||
           (status.code() == StatusCode::kNotFound && channel != nullptr &&
            channel->session() != nullptr && channel->ended());
  }

  // Returns call(channel), repeating it while the daemon is away.
  template <typename Call>
  auto Retry(Call call) -> decltype(call(*channel())) {
    for (Backoff backoff(reconnect_timeout());;) {
      const StatusOr<std::shared_ptr<Channel>> live = LiveChannel(backoff);
      auto result = live.ok() ? call(**live) : live.status();
      if (!MayRepeat(result.status(), live.ok() ? live->get() : nullptr) || !backoff.Pause())
        return result;
    }
  }

  StatusOr<Tensor> Allocate(const TensorInfo& info, bool zeroed);

  // Whether an operator's output may be exactly one of its inputs. Asks the daemon only once.
  StatusOr<bool> WorksInPlace(const std::string& op);

  // A tag for a run that goes as a message. The top bit keeps it distinct from the ring's tags.
  uint64_t NextTag() { return ++tags_ | uint64_t{1} << 63; }
  int completion_fd();
  void AnnounceCompletion() const;
  void ClearCompletions();

 private:
  Connection(Target target, ClientOptions options);
  static StatusOr<std::shared_ptr<Connection>> Open(Target target, const ClientOptions& options);
  StatusOr<std::shared_ptr<Channel>> OpenChannel(std::chrono::nanoseconds timeout = Rpc::kTimeout);
  void WatchRing() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ForkStamp stamp_;
  std::shared_ptr<Connection> successor_;  // In a forked child. Guarded by ForkMutex.
  const Target target_;
  const ClientOptions options_;
  std::shared_ptr<BufferPool> pool_;
  std::atomic<uint64_t> tags_ = 0;
  UniqueFd announcements_;  // An eventfd.
  UniqueFd completions_;    // An epoll set of `announcements_` and the rings' doorbells.

  Mutex reconnecting_;
  Mutex mutex_;
  std::shared_ptr<Channel> channel_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::set<std::string>> in_place_operators_ ABSL_GUARDED_BY(mutex_);
  bool watched_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_CONNECTION_H_
