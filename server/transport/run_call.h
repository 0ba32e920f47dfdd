// One Run or RunStream RPC, from its request to its reply: it gets the plan, finds memory for the
// tensors, submits a job and waits for it. A transport makes one on the call's thread, and
// no other thread uses it. A tensor is "inline" if its bytes travel in the messages, not in a
// shared buffer.
#ifndef TENSORD_SERVER_TRANSPORT_RUN_CALL_H_
#define TENSORD_SERVER_TRANSPORT_RUN_CALL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "server/program/flow_run.h"
#include "server/session/call.h"
#include "server/session/engine.h"
#include "server/transport/stall_watch.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord {

// The most bytes of inline tensors in one streamed call, inputs and outputs together.
int64_t MaxInlineBytes(const Quotas& quotas);

// Cancels the streams that have waited for their clients for 3 times `timeout`, or for a second
// while other work waits for memory.
void DropStalledStreams(Engine& engine, StallWatch& stalls, std::chrono::nanoseconds timeout);

class RunCall {
 public:
  // `abandoned` is polled while the call waits. If it returns true, the call is cancelled.
  RunCall(Engine& engine, Caller caller, std::function<bool()> abandoned)
      : engine_(engine), caller_(std::move(caller)), abandoned_(std::move(abandoned)) {}
  RunCall(const RunCall&) = delete;
  RunCall& operator=(const RunCall&) = delete;
  ~RunCall();

  // Checks the request, and finds or makes memory for each tensor.
  Status Open(const v1::RunRequest& request, bool streamed);

  // After Open.
  const CheckedProgram& program() const { return *plan_->program; }

  // For a streamed call: the inputs' bytes, as they come.
  int64_t missing_bytes() const { return missing_; }
  Status Receive(std::string_view bytes);

  // Runs it to its end.
  Status Run(v1::RunReply& reply);
  // The bytes of the outputs that are not in the caller's buffers, for a streamed call to send.
  std::vector<std::string_view> InlineOutputs() const;

  // All of a RunStream call whose first message is `message`. `next` reads another into it, and
  // says whether there was one. `write` says whether the caller is still there.
  Status RunStream(v1::RunStreamRequest& message, const std::function<bool()>& next,
                   const std::function<bool(const v1::RunStreamReply&, bool is_last)>& write);

 private:
  Status AddOperand(const v1::Tensor& tensor, const TensorInfo& given, bool input);
  Status AwaitMemory(const v1::Call& call);
  Status PlaceInline(const v1::Call& call, const std::vector<TensorInfo>& given);
  std::string_view BytesOf(size_t output) const;
  Status CountReplyBytes(const TensorInfo& output);
  Status DescribeOutputs(v1::RunReply& reply);
  bool is_inline(size_t operand) const { return operands_[operand].buffer.file == 0; }

  Engine& engine_;
  const Caller caller_;
  const std::function<bool()> abandoned_;
  bool streamed_ = false;
  RunOptions options_;
  uint64_t tag_ = 0;
  std::shared_ptr<const Plan> plan_;
  std::vector<Operand> operands_;
  std::shared_ptr<const FlowRun> flow_;  // Set if it has the outputs.
  std::shared_ptr<MemoryQuota::Claim> memory_;
  ArenaPool::Block block_;  // Holds every inline tensor.
  int64_t inline_bytes_ = 0;
  int64_t output_bytes_ = 0;

  // The parts of the inputs that the stream has yet to fill, with the next at the back.
  std::vector<std::span<std::byte>> unfilled_;
  int64_t missing_ = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_RUN_CALL_H_
