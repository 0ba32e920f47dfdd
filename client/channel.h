// A Channel is the client's state for one daemon process: its Rpc, the session, the ring, and
// the calls that are bound to the ring's slots. All of it ends with that daemon, and Connection
// then opens a new Channel. For a remote daemon there is only the Rpc, and the Channel ends when a
// call loses its answer. Client, PendingCall and tensorctl call it. Thread-safe.
#ifndef TENSORD_CLIENT_CHANNEL_H_
#define TENSORD_CLIENT_CHANNEL_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "client/ring_client.h"
#include "client/rpc.h"
#include "client/session.h"
#include "core/lru_cache.h"
#include "core/mutex.h"
#include "proto/convert.h"

namespace tensord::internal {

// What to run: an operator, or a graph that can be prepared again if the daemon has forgotten it.
struct ProgramSpec {
  std::string key;  // Identifies the spec in the cache of bindings.
  std::string op;
  Attributes attributes;
  std::optional<Graph> graph;  // `key` is then the program's name.
};

// The daemon's answer to validating one ProgramSpec with tensors of given shapes and strides.
struct Binding {
  CallDescription call;
  std::optional<uint32_t> slot;  // Set if the call can go by the ring.
  mutable std::atomic<std::chrono::nanoseconds> last_length = {};  // Of a run, in the daemon.
};

class Channel {
 public:
  // Without `use_ring`, every call goes by gRPC. `on_ready` is as in RingClient::Attach.
  // DeadlineExceeded if the daemon is silent for `timeout`.
  static StatusOr<std::shared_ptr<Channel>> Open(const Target& target, bool use_ring,
                                                 std::function<void()> on_ready,
                                                 std::chrono::nanoseconds timeout = Rpc::kTimeout);

  const Rpc& rpc() const { return *rpc_; }
  // Both are null for a remote daemon.
  Session* session() const { return session_.get(); }
  RingClient* ring() const { return ring_.get(); }
  bool ended() const { return session_ != nullptr ? session_->closed() : rpc_->broken(); }

  StatusOr<std::string> Prepare(const Graph& graph) const;
  // Fills in the operator or program of `call`, and its session.
  void Describe(const ProgramSpec& spec, v1::Call& call) const;
  StatusOr<CallDescription> Validate(const ProgramSpec& spec, v1::ValidateRequest request) const;
  // Validates the call and, if possible, gives it a ring slot. The result is cached, so only the
  // first call asks the daemon. The binding must not outlive this Channel.
  StatusOr<std::shared_ptr<const Binding>> Bind(const ProgramSpec& spec, const Tensors& inputs,
                                                const Tensors& outputs,
                                                Priority priority = Priority::kNormal);
  // The next Bind of the same call asks the daemon again.
  void Forget(const Binding& binding);

  // Returns send(). If that fails because the daemon does not have the program, uploads the program
  // and sends again.
  template <typename Send>
  auto WithProgram(const ProgramSpec& spec, v1::Call& call, Send send) const {
    auto result = send();
    for (int round = 1; spec.graph && result.status().code() == StatusCode::kNotFound; ++round) {
      const StatusOr<bool> again = Reupload(*spec.graph, round, call);
      if (!again.ok()) return decltype(result)(again.status());
      if (!*again) break;
      result = send();
    }
    return result;
  }

 private:
  Channel();
  // Leaves `session_` null if the socket has no session socket beside it.
  Status OpenSession(const std::string& socket, std::chrono::nanoseconds timeout);
  // Puts a small graph into `call` itself, or prepares a large one again. `round` counts from 1.
  // Returns whether the call is worth sending again.
  StatusOr<bool> Reupload(const Graph& graph, int round, v1::Call& call) const;
  std::optional<uint32_t> TakeSlot();

  std::optional<const Rpc> rpc_;  // Set by Open.
  std::shared_ptr<Session> session_;
  std::unique_ptr<RingClient> ring_;

  Mutex slots_mutex_;
  std::vector<uint32_t> free_slots_ ABSL_GUARDED_BY(slots_mutex_);
  // A binding keeps its slot while it is in `bindings_` or a run uses it.
  Mutex bindings_mutex_;
  LruCache<std::string, std::shared_ptr<const Binding>> bindings_ ABSL_GUARDED_BY(bindings_mutex_);
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_CHANNEL_H_
