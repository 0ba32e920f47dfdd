// The client's end of the call sockets (proto/call_socket.h) of one session. Rpc makes its calls to
// a local daemon through them. One socket lasts as long as the session; a call that finds it in use
// gets another for its own length. It starts no thread. Thread-safe.
#ifndef TENSORD_CLIENT_LOCAL_CALLS_H_
#define TENSORD_CLIENT_LOCAL_CALLS_H_

#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "client/fork_guard.h"
#include "client/session.h"
#include "core/mutex.h"
#include "core/status.h"
#include "proto/call_socket.h"

namespace tensord::internal {

class LocalCalls {
  struct Socket {
    Socket(UniqueFd own, bool lasting) : fd(std::move(own)), frames(fd.get()), lasts(lasting) {}

    const ParentOnlyFd fd;
    CallSocket frames;
    const bool lasts;
  };

 public:
  using Message = google::protobuf::MessageLite;

  // One call, for one thread. The daemon abandons it if it is destroyed before Finish.
  class Call {
   public:
    Call(LocalCalls& owner, std::unique_ptr<Socket> socket, Method method)
        : owner_(owner), socket_(std::move(socket)), method_(method) {}
    ~Call();

    // False if the daemon has refused the call already, or has gone. Finish says which.
    bool Write(const Message& message);
    void WriteLast(const Message& message);
    // False when there are no more replies.
    bool Read(Message* message);
    // The daemon's status. If that is lost, the code is `if_lost`, or DeadlineExceeded.
    Status Finish(StatusCode if_lost);

   private:
    friend class LocalCalls;
    bool Send(const Message& message, bool is_last);
    bool ReadFrame(std::string_view& body);

    LocalCalls& owner_;
    std::unique_ptr<Socket> socket_;
    const Method method_;
    CallSocket::Time deadline_;
    bool has_written_ = false;
    bool has_ended_ = false;  // Its last frame has been sent.
    bool is_lost_ = false;
    std::optional<Status> status_;
  };

  static StatusOr<std::unique_ptr<LocalCalls>> Open(std::shared_ptr<Session> session);

  Session& session() const { return *session_; }
  StatusOr<std::unique_ptr<Call>> Begin(Method method, CallSocket::Time deadline);

 private:
  explicit LocalCalls(std::shared_ptr<Session> session) : session_(std::move(session)) {}
  StatusOr<std::unique_ptr<Socket>> Take(bool may_wait, CallSocket::Time deadline);

  const std::shared_ptr<Session> session_;
  Mutex mutex_;
  Condition returned_;
  std::unique_ptr<Socket> idle_ ABSL_GUARDED_BY(mutex_);
  int calls_ ABSL_GUARDED_BY(mutex_) = 0;  // In progress.
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_LOCAL_CALLS_H_
