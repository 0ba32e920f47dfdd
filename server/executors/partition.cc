#include "server/executors/partition.h"

#include "backends/opencl/executable.h"
#include "core/signature.h"
#include "kernels/base/digest.h"
#include "kernels/base/preemption.h"

namespace tensord {
namespace {

constexpr int64_t kMultiplyAddsPerByte = 4;

uint64_t ShortDigest(const std::string& bytes) {
  return std::stoull(Digest({bytes}).substr(0, 16), nullptr, 16);
}

}  // namespace

Segment::Segment(Sequence steps, IsaSet isa, const Weights& weights)
    : sequence(std::move(steps)),
      cpu(sequence, isa, weights),
      cpu_kernel(JoinKernels(cpu.kernels())),
      payer(weights) {
  for (int stage = 0; stage < cpu.num_stages(); ++stage)
    stage_windows.push_back(cpu.num_windows(stage));
  std::string any_shape;
  std::string shapes;
  for (size_t i = 0; i < sequence.steps.size(); ++i) {
    const Step& step = sequence.steps[i];
    PreemptionPoint();
    const StatusOr<GpuPlan> plan = GpuSequence::TrialPlan(sequence, step);
    if (gpu_support.ok()) gpu_support = plan.status();
    if (plan.ok()) bytes += plan->multiply_adds / kMultiplyAddsPerByte;
    AppendBytes(any_shape, cpu.kernels()[i], Signature(step.attributes));
    for (const std::vector<int>* values : {&step.inputs, &step.outputs}) {
      for (const int value : *values) {
        constexpr int64_t kMost = int64_t{1}
                                  << 50;  // A call may be validated that could never run.
        bytes = std::min(bytes + sequence.values[value].dense_size(), kMost);
        shapes += sequence.values[value].Signature();
      }
    }
  }
  family = ShortDigest(any_shape);
  key = ShortDigest(any_shape + shapes);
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
