#include "backends/cpu/executable.h"

#include <algorithm>
#include <unordered_map>

#include "absl/container/inlined_vector.h"
#include "core/dcheck.h"
#include "core/signature.h"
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

// Sets `key` to all that a node's plan can depend on.
void KeyOf(const LoweredGraph& graph, const Node& node, std::string& key) {
  key = Signature(node.attributes);
  AppendBytes(key, node.op, node.inputs.size());
  const auto add = [&](const TensorInfo& info) {
    AppendBytes(key, info.dtype(), info.layout(), info.channels(), info.shape(), info.strides(),
                info.offset(), info.total_size(), info.quantization().has_value());
    if (info.quantization()) key += info.Signature();
  };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int value = node.inputs[i];
    add(!node.views.empty() && node.views[i] ? *node.views[i] : graph.values[value]);
    AppendBytes(key, graph.constant(value), value >= graph.num_inputs + graph.num_outputs);
  }
  for (const int value : node.outputs) add(graph.values[value]);
}

}  // namespace

CpuExecutable::CpuExecutable(const LoweredGraph& graph, IsaSet isa, const Weights& weights) {
  std::vector<int64_t> scratch_bytes;
  int64_t stage_bytes = 0;
  std::string digests;
  int64_t fetched_weights = 0;
  double fetching_work = 0;
  std::unordered_map<std::string, Planned> planned;
  std::string key;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    PreemptionPoint();
    KeyOf(graph, node, key);
    const auto [found, is_new] = planned.try_emplace(key);
    if (is_new) found->second = PlanNode(graph, node, isa, weights);
    const CpuPlan& plan = *found->second.plan;
    const int64_t count = found->second.packed_weights;
    const int stage = AddLoops(graph, i, plan.loops, stage_bytes);
    if (count >= kLeastLayerWeights &&
        plan.multiply_adds <= kMostUses * static_cast<double>(count) &&
        stage > (weight_stages_.empty() ? -1 : weight_stages_.back())) {
      weight_stages_.push_back(stage);
      digests += graph.constant(node.inputs[1])->digest();
      fetched_weights += count;
      fetching_work += plan.multiply_adds;
    }
    kernels_.push_back(plan.kernel);
    multiply_adds_ += plan.multiply_adds;
    scratch_bytes.push_back(plan.scratch_bytes);
  }
  PlaceOperands(graph, MemoryPlan(graph, scratch_bytes));
  if (fetched_weights >= kLeastWeights && 2 * fetching_work >= multiply_adds_) {
    weights_key_ = std::hash<std::string>()(digests) | 1;
  } else {
    weight_stages_.clear();
  }
}

CpuExecutable::Planned CpuExecutable::PlanNode(const LoweredGraph& graph, const Node& node,
                                               IsaSet isa, const Weights& weights) {
  const NodeContext node_context(graph, node, graph.values);
  const OpContext context = node_context.context(weights);
  CpuPlan& plan = plans_.emplace_back(node.op->plan_cpu(context, isa));
  // Such an executable will be refused, and must not take any amount of memory first.
  if (num_loops_ > kMaxLoops) plan.loops = std::vector<ParallelLoop>();
  plan.loops.shrink_to_fit();
  for (const OpContext::Source& source : context.sources) {
    if (source.constant == nullptr || source.packed) continue;
    constants_read_.push_back(source.constant);
    pins_.push_back(source.constant->Pin());
  }
  const bool is_packed = context.constant(1) != nullptr && context.sources[1].packed;
  return {&plan, is_packed ? context.inputs[1].num_values() : 0};
}

int CpuExecutable::AddLoops(const LoweredGraph& graph, int node,
                            const std::vector<ParallelLoop>& loops, int64_t& stage_bytes) {
  int64_t bytes = 256;  // Starting a loop costs about as much as reading this many.
  for (const int value : graph.nodes[node].inputs)
    bytes += std::min(graph.values[value].dense_size(), kWindowBytes);
  int widest = -1;
  for (const ParallelLoop& loop : loops) {
    const int64_t windows = loop.window.CountTiles(loop.grain);
    if (windows == 0 || ++num_loops_ > kMaxLoops) continue;
    if (windows > 1 || stages_.empty() || stages_.back().windows > 1 ||
        stage_bytes + bytes > kWindowBytes) {
      stages_.push_back({loops_.size(), loops_.size(), windows});
      stage_bytes = 0;
    }
    stage_bytes += bytes;
    ++stages_.back().end;
    loops_.push_back({node, &loop});
    if (widest < 0 || windows >= stages_[widest].windows) widest = num_stages() - 1;
  }
  return widest;
}

void CpuExecutable::PlaceOperands(const LoweredGraph& graph, const MemoryPlan& layout) {
  work_bytes_ = layout.size;
  nodes_.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    nodes_.push_back({operands_.size(), static_cast<int>(node.inputs.size()),
                      static_cast<int>(node.outputs.size()), layout.scratch[nodes_.size()]});
    for (const std::vector<int>* values : {&node.inputs, &node.outputs}) {
      for (const int value : *values) {
        operands_.push_back(graph.is_temporary(value) ? Operand{nullptr, -1, layout.values[value]}
                                                      : Operand{graph.constant(value), value, 0});
      }
    }
  }
  operands_.shrink_to_fit();
}

void CpuExecutable::RunWindow(int stage, int64_t window, std::span<const HostTensor> tensors,
                              std::byte* work, NodeClock* clocks) const {
  TD_DCHECK(stage >= 0 && stage < num_stages() && window >= 0 && window < num_windows(stage));
  const auto [begin, end, windows] = stages_[stage];
  for (size_t i = begin; i < end; ++i) {
    const ParallelLoop& loop = *loops_[i].work;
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
  const auto [first, inputs, outputs, scratch] = nodes_[loop.node];
  absl::InlinedVector<std::byte*, 8> memory;
  for (const auto& [constant, tensor, offset] :
       std::span(operands_).subspan(first, inputs + outputs)) {
    memory.push_back(constant != nullptr ? const_cast<std::byte*>(constant->data())
                     : tensor < 0        ? work + offset
                                         : tensors[tensor].data());
  }
  const std::span<std::byte* const> all(memory.data(), memory.size());
  loop.work->run({all.first(inputs), all.subspan(inputs), work + scratch}, window);
}

}  // namespace tensord
