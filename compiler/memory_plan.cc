#include "compiler/memory_plan.h"

#include "compiler/arena.h"
#include "core/dcheck.h"

namespace tensord {

MemoryPlan::MemoryPlan(const LoweredGraph& graph, const std::vector<int64_t>& scratch_bytes)
    : values(graph.values.size()) {
  TD_DCHECK(scratch_bytes.size() == graph.nodes.size());
  std::vector<int> uses(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const int value : node.inputs) ++uses[value];
  }
  ArenaLayout arena;
  const auto free_if_dead = [&](int value) {
    if (graph.is_temporary(value) && uses[value] == 0) {
      arena.Free(values[value], graph.values[value].total_size());
    }
  };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const int value : node.outputs) {
      if (graph.is_temporary(value))
        values[value] = arena.Allocate(graph.values[value].total_size());
    }
    scratch.push_back(arena.Allocate(scratch_bytes[i]));
    arena.Free(scratch.back(), scratch_bytes[i]);
    for (const int value : node.inputs) {
      --uses[value];
      free_if_dead(value);
    }
    for (const int value : node.outputs) free_if_dead(value);
  }
  size = arena.size() > 0 ? arena.size() + ArenaLayout::kAlignment : 0;  // With slack.
}

}  // namespace tensord
