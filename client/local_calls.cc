#include "client/local_calls.h"

#include <google/protobuf/message_lite.h>

#include "core/errors.h"

namespace tensord::internal {

StatusOr<std::unique_ptr<LocalCalls>> LocalCalls::Open(std::shared_ptr<Session> session) {
  std::unique_ptr<LocalCalls> calls(new LocalCalls(std::move(session)));
  // Now, while the daemon still admits new connections.
  TD_ASSIGN_OR_RETURN(std::unique_ptr<Socket> socket, calls->Take(false, {}));
  const MutexLock lock(calls->mutex_);
  calls->idle_ = std::move(socket);
  return calls;
}

StatusOr<std::unique_ptr<LocalCalls::Socket>> LocalCalls::Take(bool may_wait,
                                                               CallSocket::Time deadline) {
  while (true) {
    {
      const MutexLock lock(mutex_);
      if (idle_ != nullptr) return std::move(idle_);
    }
    StatusOr<Session::CallSocketEnd> end = session_->OpenCallSocket();
    if (end.ok()) return std::make_unique<Socket>(std::move(end->fd), end->lasts);
    const MutexLock lock(mutex_);
    if (idle_ != nullptr) continue;
    if (end.status().code() != StatusCode::kResourceExhausted || !may_wait || calls_ == 0 ||
        !returned_.Wait(mutex_, deadline))
      return end.status();
  }
}

StatusOr<std::unique_ptr<LocalCalls::Call>> LocalCalls::Begin(Method method,
                                                              CallSocket::Time deadline) {
  // Past the quota of calls a run is refused, as it is by gRPC. Other calls wait for their turn.
  const bool is_run = method == Method::kRun || method == Method::kRunStream;
  TD_ASSIGN_OR_RETURN(std::unique_ptr<Socket> socket, Take(!is_run, deadline));
  socket->frames.set_deadline(deadline);
  auto call = std::make_unique<Call>(*this, std::move(socket), method);
  call->deadline_ = deadline;
  const MutexLock lock(mutex_);
  ++calls_;
  return call;
}

LocalCalls::Call::~Call() {
  socket_->frames.Trim();
  if (!status_ || is_lost_ || !socket_->lasts) socket_.reset();
  const MutexLock lock(owner_.mutex_);
  if (socket_ != nullptr) owner_.idle_ = std::move(socket_);
  --owner_.calls_;
  owner_.returned_.NotifyAll();
}

bool LocalCalls::Call::Send(const Message& message, bool is_last) {
  socket_->frames.Append({.method = method_, .is_last = is_last}, message);
  has_written_ = true;
  has_ended_ = is_last;
  is_lost_ = is_lost_ || !socket_->frames.Flush();
  return !is_lost_;
}

bool LocalCalls::Call::Write(const Message& message) {
  if (!has_written_ || !socket_->frames.AwaitInput({})) return Send(message, false);
  // The daemon discards the rest of a call that it has refused, up to the last frame.
  WriteLast(message);
  return false;
}

void LocalCalls::Call::WriteLast(const Message& message) {
  if (!has_ended_) Send(message, true);
}

bool LocalCalls::Call::ReadFrame(std::string_view& body) {
  if (status_ || is_lost_) return false;
  Frame frame;
  is_lost_ = !socket_->frames.ReadHeader(frame) || !socket_->frames.ReadBody(frame.size, body);
  if (is_lost_ || frame.is_last == 0) return !is_lost_;
  status_ =
      frame.code == 0 ? Status() : Status(static_cast<StatusCode>(frame.code), std::string(body));
  return false;
}

bool LocalCalls::Call::Read(Message* message) {
  std::string_view body;
  if (!ReadFrame(body)) return false;
  is_lost_ = !message->ParseFromArray(body.data(), static_cast<int>(body.size()));
  return !is_lost_;
}

Status LocalCalls::Call::Finish(StatusCode if_lost) {
  for (std::string_view body; ReadFrame(body);) {
  }
  if (status_) return *status_;
  if (std::chrono::steady_clock::now() >= deadline_)
    return {StatusCode::kDeadlineExceeded, "tensord did not answer in time"};
  return {if_lost, "tensord has stopped, or has closed the call"};
}

}  // namespace tensord::internal
