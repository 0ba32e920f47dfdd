// FlowRun takes one run through a program's flow (compiler/control_flow.h). It reads the conditions
// and the sizes that a segment has computed, gets the next segment's plan, and holds the values
// between them, within the user's quota. MakeJob makes one as a job's continuation, and the
// scheduler then calls it from one thread at a time.
#ifndef TENSORD_SERVER_PROGRAM_FLOW_RUN_H_
#define TENSORD_SERVER_PROGRAM_FLOW_RUN_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/control_flow.h"
#include "server/program/program_cache.h"
#include "server/scheduler/job.h"

namespace tensord {

class FlowRun final : public Continuation {
 public:
  struct Value {
    const std::byte* data() const { return place.data(); }

    TensorInfo info;
    HostTensor place = {};
    std::shared_ptr<void> lease = {};  // Keeps the memory, if that is the daemon's.
  };
  struct Context {
    ProgramCache& programs;
    ArenaPool& arenas;
    std::shared_ptr<MemoryQuota> quota;
    ClientId client;
    RunOptions options;
  };

  // `tensors` are those of the plan.
  FlowRun(Context context, std::shared_ptr<const Plan> plan, const Tensors& tensors);

  std::optional<Next> Advance(const GiveUp* give_up) override;
  void Release(bool is_reusable) override;

  // After a good run whose plan has no outputs: the results, dense.
  const std::vector<Value>& results() const { return results_; }

 private:
  // What a loop has made of one of its stacked outputs.
  struct Stack {
    TensorInfo row = {};
    int64_t rows = 0;
    Value memory = {};  // Bytes, with room for more rows.
  };
  // A block that is running.
  struct Frame {
    const Block* block;
    const Block::Step* owner = nullptr;  // The `if` or the loop.
    size_t next = 0;
    int64_t trip = 0;
    int64_t most_trips = 0;
    std::vector<Stack> stacks = {};
  };
  // What the leases share with the run, which they may outlive.
  struct Ledger {
    std::atomic<int64_t> bytes = 0;
    std::atomic<bool> is_reusable = true;
  };

  // Each of these either does its work, or fails having changed nothing that matters to a second
  // try. One that would have to block, and may not, fails with MustBlock().
  StatusOr<Next> Proceed();
  StatusOr<Next> StartSegment(const Block::Step& step);
  Status StartIf(const Block::Step& step);
  Status StartLoop(const Block::Step& step);
  Status SkipLoop(const Block::Step& step);
  Status EndTrip(Frame& frame);
  Status AddRow(Stack& stack, const Value& row);
  Status Deliver();
  StatusOr<std::shared_ptr<const Plan>> PlanOf(const ProgramPtr& segment,
                                               std::span<const TensorInfo> inputs,
                                               std::span<const Literal> bound);
  StatusOr<std::shared_ptr<void>> Claim(int64_t bytes);
  StatusOr<Value> Allocate(const TensorInfo& info);
  Status Copy(const Value& from, const Value& to);
  Status MustBlock();

  std::vector<Value> ValuesOf(std::span<const int> numbers) const;
  void Assign(std::span<const int> numbers, std::vector<Value> values);
  void Drop(std::span<const int> numbers);
  // Leaves the innermost block, whose `if` or loop gives these outputs.
  void Leave(std::vector<Value> outputs);
  void EndStep();

  const Context context_;
  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  std::vector<Value> outputs_;
  // By the program's numbers. Most of those are within segments, and have no entry.
  std::unordered_map<int, Value> values_;
  std::vector<Frame> frames_;  // Outermost first.
  // While a segment runs: its inputs, and the claim on its arena.
  std::optional<std::vector<std::shared_ptr<void>>> in_use_;
  const GiveUp* give_up_ = nullptr;
  bool must_block_ = false;
  int64_t copied_ = 0;  // Bytes, in this call of Advance.
  std::vector<Value> results_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_FLOW_RUN_H_
