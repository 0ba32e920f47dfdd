// A Run takes one call from the caller's tensors to its result. It copies the tensors that the
// daemon cannot use in place, and makes a new PendingCall for each retry while the daemon restarts.
// Program::Run drives one on the caller's thread. For Program::Submit, a run that cannot go by the
// ring, or needs a retry, gets a thread of its own. Any thread may call Cancel.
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

class Run {
 public:
  // How it begins: in Wait, or at once, for a caller that will wait or that has other work.
  enum class Start : uint8_t { kInWait, kBeforeWait, kInBackground };

  Run(std::shared_ptr<Connection> connection, std::shared_ptr<const ProgramSpec> spec,
      const Tensors& inputs, const Tensors& outputs, const RunOptions& options, Start start);
  ~Run();

  bool Ready();
  bool WaitUntil(Condition::TimePoint until);
  StatusOr<RunResult> Wait();
  void Cancel();

 private:
  // Replaces each tensor that the daemon cannot use as it is by a copy: in shared memory for a
  // local daemon, and dense for a remote one.
  Status Stage();
  StatusOr<Tensor> StageOne(const Tensor& tensor, bool input);
  // For an input and an output that are the same elements: whether the daemon can take them so.
  StatusOr<bool> WorksInPlace(int input, int output) const;
  // Copies each input that an output would overwrite while it is still needed.
  Status SeparateInputs();
  void StartInBackground();
  // Makes a new PendingCall on `channel`, and begins it.
  Status Begin(std::shared_ptr<Channel> channel);
  bool MayRepeat(const Status& status) const;
  // Waits for `call_` to end, unless `failure` already says how it failed. Then retries for as long
  // as the error and the timeouts allow.
  StatusOr<RunResult> Retry(std::optional<Status> failure);
  // The same, on a thread of its own.
  void RetryInBackground(std::optional<Status> failure);
  void Conclude(StatusOr<RunResult> result);

  const ForkStamp stamp_;
  std::shared_ptr<Connection> connection_;
  PendingCall::Work work_;
  Tensors given_outputs_;  // The caller's, if Stage replaced any of them in `work_`.

  Mutex mutex_;
  Mutex done_mutex_;
  Condition concluded_;  // Notified by `thread_` once there is a result.
  // Only the thread that drives the run changes this, under `mutex_`. Cancel reads it under
  // `mutex_`.
  std::shared_ptr<PendingCall> call_;
  std::atomic<bool> cancelled_ = false;

  bool waited_ = false;
  std::optional<StatusOr<RunResult>> result_;
  std::atomic<bool> done_ = false;  // Whether there is a result.
  std::thread thread_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_RUN_H_
