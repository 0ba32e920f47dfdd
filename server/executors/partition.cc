#include "server/executors/partition.h"

#include "core/signature.h"
#include "kernels/base/digest.h"
#include "kernels/base/preemption.h"

namespace tensord {
namespace {

constexpr double kMultiplyAddsPerByte = 4;
// Keeps `bytes` from overflowing: a client may validate a call that is too large ever to run.
constexpr int64_t kMostBytes = int64_t{1} << 50;

uint64_t ShortDigest(const std::string& bytes) {
  return std::stoull(Digest({bytes}).substr(0, 16), nullptr, 16);
}

}  // namespace

Partition::Partition(Subgraph subgraph, IsaSet isa, const Weights& weights)
    : graph(std::move(subgraph.graph)),
      tensors(std::move(subgraph.tensors)),
      cpu(graph, isa, weights),
      cpu_kernel(JoinKernels(cpu.kernels())),
      payer(weights),
      gpu_support(std::move(subgraph.gpu_support)) {
  bytes = static_cast<int64_t>(
      std::min<double>(cpu.multiply_adds() / kMultiplyAddsPerByte, kMostBytes));
  for (int stage = 0; stage < cpu.num_stages(); ++stage)
    stage_windows.push_back(cpu.num_windows(stage));
  std::string any_shape;
  std::string shapes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    PreemptionPoint();
    AppendBytes(any_shape, cpu.kernels()[i], Signature(node.attributes));
    for (const std::vector<int>* values : {&node.inputs, &node.outputs}) {
      for (const int value : *values) {
        bytes = std::min(bytes + graph.values[value].dense_size(), kMostBytes);
        shapes += graph.values[value].Signature();
      }
    }
  }
  family = ShortDigest(any_shape);
  key = ShortDigest(any_shape + shapes);
  if (gpu_support.ok()) return;
  graph.values = std::vector<TensorInfo>();
  for (Node& node : graph.nodes) node = {.op = node.op, .name = std::move(node.name)};
}

std::string JoinKernels(std::span<const std::string> kernels) {
  constexpr size_t kMost = 400;
  std::string joined;
  for (const std::string& kernel : kernels) {
    if (joined.size() + kernel.size() > kMost) return joined.empty() ? kernel : joined + " ...";
    joined += joined.empty() ? kernel : " " + kernel;
  }
  return joined;
}

}  // namespace tensord
