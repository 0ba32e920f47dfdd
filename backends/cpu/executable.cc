#include "backends/cpu/executable.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "core/dcheck.h"
#include "kernels/base/preemption.h"

namespace tensord {

namespace {

// A layer is bound by the fetching of its weights if they are this many, and each has so few uses.
constexpr int64_t kLeastLayerWeights = int64_t{32} << 10;
constexpr double kMostUses = 40;
// Fewer weights than these, in all, stay in a core's cache from one run to the next.
constexpr int64_t kLeastWeights = int64_t{1} << 20;

template <typename Better>
void Extend(std::atomic<NodeClock::Time>& limit, NodeClock::Time time, Better better) {
  for (NodeClock::Time old = limit; better(time, old) && !limit.compare_exchange_weak(old, time);) {
  }
}

}  // namespace

CpuExecutable::CpuExecutable(const LoweredGraph& graph, IsaSet isa, const Weights& weights)
    : graph_(graph) {
  std::vector<int64_t> scratch_bytes;
  int64_t stage_bytes = 0;
  std::string digests;
  int64_t fetched_weights = 0;
  double fetching_work = 0;
  loops_.reserve(2 * graph.nodes.size());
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
    const int stage = AddLoops(i, std::move(plan.loops), stage_bytes);
    const int64_t count = context.constant(1) != nullptr && context.sources[1].packed
                              ? context.inputs[1].num_values()
                              : 0;
    if (count >= kLeastLayerWeights &&
        plan.multiply_adds <= kMostUses * static_cast<double>(count) &&
        stage > (weight_stages_.empty() ? -1 : weight_stages_.back())) {
      weight_stages_.push_back(stage);
      digests += context.constant(1)->digest();
      fetched_weights += count;
      fetching_work += plan.multiply_adds;
    }
    kernels_.push_back(std::move(plan.kernel));
    multiply_adds_ += plan.multiply_adds;
    scratch_bytes.push_back(plan.scratch_bytes);
  }
  layout_ = MemoryPlan(graph, scratch_bytes);
  if (fetched_weights >= kLeastWeights && 2 * fetching_work >= multiply_adds_) {
    weights_key_ = std::hash<std::string>()(digests) | 1;
  } else {
    weight_stages_.clear();
  }
}

int CpuExecutable::AddLoops(int node, std::vector<ParallelLoop> loops, int64_t& stage_bytes) {
  int64_t bytes = 256;  // Starting a loop costs about as much as reading this many.
  for (const int value : graph_.nodes[node].inputs)
    bytes += std::min(graph_.values[value].dense_size(), kWindowBytes);
  int widest = -1;
  for (ParallelLoop& loop : loops) {
    const int64_t windows = loop.window.CountTiles(loop.grain);
    if (windows == 0 || ++num_loops_ > kMaxLoops) continue;
    if (windows > 1 || stages_.empty() || stages_.back().windows > 1 ||
        stage_bytes + bytes > kWindowBytes) {
      stages_.push_back({loops_.size(), loops_.size(), windows});
      stage_bytes = 0;
    }
    stage_bytes += bytes;
    ++stages_.back().end;
    loops_.push_back({node, std::move(loop)});
    if (widest < 0 || windows >= stages_[widest].windows) widest = num_stages() - 1;
  }
  return widest;
}

void CpuExecutable::RunWindow(int stage, int64_t window, std::span<const HostTensor> tensors,
                              std::byte* work, NodeClock* clocks) const {
  TD_DCHECK(stage >= 0 && stage < num_stages() && window >= 0 && window < num_windows(stage));
  const auto [begin, end, windows] = stages_[stage];
  for (size_t i = begin; i < end; ++i) {
    const ParallelLoop& loop = loops_[i].work;
    NodeClock* clock = clocks != nullptr ? &clocks[loops_[i].node] : nullptr;
    if (clock != nullptr) Extend(clock->begin, std::chrono::steady_clock::now(), std::less());
    if (windows == 1) {
      Run(loops_[i], loop.window, tensors, work);
    } else {
      Run(loops_[i], loop.window.Tile(window, loop.grain), tensors, work);
    }
    if (clock != nullptr) Extend(clock->end, std::chrono::steady_clock::now(), std::greater());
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
