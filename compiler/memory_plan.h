// Memory planning: gives a graph's temporaries and its nodes' scratch their offsets in one block,
// where those that are not live at the same time share space. Each backend calls it on the thread
// that makes an executable, once it knows how much scratch its kernels need.
#ifndef TENSORD_COMPILER_MEMORY_PLAN_H_
#define TENSORD_COMPILER_MEMORY_PLAN_H_

#include <cstdint>
#include <vector>

#include "compiler/lowered_graph.h"

namespace tensord {

struct MemoryPlan {
  MemoryPlan() = default;
  MemoryPlan(const LoweredGraph& graph, const std::vector<int64_t>& scratch_bytes);

  std::vector<int64_t> values;   // For each value; meaningful for temporaries.
  std::vector<int64_t> scratch;  // For each node.
  int64_t size = 0;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_MEMORY_PLAN_H_
