#ifndef TENSORD_SERVER_PROGRAM_CATALOG_H_
#define TENSORD_SERVER_PROGRAM_CATALOG_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/graph.h"
#include "core/lru_cache.h"
#include "core/mutex.h"
#include "server/program/plan.h"
#include "server/program/program.h"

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
      return {nodes, nodes, 4 * nodes};
    }

    int64_t plans = kCapacity;
    int64_t programs_for_user = kCapacity;
    int64_t programs_in_all = 4 * kCapacity;
  };

  Catalog(IsaSet isa, const Limits& limits) : isa_(isa), limits_(limits), plans_(limits.plans) {}

  // Checks the graph, with its shapes too if its inputs declare them, and keeps it.
  StatusOr<std::shared_ptr<const CheckedProgram>> Prepare(uint64_t user, const Graph& graph);
  // NotFound unless this user has prepared it, and it is still held.
  StatusOr<std::shared_ptr<const CheckedProgram>> Find(uint64_t user, const std::string& name);
  // With no `outputs`, they are dense.
  StatusOr<std::shared_ptr<const Plan>> PlanFor(
      const std::shared_ptr<const CheckedProgram>& program, std::span<const TensorInfo> inputs,
      std::span<const TensorInfo> outputs);

  IsaSet isa() const { return isa_; }
  void AddCounters(std::map<std::string, int64_t>& counters);

 private:
  using Programs = LruCache<std::string, std::shared_ptr<const CheckedProgram>>;

  int64_t ProgramNodes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const IsaSet isa_;
  const Limits limits_;
  Mutex mutex_;
  std::map<uint64_t, Programs> programs_ ABSL_GUARDED_BY(mutex_);  // By user.
  LruCache<std::string, std::shared_ptr<const Plan>> plans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_CATALOG_H_
