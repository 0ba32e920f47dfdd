#include "compiler/lowered_graph.h"

#include "compiler/arena.h"

namespace tensord {

StepCall::StepCall(const Sequence& sequence, const Step& step,
                   const std::vector<TensorInfo>& values)
    : step_(step) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const int value = step.inputs[i];
    inputs_.push_back(step.views.empty() ? values[value] : step.views[i].value_or(values[value]));
    sources_.push_back(
        {sequence.constant(value), value >= sequence.num_inputs + sequence.num_outputs});
  }
  for (const int value : step.outputs) outputs_.push_back(values[value]);
}

WorkLayout::WorkLayout(const Sequence& sequence, const std::vector<int64_t>& scratch_bytes)
    : values(sequence.values.size()) {
  std::vector<int> uses(sequence.values.size());
  for (const Step& step : sequence.steps) {
    for (const int value : step.inputs) ++uses[value];
  }
  ArenaLayout arena;
  const auto free_if_dead = [&](int value) {
    if (sequence.is_temporary(value) && uses[value] == 0) {
      arena.Free(values[value], sequence.values[value].total_size());
    }
  };
  for (size_t i = 0; i < sequence.steps.size(); ++i) {
    const Step& step = sequence.steps[i];
    for (const int value : step.outputs) {
      if (sequence.is_temporary(value))
        values[value] = arena.Allocate(sequence.values[value].total_size());
    }
    scratch.push_back(arena.Allocate(scratch_bytes[i]));
    arena.Free(scratch.back(), scratch_bytes[i]);
    for (const int value : step.inputs) {
      --uses[value];
      free_if_dead(value);
    }
    for (const int value : step.outputs) free_if_dead(value);
  }
  size = arena.size() > 0 ? arena.size() + ArenaLayout::kAlignment : 0;  // With slack.
}

}  // namespace tensord
