#include "kernels/cpu/sequence.h"

#include "absl/container/inlined_vector.h"

namespace tensord {

CpuSequence::CpuSequence(const Sequence& sequence, IsaSet isa) : sequence_(sequence) {
  std::vector<int64_t> scratch_bytes;
  for (int i = 0; i < std::ssize(sequence.steps); ++i) {
    const Step& step = sequence.steps[i];
    CpuPlan plan = WithCall(step, sequence.values,
                            [&](const Call& call) { return step.op->plan_cpu(call, isa); });
    for (CpuPass& pass : plan.passes) {
      const int64_t windows = pass.window.CountTiles(pass.grain);
      if (windows > 0) stages_.push_back({i, std::move(pass), windows});
    }
    kernels_.push_back(std::move(plan.kernel));
    scratch_bytes.push_back(plan.scratch_bytes);
  }
  layout_ = WorkLayout(sequence, scratch_bytes);
}

void CpuSequence::RunWindow(int stage, int64_t window, std::span<const HostTensor> tensors,
                            std::byte* work) const {
  const auto& [index, pass, windows] = stages_[stage];
  const Step& step = sequence_.steps[index];
  absl::InlinedVector<std::byte*, 8> memory;
  for (const std::vector<int>* values : {&step.inputs, &step.outputs}) {
    for (const int value : *values) {
      memory.push_back(sequence_.is_temporary(value) ? work + layout_.values[value]
                                                     : tensors[value].data());
    }
  }
  const std::span<std::byte* const> all(memory.data(), memory.size());
  const CpuOperands operands = {all.first(step.inputs.size()), all.subspan(step.inputs.size()),
                                work + layout_.scratch[index]};
  if (windows == 1) return pass.run(operands, pass.window);
  pass.run(operands, pass.window.Tile(window, pass.grain));
}

}  // namespace tensord
