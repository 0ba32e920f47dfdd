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
  std::string key;  // Tells specs apart.
  std::string op;
  Attributes attributes;
  std::optional<Graph> graph;  // `key` is then the program's name.
};

// What the daemon has said of one spec with tensors of given shapes and strides.
struct Binding {
  std::vector<TensorInfo> outputs;
  std::optional<uint32_t> slot;            // If ring entries can name it.
  mutable std::atomic<bool> quick = true;  // Whether its last run was worth spinning for.
};

// All that ends with one daemon: the channel, the session, the ring and what is bound to its slots.
// A channel to a remote daemon has only the channel, and ends when that breaks. Thread-safe.
class Channel {
 public:
  // `on_ready` is as in RingClient::Attach. DeadlineExceeded if the daemon is silent for
  // `timeout`.
  static StatusOr<std::shared_ptr<Channel>> Open(const Target& target, bool use_ring,
                                                 std::function<void()> on_ready,
                                                 std::chrono::nanoseconds timeout = Rpc::kTimeout);

  const Rpc& rpc() const { return rpc_; }
  // Both are null for a remote daemon.
  Session* session() const { return session_.get(); }
  RingClient* ring() const { return ring_.get(); }
  bool ended() const { return session_ != nullptr ? session_->closed() : rpc_.broken(); }

  StatusOr<std::string> Prepare(const Graph& graph) const;
  // Sets the work and the session.
  void Describe(const ProgramSpec& spec, v1::Call& call) const;
  StatusOr<std::vector<TensorInfo>> Validate(const ProgramSpec& spec,
                                             v1::ValidateRequest request) const;
  // Asks the daemon only the first time. The binding must not outlive this.
  StatusOr<std::shared_ptr<const Binding>> Bind(const ProgramSpec& spec, const Tensors& inputs,
                                                const Tensors& outputs,
                                                Priority priority = Priority::kNormal);
  // The next Bind of the same call asks the daemon again.
  void Forget(const Binding& binding);

  // Returns send(), after giving the daemon the program if it does not have it.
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
  explicit Channel(const Target& target);
  Status OpenSession(const std::string& socket, bool use_ring, std::function<void()> on_ready);
  // Returns whether the call is worth sending again.
  StatusOr<bool> Reupload(const Graph& graph, int round, v1::Call& call) const;
  std::optional<uint32_t> TakeSlot();

  const Rpc rpc_;
  std::shared_ptr<Session> session_;
  std::unique_ptr<RingClient> ring_;

  Mutex slots_mutex_;
  std::vector<uint32_t> free_slots_ ABSL_GUARDED_BY(slots_mutex_);
  // A binding keeps its slot while it is here or a run uses it.
  Mutex bindings_mutex_;
  LruCache<std::string, std::shared_ptr<const Binding>> bindings_ ABSL_GUARDED_BY(bindings_mutex_);
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_CHANNEL_H_
