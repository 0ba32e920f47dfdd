#ifndef TENSORD_SERVER_PROGRAM_CATALOG_H_
#define TENSORD_SERVER_PROGRAM_CATALOG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "core/graph.h"
#include "core/lru_cache.h"
#include "core/mutex.h"
#include "server/program/plan.h"
#include "server/program/program.h"

namespace tensord {

// Prepared programs, and their plans for each set of shapes. Equal ones are held once. Both caches
// are bounded, and drop the least recently used. Thread-safe.
class Catalog {
 public:
  // In nodes, with each program or plan counting a few more for itself.
  static constexpr int64_t kCapacity = 32768;

  explicit Catalog(IsaSet isa, int64_t capacity = kCapacity)
      : isa_(isa), programs_(capacity), plans_(capacity) {}

  // Checks the graph, with its shapes too if its inputs declare them, and returns its name.
  StatusOr<std::string> Prepare(uint64_t user, const Graph& graph);
  // NotFound unless this user has prepared it, and it is still held.
  StatusOr<std::shared_ptr<const CheckedProgram>> Find(uint64_t user, const std::string& name);
  // With no `outputs`, they are dense.
  StatusOr<std::shared_ptr<const Plan>> PlanFor(
      const std::shared_ptr<const CheckedProgram>& program, std::span<const TensorInfo> inputs,
      std::span<const TensorInfo> outputs);

  IsaSet isa() const { return isa_; }
  void AddCounters(std::map<std::string, int64_t>& counters);

 private:
  struct Prepared {
    std::shared_ptr<const CheckedProgram> program;
    std::set<uint64_t> users;
  };

  const IsaSet isa_;
  Mutex mutex_;
  LruCache<std::string, Prepared> programs_ ABSL_GUARDED_BY(mutex_);
  LruCache<std::string, std::shared_ptr<const Plan>> plans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_CATALOG_H_
