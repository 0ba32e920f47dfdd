#ifndef TENSORD_CLIENT_RUN_H_
#define TENSORD_CLIENT_RUN_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>

#include "client/client.h"
#include "client/connection.h"
#include "client/pending_call.h"
#include "core/mutex.h"

namespace tensord::internal {

// One run, from the caller's tensors to its result, over as many attempts as a restart takes.
class Run {
 public:
  // Without `background`, nothing is sent before Wait.
  Run(std::shared_ptr<Connection> connection, std::shared_ptr<const ProgramSpec> spec,
      const Tensors& inputs, const Tensors& outputs, const RunOptions& options, bool background);
  ~Run();

  bool Ready();
  bool WaitUntil(Condition::TimePoint until);
  StatusOr<RunResult> Wait();
  void Cancel();

 private:
  // Puts each tensor where the daemon can have it.
  Status Stage();
  StatusOr<Tensor> StageOne(const Tensor& tensor, bool input);
  // Copies each input that an output would overwrite while it is still needed.
  Status SeparateInputs();
  void StartInBackground();
  // Makes a new attempt on `channel`, and begins it.
  Status Begin(std::shared_ptr<Channel> channel);
  bool MayRepeat(const Status& status) const;
  // Ends the attempt that has begun or else starts from `failure`, and repeats it as long as it
  // may.
  StatusOr<RunResult> Retry(std::optional<Status> failure);
  // The same, on a thread of its own.
  void RetryInBackground(std::optional<Status> failure);
  void Conclude(StatusOr<RunResult> result);

  const std::shared_ptr<Connection> connection_;
  PendingCall::Work work_;
  Tensors given_outputs_;  // The caller's, if any of them differs from those of `work_`.

  Mutex mutex_;
  Mutex done_mutex_;
  Condition concluded_;  // By the thread.
  // Only the thread that makes the attempts changes it, under the lock.
  std::shared_ptr<PendingCall> call_;
  std::atomic<bool> cancelled_ = false;

  bool waited_ = false;
  std::optional<StatusOr<RunResult>> result_;
  std::atomic<bool> done_ = false;  // Whether there is a result.
  std::thread thread_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_RUN_H_
