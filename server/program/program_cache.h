// Holds the programs that clients have prepared, and their plans for each set of shapes. Equal ones
// are held once. Both caches are bounded and drop the least recently used; a client then prepares
// its program again. One user's programs push out another's only if the other holds more.
//
// Engine owns it. gRPC threads and ModelStore's thread call it, and do the loading and planning
// themselves, so a call may block for long. Thread-safe.
#ifndef TENSORD_SERVER_PROGRAM_PROGRAM_CACHE_H_
#define TENSORD_SERVER_PROGRAM_PROGRAM_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/program.h"
#include "core/graph.h"
#include "core/lru_cache.h"
#include "core/mutex.h"
#include "server/program/model_registry.h"
#include "server/program/plan.h"
#include "server/program/plan_hold.h"
#include "server/program/weight_quota.h"
#include "server/scheduler/memory_quota.h"

namespace tensord {

class ProgramCache {
 public:
  // In nodes, with each program or plan counting a few more for itself.
  static constexpr int64_t kCapacity = 32768;

  struct Limits {
    // For a daemon that may use `memory` bytes. A planned node takes about 4 KB.
    static Limits Default(int64_t memory) {
      const int64_t nodes = std::min(kCapacity, memory >> 15);
      return {nodes, nodes, 4 * nodes, memory / 5, memory / 4};
    }

    bool HaveRoomFor(int64_t weight_bytes) const {
      return weight_bytes <= std::min(weights_for_user, weights_in_all);
    }

    int64_t plans = kCapacity;
    int64_t programs_for_user = kCapacity;
    int64_t programs_in_all = 4 * kCapacity;
    // In bytes: constants, and what is folded and packed from them.
    int64_t weights_for_user = int64_t{1} << 30;
    int64_t weights_in_all = int64_t{1} << 30;
  };

  // What a plan depends on besides its program and its tensors; as in CompileOptions.
  struct Variant {
    std::span<const Literal> bound;
    bool isolates_nodes;
  };
  struct ModelRow {
    std::string name;
    std::string program;
    std::shared_ptr<const ProgramUsage> usage;
  };

  using ExpectedGpu = std::function<std::optional<GpuLimits>()>;
  // Writes the next constant's bytes.
  using Fill = std::function<Status(std::span<std::byte>)>;

  // Without a `page_directory`, no weights are paged out. `expected_gpu` gives
  // CompileOptions::gpu for each new plan.
  ProgramCache(
      IsaSet isa, const Limits& limits, std::filesystem::path page_directory = {},
      ExpectedGpu expected_gpu = [] { return GpuLimits(); });

  // Checks the graph and keeps it. If its inputs declare their shapes, it is planned too. Without
  // `fill`, the constants' bytes are in the graph. Loads that would not fit together wait in line,
  // by their priority.
  StatusOr<ProgramPtr> Prepare(uint64_t user, const Graph& graph, const Fill& fill = {},
                               Priority priority = Priority::kNormal);
  // NotFound unless this user has prepared it, and it is still held.
  StatusOr<ProgramPtr> Find(uint64_t user, const std::string& name);
  // Finds or makes the plan for these tensors. If `outputs` is empty, the plan's outputs are dense.
  StatusOr<std::shared_ptr<const Plan>> PlanFor(uint64_t user, const ProgramPtr& program,
                                                std::span<const TensorInfo> inputs,
                                                std::span<const TensorInfo> outputs,
                                                Priority priority = Priority::kNormal,
                                                const Variant& variant = {});
  // The plan for dense outputs if it has been made, or else null. It does not block.
  std::shared_ptr<const Plan> FindPlan(const CheckedProgram& program,
                                       std::span<const TensorInfo> inputs, const Variant& variant);

  // These are in program_cache_clients.cc.
  // A program is kept while one of its clients' tokens lives. A client with none keeps it for some
  // minutes.
  void NoteClient(const CheckedProgram& program, const std::shared_ptr<void>& token);
  // Drops the programs that no client keeps and that are not published, with their plans. Returns
  // whether there were any. The main thread calls it about once a second.
  bool DropAbandoned();
  // The programs that have a label or are published.
  std::vector<ModelRow> ListModels();
  // For people: the name under which a program is published, or else its label, or else the start
  // of its own name.
  std::string NameOf(const std::string& program, const std::string& label);

  // A hold on the plan, for a ring slot. The hold has already ended if the program was dropped
  // while it was being planned.
  std::shared_ptr<PlanHold> Hold(uint64_t user, std::shared_ptr<const Plan> plan);

  // Publishes a program that this user has prepared; or, if none is named, withdraws the name.
  Status Publish(uint64_t user, const ModelDescription& description);
  // The same for a program that the caller holds, and the program cache may have dropped.
  Status Publish(uint64_t user, const ModelDescription& description, const ProgramPtr& program);
  ModelRegistry& models() { return models_; }

  const Limits& limits() const { return limits_; }
  IsaSet isa() const { return isa_; }
  void AddCounters(std::map<std::string, int64_t>& counters);
  // Why models are slower than they would be with more room, if any have been lately.
  std::string WeightShortage();
  // Drops plans that had no room for their packed weights, so that their next call plans again. The
  // delay before a plan is dropped doubles each time. The main thread calls it about once a second.
  void RetryShortPlans();

 private:
  using Programs = LruCache<std::string, ProgramPtr>;

  using PlanPtr = std::shared_ptr<const Plan>;

