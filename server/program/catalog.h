#ifndef TENSORD_SERVER_PROGRAM_CATALOG_H_
#define TENSORD_SERVER_PROGRAM_CATALOG_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/graph.h"
#include "core/lru_cache.h"
#include "core/mutex.h"
#include "server/program/model_shelf.h"
#include "server/program/plan.h"
#include "server/program/plan_hold.h"
#include "server/program/program.h"
#include "server/program/weight_ledger.h"

namespace tensord {

// Prepared programs, and their plans for each set of shapes. Equal ones are held once. Both caches
// are bounded, and drop the least recently used: a client prepares such a program again. One user's
// programs push out another's only if the other holds more. Thread-safe.
class Catalog {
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

  // Writes the next constant's bytes.
  using Fill = std::function<Status(std::span<std::byte>)>;

  Catalog(IsaSet isa, const Limits& limits);

  // Checks the graph and keeps it. If its inputs declare their shapes, it is planned too. Without
  // `fill`, the constants' bytes are in the graph.
  StatusOr<ProgramPtr> Prepare(uint64_t user, const Graph& graph, const Fill& fill = {});
  // NotFound unless this user has prepared it, and it is still held.
  StatusOr<ProgramPtr> Find(uint64_t user, const std::string& name);
  // With no `outputs`, they are dense.
  StatusOr<std::shared_ptr<const Plan>> PlanFor(uint64_t user, const ProgramPtr& program,
                                                std::span<const TensorInfo> inputs,
                                                std::span<const TensorInfo> outputs);

  // For a ring. It has ended already if the program was dropped while it was being planned.
  std::shared_ptr<PlanHold> Hold(uint64_t user, std::shared_ptr<const Plan> plan);

  // Publishes a program that this user has prepared; or, if none is named, withdraws the name.
  Status Publish(uint64_t user, const ModelDescription& description);
  ModelShelf& models() { return models_; }

  IsaSet isa() const { return isa_; }
  void AddCounters(std::map<std::string, int64_t>& counters);

 private:
  using Programs = LruCache<std::string, ProgramPtr>;

  struct MadePlan {
    std::shared_ptr<const Plan> plan;
    uint64_t user;
  };

  // Over the quota, these drop programs and plans to make room, but never `kept`: the program being
  // planned. A plan can do with less room, so it spares those that rings are running.
  Weights WeightsOf(uint64_t user, const CheckedProgram* kept);
  bool DropWeightsOf(uint64_t user, const CheckedProgram* kept);
  template <typename Doomed>
  bool EndHolds(const Doomed& doomed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t ProgramNodes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const IsaSet isa_;
  const Limits limits_;
  const std::shared_ptr<WeightLedger> ledger_;
  WeightStore store_;
  ModelShelf models_;
  Mutex mutex_;
  std::map<uint64_t, Programs> programs_ ABSL_GUARDED_BY(mutex_);  // By user.
  LruCache<std::string, MadePlan> plans_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<PlanHold>> holds_ ABSL_GUARDED_BY(mutex_);
  size_t sweep_holds_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_CATALOG_H_
