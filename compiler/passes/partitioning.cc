#include "compiler/passes/partitioning.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "compiler/arena.h"
#include "kernels/base/preemption.h"

namespace tensord {
namespace {

class Partitioner {
 public:
  Partitioner(LoweredGraph& whole, std::vector<IndexCheck> checks)
      : whole_(whole),
        values_(whole.values),
        sources_(values_.size()),
        last_reader_(values_.size()) {
    int next = whole.num_inputs + whole.num_outputs - 2 * static_cast<int>(checks.size());
    for (int i = 0; i < next; ++i) sources_[i] = {i};
    for (IndexCheck& check : checks) {
      for (int64_t* offset : {&check.least, &check.greatest}) {
        *offset = crossing_.Allocate(values_[next].total_size());
        sources_[next++] = {.arena_offset = *offset};
      }
    }
    result_.index_checks = std::move(checks);
    for (size_t i = 0; i < whole.nodes.size(); ++i) {
      for (const int value : whole.nodes[i].inputs) last_reader_[value] = i;
    }
  }

  // Adds nodes [begin, end), which it takes from the whole graph.
  void AddSubgraph(size_t begin, size_t end, Status gpu_support) {
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> temporaries;
    std::vector<int> constants;
    std::unordered_map<int, int> numbers;  // From the whole graph's values to the subgraph's.
    for (size_t i = begin; i < end; ++i) {
      for (const int value : whole_.nodes[i].inputs) {
        if (numbers.emplace(value, 0).second)
          (whole_.constant(value) != nullptr ? constants : inputs).push_back(value);
      }
      for (const int value : whole_.nodes[i].outputs) {
        numbers.emplace(value, 0);
        if (!sources_[value] && last_reader_[value] >= end) {
          sources_[value] = {.arena_offset = crossing_.Allocate(values_[value].total_size())};
        }
        (sources_[value] ? outputs : temporaries).push_back(value);
      }
    }

    LoweredGraph graph = {.num_inputs = static_cast<int>(inputs.size()),
                          .num_outputs = static_cast<int>(outputs.size())};
    graph.values.reserve(numbers.size());
    graph.nodes.reserve(end - begin);
    std::vector<TensorSource> tensors;
    for (const std::vector<int>* group : {&inputs, &outputs, &temporaries, &constants}) {
      for (const int value : *group) {
        numbers[value] = static_cast<int>(graph.values.size());
        graph.values.push_back(values_[value]);
        if (const std::optional<TensorSource>& source = sources_[value]) tensors.push_back(*source);
      }
    }
    for (const int value : constants)
      graph.constants.push_back(whole_.constants[value - whole_.first_constant()]);
    for (size_t i = begin; i < end; ++i) {
      Node& node = graph.nodes.emplace_back(std::move(whole_.nodes[i]));
      for (int& value : node.inputs) value = numbers[value];
      for (int& value : node.outputs) value = numbers[value];
    }
    result_.subgraphs.push_back({std::move(graph), std::move(tensors), std::move(gpu_support)});

    for (const int value : inputs) {
      const TensorSource source = sources_[value].value_or(TensorSource());
      if (source.tensor < 0 && last_reader_[value] < end)
        crossing_.Free(source.arena_offset, values_[value].total_size());
    }
  }

  PartitionedGraph Finish() {
    result_.crossing_bytes = crossing_.size();
    return std::move(result_);
  }

 private:
  LoweredGraph& whole_;
  const std::vector<TensorInfo>& values_;
  std::vector<std::optional<TensorSource>> sources_;  // For the values that outlive their subgraph.
  std::vector<size_t> last_reader_;
  ArenaLayout crossing_;
  PartitionedGraph result_;
};

}  // namespace

PartitionedGraph PartitionByDevice(LoweredGraph graph, std::vector<IndexCheck> checks,
                                   const std::optional<GpuLimits>& gpu, bool isolates_nodes) {
  Partitioner partitioner(graph, std::move(checks));
  size_t begin = 0;
  Status support =
      gpu ? Status() : Status(StatusCode::kFailedPrecondition, "there is no OpenCL device");
  for (size_t i = 0; gpu && i < graph.nodes.size(); ++i) {
    PreemptionPoint();
    Status own = PlanForGpu(graph, graph.nodes[i], graph.values, *gpu).status();
    if (own.ok() == support.ok() && !isolates_nodes) continue;
    if (i > 0) partitioner.AddSubgraph(std::exchange(begin, i), i, support);
    support = std::move(own);
  }
  partitioner.AddSubgraph(begin, graph.nodes.size(), support);
  return partitioner.Finish();
}

}  // namespace tensord
