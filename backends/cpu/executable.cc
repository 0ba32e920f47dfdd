#include "backends/cpu/executable.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "core/dcheck.h"
#include "kernels/base/preemption.h"

namespace tensord {

CpuExecutable::CpuExecutable(const LoweredGraph& graph, IsaSet isa, const Weights& weights)
    : graph_(graph) {
  std::vector<int64_t> scratch_bytes;
  int64_t stage_bytes = 0;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    PreemptionPoint();
    const NodeContext node_context(graph, node, graph.values);
    const OpContext context = node_context.context(weights);
    CpuPlan plan = node.op->plan_cpu(context, isa);
    for (const OpContext::Source& source : context.sources) {
      if (source.constant == nullptr || source.packed) continue;
      constants_read_.push_back(source.constant);
      pins_.push_back(source.constant->Pin());
    }
    int64_t bytes = 256;  // Starting a loop costs about as much as reading this many.
    for (const int value : node.inputs)
      bytes += std::min(graph.values[value].dense_size(), kWindowBytes);
    for (ParallelLoop& loop : plan.loops) {
      const int64_t windows = loop.window.CountTiles(loop.grain);
      if (windows == 0 || ++num_loops_ > kMaxLoops) continue;
      if (windows > 1 || stages_.empty() || stages_.back().windows > 1 ||
          stage_bytes + bytes > kWindowBytes) {
        stages_.push_back({loops_.size(), loops_.size(), windows});
        stage_bytes = 0;
      }
      stage_bytes += bytes;
      ++stages_.back().end;
      loops_.push_back({i, std::move(loop)});
    }
    kernels_.push_back(std::move(plan.kernel));
    multiply_adds_ += plan.multiply_adds;
    scratch_bytes.push_back(plan.scratch_bytes);
  }
  layout_ = MemoryPlan(graph, scratch_bytes);
}

void CpuExecutable::RunWindow(int stage, int64_t window, std::span<const HostTensor> tensors,
                              std::byte* work) const {
  TD_DCHECK(stage >= 0 && stage < num_stages() && window >= 0 && window < num_windows(stage));
  const auto [begin, end, windows] = stages_[stage];
  for (size_t i = begin; i < end; ++i) {
    const ParallelLoop& loop = loops_[i].work;
    if (windows == 1) {
      Run(loops_[i], loop.window, tensors, work);
    } else {
      Run(loops_[i], loop.window.Tile(window, loop.grain), tensors, work);
    }
  }
}

void CpuExecutable::Run(const Loop& loop, const Window& window, std::span<const HostTensor> tensors,
                        std::byte* work) const {
  const Node& node = graph_.nodes[loop.node];
  absl::InlinedVector<std::byte*, 8> memory;
  for (const std::vector<int>* values : {&node.inputs, &node.outputs}) {
    for (const int value : *values) {
      const Constant* constant = graph_.constant(value);
      memory.push_back(constant != nullptr          ? const_cast<std::byte*>(constant->data())
                       : graph_.is_temporary(value) ? work + layout_.values[value]
                                                    : tensors[value].data());
    }
  }
  const std::span<std::byte* const> all(memory.data(), memory.size());
  const CpuOperands operands = {all.first(node.inputs.size()), all.subspan(node.inputs.size()),
                                work + layout_.scratch[loop.node]};
  loop.work.run(operands, window);
}

}  // namespace tensord
