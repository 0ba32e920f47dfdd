#ifndef TENSORD_CLIENT_CONNECTION_H_
#define TENSORD_CLIENT_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/buffer_pool.h"
#include "client/client.h"
#include "client/ring_client.h"
#include "client/rpc.h"
#include "client/session.h"
#include "core/lru_cache.h"
#include "core/mutex.h"

namespace tensord::internal {

// What to run: an operator, or a graph that can be prepared again if the daemon has forgotten it.
struct Recipe {
  std::string key;  // Tells recipes apart.
  std::string op;
  Attributes attributes;
  std::optional<Graph> graph;  // `key` is then the program's name.
};

// What the daemon has said of one recipe with tensors of given shapes and strides.
struct Binding {
  std::vector<TensorInfo> outputs;
  std::optional<uint32_t> slot;            // If ring entries can name it.
  mutable std::atomic<bool> quick = true;  // Whether its last run was worth spinning for.
};

// Everything that a Client and its programs share. Thread-safe.
class Connection {
 public:
  static StatusOr<std::shared_ptr<Connection>> Open(const std::string& name,
                                                    const ClientOptions& options);

  const Rpc& rpc() const { return rpc_; }
  // Both are null for a remote daemon.
  const Session* session() const { return session_.get(); }
  RingClient* ring() const { return ring_.get(); }

  StatusOr<Tensor> Allocate(const TensorInfo& info, bool zeroed);
  StatusOr<std::string> Prepare(const Graph& graph) const;
  // Sets the work and the session.
  void Describe(const Recipe& recipe, v1::Call& call) const;
  StatusOr<std::vector<TensorInfo>> Validate(const Recipe& recipe,
                                             const v1::ValidateRequest& request) const;
  // Asks the daemon only the first time.
  StatusOr<std::shared_ptr<const Binding>> Bind(const Recipe& recipe, const Tensors& inputs,
                                                const Tensors& outputs);

  // Returns call(), preparing the recipe's graph and calling again if the daemon does not have it.
  template <typename Call>
  auto WithProgram(const Recipe& recipe, Call call) const {
    auto result = call();
    // Behind a load balancer, each attempt may reach another daemon.
    for (int attempt = 0;
         attempt < 4 && recipe.graph && result.status().code() == StatusCode::kNotFound;
         ++attempt) {
      if (!Prepare(*recipe.graph).ok()) break;
      result = call();
    }
    return result;
  }

  // Tags for runs by gRPC, apart from the ring's.
  uint64_t NextTag() { return ++tags_ | uint64_t{1} << 63; }
  int completion_fd();
  void AnnounceCompletion() const;
  void ClearCompletions() const;

 private:
  explicit Connection(const Target& target);
  Status OpenSession(const std::string& socket, bool use_ring);
  std::optional<uint32_t> TakeSlot();

  const Rpc rpc_;
  std::shared_ptr<Session> session_;
  std::shared_ptr<BufferPool> pool_;
  std::unique_ptr<RingClient> ring_;
  std::atomic<uint64_t> tags_ = 0;

  UniqueFd announcements_;  // An eventfd.
  UniqueFd completions_;    // An epoll set of that and the ring's doorbell.
  std::once_flag watch_once_;

  Mutex slots_mutex_;
  std::vector<uint32_t> free_slots_ ABSL_GUARDED_BY(slots_mutex_);
  // A binding keeps its slot while it is here or a run uses it.
  Mutex bindings_mutex_;
  LruCache<std::string, std::shared_ptr<const Binding>> bindings_ ABSL_GUARDED_BY(bindings_mutex_);
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_CONNECTION_H_