  // The state of one load of a program, or one making of a plan, while it takes quota for weights.
  // A plan keeps its Demand, to pay for its weights on the GPU later. Guarded by `mutex_`.
  struct Demand {
    uint64_t user;
    std::string program = {};  // The program being planned, which must not be evicted.
    bool is_planning = false;
    bool is_realtime = false;
    int64_t ticket = 0;  // Its rank among the planners, given when it first takes quota.
    std::weak_ptr<const Plan> plan = {};
    Status refusal = {};    // The first refusal of quota while planning.
    bool gave_way = false;  // It was refused for the sake of an earlier planner.
    std::shared_ptr<ProgramUsage> usage = {};
    int64_t taken = 0;  // Bytes of quota that it has asked for.
  };
  // What is kept for a program and its segments, while any user has prepared or published it.
  struct Record {
    std::string label;
    std::shared_ptr<ProgramUsage> usage;
    std::vector<std::weak_ptr<void>> clients = {};
    Time kept_until = Time::min();
    // By the name of the program or segment, newest first. Their plans keep them.
    std::map<std::string, std::vector<std::weak_ptr<const FusedProgram>>> fused = {};
    int64_t untrimmed = 0;  // The weight of the segments' plans since the last TrimSegmentPlans.
  };
  // What an eviction gained: room now, room once runs or the GPU let go of the weights, or none.
  enum class Room : uint8_t { kMade, kComing, kNone };

  StatusOr<PlanPtr> MakePlan(uint64_t user, const ProgramPtr& program, const std::string& key,
                             std::span<const TensorInfo> inputs,
                             std::span<const TensorInfo> outputs, Priority priority,
                             const Variant& variant);
  StatusOr<PlanPtr> MakeFlowPlan(uint64_t user, const ProgramPtr& program, const std::string& key,
                                 std::span<const TensorInfo> inputs,
                                 std::span<const TensorInfo> outputs, Priority priority,
                                 const Variant& variant);
  // These are in program_cache_clients.cc. A new record gets `usage`, or a new one if that is null.
  Record& RecordOf(const CheckedProgram& program, std::shared_ptr<ProgramUsage> usage = {})
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<std::shared_ptr<const FusedProgram>> FusedFor(const CheckedProgram& program)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A loop may meet a new shape on every trip. This keeps its plans from filling the cache.
  void TrimSegmentPlans(const Plan& newest) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Drops the plans from the cache and from rings.
  void DropPlans(const std::function<bool(const Plan&)>& doomed)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The same, from rings alone.
  void EndHolds(const std::function<bool(const Plan&)>& doomed)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These are in program_cache_weights.cc.
  Weights WeightsOf(const std::shared_ptr<Demand>& demand);
  // Calls `take` until it succeeds, making room for `bytes` meanwhile.
  Status WithRoom(Demand& demand, int64_t bytes, Weights::Need need,
                  const std::function<Status()>& take);
  // `files_full` is set if there were weights to page out, but no place for them.
  bool PageOut(const std::vector<uint64_t>& users, bool& files_full);
  bool PageOut(const Constant& source, uint64_t user, bool& files_full);
  // Pages out the constants of a new plan that no plan reads but through a packed copy.
  void PageOutPacked(const Plan& plan);
  Room Evict(const Demand& demand, const std::vector<uint64_t>& users, bool programs_first);
  Room EvictPlan(const PlanPtr& plan) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool EvictProgram(uint64_t user, const std::set<std::string>& spared)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<PlanPtr> PlansWithWeights() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ShouldWait(Demand& demand);
  void AwaitOtherPlanners();
  void NotePlanned(const Plan& plan) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  int64_t ProgramNodes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const IsaSet isa_;
  const Limits limits_;
  const std::filesystem::path page_directory_;
  const ExpectedGpu expected_gpu_;
  const std::shared_ptr<WeightQuota> quota_;
  const std::shared_ptr<MemoryQuota> loading_;  // Limits the bytes being loaded at once.
  WeightStore store_;
  ModelRegistry models_;
  Mutex paging_;  // So that two threads do not write the same constant.
  Mutex mutex_;
  std::map<uint64_t, Programs> programs_ ABSL_GUARDED_BY(mutex_);  // By user.
  LruCache<std::string, PlanPtr> plans_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Record> records_ ABSL_GUARDED_BY(mutex_);  // By the program's name.
  std::vector<std::weak_ptr<PlanHold>> holds_ ABSL_GUARDED_BY(mutex_);
  size_t sweep_holds_at_ ABSL_GUARDED_BY(mutex_) = 0;

  std::set<int64_t> planners_ ABSL_GUARDED_BY(mutex_);  // The tickets of demands.
  int planning_ ABSL_GUARDED_BY(mutex_) = 0;            // Planners, with a ticket or without.
  int64_t tickets_ ABSL_GUARDED_BY(mutex_) = 0;
  // Evicted plans that runs may still hold; and when recent evictions happened, by a hash of the
  // plan's key.
  std::vector<std::weak_ptr<const Plan>> leaving_ ABSL_GUARDED_BY(mutex_);
  LruCache<size_t, Time> evicted_ ABSL_GUARDED_BY(mutex_){256};
  struct Retry {
    Time at;
    Duration delay{0};
  };
  LruCache<size_t, Retry> retries_ ABSL_GUARDED_BY(mutex_){256};  // Of plans with a shortage.
  int64_t evictions_ ABSL_GUARDED_BY(mutex_) = 0;
  Time last_eviction_ ABSL_GUARDED_BY(mutex_) = Time::min();
  Status last_pressure_ ABSL_GUARDED_BY(mutex_);  // The refusal behind the last eviction.
  std::string shortage_ ABSL_GUARDED_BY(mutex_);
  Time shortage_at_ ABSL_GUARDED_BY(mutex_) = Time::min();
  Time shortage_logged_at_ ABSL_GUARDED_BY(mutex_) = Time::min();
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_PROGRAM_CACHE_H_
