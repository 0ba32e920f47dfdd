// Partitioning, the last pass, which Compile calls on the thread of the request. It cuts a graph
// wherever nodes that have OpenCL kernels meet nodes that have none. The scheduler places each
// piece on a device by itself; values that stay within a piece stay on its device, and the rest
// pass through the run's arena.
#ifndef TENSORD_COMPILER_PASSES_PARTITIONING_H_
#define TENSORD_COMPILER_PASSES_PARTITIONING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/index_check.h"
#include "compiler/lowered_graph.h"
#include "core/status.h"

namespace tensord {

// One of the run's own tensors, or else a place in its arena.
struct TensorSource {
  int tensor = -1;
  int64_t arena_offset = 0;
};

struct Subgraph {
  LoweredGraph graph;
  std::vector<TensorSource> tensors;  // For its inputs, then its outputs.
  Status gpu_support;                 // Why it cannot run on an OpenCL device, if so.
};

struct PartitionedGraph {
  std::vector<Subgraph> subgraphs;  // In the order in which they run.
  int64_t crossing_bytes = 0;       // Of the arena, for values that outlive their subgraph.
  std::vector<IndexCheck> index_checks;
};

// The graph's last outputs, two for each of `checks`, are index bounds that the client never sees:
// they go to the run's arena. With no `gpu`, the graph stays whole and no OpenCL planner is
// called. With one, and `isolates_nodes`, it is cut after each node.
PartitionedGraph PartitionByDevice(LoweredGraph graph, std::vector<IndexCheck> checks,
                                   const std::optional<GpuLimits>& gpu,
                                   bool isolates_nodes = false);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_PARTITIONING_H_
