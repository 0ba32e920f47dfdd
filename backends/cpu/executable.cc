#include "backends/cpu/executable.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "kernels/base/preemption.h"

namespace tensord {

CpuSequence::CpuSequence(const Sequence& sequence, IsaSet isa, const Weights& weights)
    : sequence_(sequence) {
  std::vector<int64_t> scratch_bytes;
  int64_t stage_bytes = 0;
  for (int i = 0; i < std::ssize(sequence.steps); ++i) {
    const Step& step = sequence.steps[i];
    PreemptionPoint();
    const StepCall step_call(sequence, step, sequence.values);
    const Call call = step_call.call(weights);
    CpuPlan plan = step.op->plan_cpu(call, isa);
    for (const Call::Source& source : call.sources) {
      if (source.constant == nullptr || source.packed) continue;
      constants_read_.push_back(source.constant);
      pins_.push_back(source.constant->Pin());
    }
    int64_t bytes = 256;  // Starting a pass costs about as much as reading these.
    for (const int value : step.inputs)
      bytes += std::min(sequence.values[value].dense_size(), kWindowBytes);
    for (CpuPass& pass : plan.passes) {
      const int64_t windows = pass.window.CountTiles(pass.grain);
      if (windows == 0 || ++num_passes_ > kMaxPasses) continue;
      if (windows > 1 || stages_.empty() || stages_.back().windows > 1 ||
          stage_bytes + bytes > kWindowBytes) {
        stages_.push_back({passes_.size(), passes_.size(), windows});
        stage_bytes = 0;
      }
      stage_bytes += bytes;
      ++stages_.back().end;
      passes_.push_back({i, std::move(pass)});
    }
    kernels_.push_back(std::move(plan.kernel));
    scratch_bytes.push_back(plan.scratch_bytes);
  }
  layout_ = WorkLayout(sequence, scratch_bytes);
}

void CpuSequence::RunWindow(int stage, int64_t window, std::span<const HostTensor> tensors,
                            std::byte* work) const {
  const auto [begin, end, windows] = stages_[stage];
  for (size_t i = begin; i < end; ++i) {
    const CpuPass& pass = passes_[i].work;
    if (windows == 1) {
      Run(passes_[i], pass.window, tensors, work);
    } else {
      Run(passes_[i], pass.window.Tile(window, pass.grain), tensors, work);
    }
  }
}

void CpuSequence::Run(const Pass& pass, const Window& window, std::span<const HostTensor> tensors,
                      std::byte* work) const {
  const Step& step = sequence_.steps[pass.step];
  absl::InlinedVector<std::byte*, 8> memory;
  for (const std::vector<int>* values : {&step.inputs, &step.outputs}) {
    for (const int value : *values) {
      const Constant* constant = sequence_.constant(value);
      memory.push_back(constant != nullptr             ? const_cast<std::byte*>(constant->data())
                       : sequence_.is_temporary(value) ? work + layout_.values[value]
                                                       : tensors[value].data());
    }
  }
  const std::span<std::byte* const> all(memory.data(), memory.size());
  const CpuOperands operands = {all.first(step.inputs.size()), all.subspan(step.inputs.size()),
                                work + layout_.scratch[pass.step]};
  pass.work.run(operands, window);
}

}  // namespace tensord
