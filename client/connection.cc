#include "client/connection.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "client/tensor_state.h"
#include "core/errors.h"
#include "proto/unix_socket.h"

namespace tensord::internal {

using namespace std::chrono_literals;

bool Backoff::Pause() {
  const auto now = std::chrono::steady_clock::now();
  if (!end_) end_ = now + std::min<std::chrono::nanoseconds>(limit_, 24h * 365);
  if (now >= *end_) return false;
  std::this_thread::sleep_for(std::min(pause_, *end_ - now));
  pause_ = std::min<std::chrono::nanoseconds>(2 * pause_ + 2ms, 100ms);
  return true;
}

Connection::Connection(Target target, ClientOptions options)
    : target_(std::move(target)),
      options_(std::move(options)),
      announcements_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      completions_(epoll_create1(EPOLL_CLOEXEC)) {}

StatusOr<std::shared_ptr<Connection>> Connection::Open(const std::string& name,
                                                       const ClientOptions& options) {
  TD_ASSIGN_OR_RETURN(Target target, Target::Parse(name));
  TD_RETURN_IF_ERROR(target.LoadCredentials(options));
  // A forked child connects again, perhaps from another working directory.
  std::error_code error;
  if (const std::string whole = std::filesystem::absolute(target.socket, error);
      !error && UnixAddress(session_protocol::SocketPath(whole)).ok())
    target.socket = whole;
  return Open(std::move(target), options);
}

StatusOr<std::shared_ptr<Connection>> Connection::InThisProcess() {
  if (!is_inherited()) return shared_from_this();
  std::shared_ptr<Connection> opened;  // Outlives the lock, as does what it is swapped with.
  for (Backoff backoff(reconnect_timeout());;) {
    {
      const MutexLock lock(ForkMutex());
      if (successor_ == nullptr || successor_->is_inherited()) successor_.swap(opened);
      if (successor_ != nullptr) return successor_;
    }
    opened.reset();
    StatusOr<std::shared_ptr<Connection>> own = Open(target_, options_);
    if (own.ok()) {
      opened = *std::move(own);
    } else if (!MayRepeat(own.status(), nullptr) || !backoff.Pause()) {
      return own;
    }
  }
}

StatusOr<std::shared_ptr<Connection>> Connection::Open(Target target,
                                                       const ClientOptions& options) {
  // A forked child leaks what it has inherited, whose locks may be held for ever.
  const auto destroy = [](Connection* own) {
    if (own->is_inherited()) return own->successor_.reset();
    delete own;
  };
  const std::shared_ptr<Connection> connection(new Connection(std::move(target), options), destroy);
  if (!connection->announcements_.valid() || !connection->completions_.valid()) {
    return Status(StatusCode::kResourceExhausted,
                  "this process has no descriptors left for a connection");
  }
  // A daemon may die during the handshake, and systemd or a load balancer may then offer another.
  StatusOr<std::shared_ptr<Channel>> channel = connection->OpenChannel();
  for (int again = 0; again < 2 && channel.status().code() == StatusCode::kUnavailable; ++again)
    channel = connection->OpenChannel();
  TD_RETURN_IF_ERROR(channel.status());
  if ((*channel)->session() != nullptr) {
    // Only Allocate calls this, so the connection is alive. A buffer that is made while the daemon
    // is away is registered by its first run.
    connection->pool_ = std::make_shared<BufferPool>([own = connection.get()] {
      const StatusOr<std::shared_ptr<Channel>> live = own->LiveChannel(Backoff(0s));
      return (live.ok() ? *live : own->channel())->session()->shared_from_this();
    });
  }
  const MutexLock lock(connection->mutex_);
  connection->channel_ = *std::move(channel);
  return connection;
}

StatusOr<std::shared_ptr<Channel>> Connection::OpenChannel(std::chrono::nanoseconds timeout) {
  return Channel::Open(
      target_, options_.use_ring, [this] { AnnounceCompletion(); }, timeout);
}

std::shared_ptr<Channel> Connection::channel() {
  const MutexLock lock(mutex_);
  return channel_;
}

StatusOr<std::shared_ptr<Channel>> Connection::LiveChannel(const Backoff& backoff) {
  if (std::shared_ptr<Channel> last = channel(); !last->ended()) return last;
  // systemd's socket accepts connections even with no daemon behind it, so opening can block. The
  // wait is kept short, so that the caller can notice a cancellation between tries.
  const auto until = std::chrono::steady_clock::now() +
                     std::clamp<std::chrono::nanoseconds>(backoff.left(), 100ms, 2s);
  const MutexLock alone(reconnecting_);
  const std::shared_ptr<Channel> last = channel();
  if (!last->ended()) return last;
  const StatusOr<std::shared_ptr<Channel>> opened =
      OpenChannel(until - std::chrono::steady_clock::now());
  if (opened.status().code() == StatusCode::kDeadlineExceeded)
    return Status(StatusCode::kUnavailable,
                  "tensord has stopped, and the next one does not answer yet");
  TD_ASSIGN_OR_RETURN(std::shared_ptr<Channel> fresh, opened);
  if (fresh->session() == nullptr && last->session() != nullptr)
    return Status(StatusCode::kUnavailable, "tensord's session socket has gone");
  const MutexLock lock(mutex_);
  channel_ = fresh;
  if (watched_) WatchRing();
  return fresh;
}

StatusOr<Tensor> Connection::Allocate(const TensorInfo& info, bool zeroed) {
  if (info.is_dynamic())
    return InvalidArgument("cannot allocate %s; its dynamic dimensions must be bound",
                           info.ToString());
  if (pool_ == nullptr) return MakePrivateTensor(info);
  return pool_->Allocate(info, zeroed ? BufferPool::Purpose::kArray : BufferPool::Purpose::kRun);
}

void Connection::WatchRing() {
  // Edge-triggered: the doorbell stays readable once the daemon has gone, and must not keep the
  // epoll set readable.
  epoll_event event = {.events = EPOLLIN | EPOLLET};
  if (RingClient* ring = channel_->ring())
    epoll_ctl(completions_.get(), EPOLL_CTL_ADD, ring->Watch(), &event);
}

StatusOr<bool> Connection::WorksInPlace(const std::string& op) {
  {
    const MutexLock lock(mutex_);
    if (in_place_operators_) return in_place_operators_->contains(op);
  }
  TD_ASSIGN_OR_RETURN(const v1::ListOperatorsReply reply,
                      Retry([](const Channel& live) { return live.rpc().ListOperators(); }));
  std::set<std::string> names;
  for (const v1::OperatorDescription& description : reply.operators()) {
    if (description.in_place()) names.insert(description.name());
  }
  const MutexLock lock(mutex_);
  return in_place_operators_.emplace(std::move(names)).contains(op);
}

int Connection::completion_fd() {
  const MutexLock lock(mutex_);
  if (!std::exchange(watched_, true)) {
    epoll_event event = {.events = EPOLLIN};
    epoll_ctl(completions_.get(), EPOLL_CTL_ADD, announcements_.get(), &event);
    WatchRing();
    AnnounceCompletion();  // For the runs that completed before anyone was watching.
  }
  return completions_.get();
}

void Connection::AnnounceCompletion() const { eventfd_write(announcements_.get(), 1); }

void Connection::ClearCompletions() {
  std::array<epoll_event, 8> events = {};
  epoll_wait(completions_.get(), events.data(), events.size(), 0);
  if (const std::shared_ptr<Channel> last = channel(); last->ring() != nullptr)
    last->ring()->Poll();
  eventfd_t ignored = 0;
  eventfd_read(announcements_.get(), &ignored);
}

}  // namespace tensord::internal
