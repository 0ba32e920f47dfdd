#ifndef TENSORD_CLIENT_RUN_H_
#define TENSORD_CLIENT_RUN_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <thread>

#include "client/client.h"
#include "client/connection.h"

namespace tensord::internal {

// One run, from the caller's tensors to its result, by whichever way reaches the daemon: the ring,
// gRPC with shared memory, or a gRPC stream.
class Run {
 public:
  // Without `background`, a run by gRPC happens within this constructor.
  Run(std::shared_ptr<Connection> connection, std::shared_ptr<const Recipe> recipe,
      const Tensors& inputs, const Tensors& outputs, const RunOptions& options, bool background);
  ~Run();

  bool Ready();
  StatusOr<RunResult> Wait();
  void Cancel();

 private:
  Status Start(bool background);
  // Puts each tensor where the daemon can have it.
  Status Stage();
  StatusOr<Tensor> StageOne(const Tensor& tensor, bool input);
  Status StartOnRing();
  v1::RunRequest MakeRequest() const;
  StatusOr<RunResult> CallShared();
  StatusOr<RunResult> CallStreamed();
  StatusOr<Rpc::Pieces> PlaceOutputs(const v1::RunReply& reply);

  const std::shared_ptr<Connection> connection_;
  const std::shared_ptr<const Recipe> recipe_;
  const RunOptions options_;
  // As the daemon sees them: the caller's own tensors, or copies.
  Tensors inputs_;
  Tensors outputs_;
  Tensors given_outputs_;  // The caller's, if any of them differs from the above.
  std::shared_ptr<const Binding> binding_;

  uint64_t tag_ = 0;
  bool on_ring_ = false;
  bool waited_ = false;
  std::optional<StatusOr<RunResult>> result_;  // Unless it is on the ring.
  std::atomic<bool> done_ = false;
  std::stop_source stop_{std::nostopstate};
  std::thread thread_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_RUN_H_
