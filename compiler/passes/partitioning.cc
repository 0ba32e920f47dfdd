#include "compiler/passes/partitioning.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "backends/opencl/executable.h"
#include "compiler/arena.h"
#include "core/errors.h"
#include "kernels/base/preemption.h"

namespace tensord {
namespace {

class RouteBuilder {
 public:
  RouteBuilder(const Sequence& program, std::vector<IndexCheck> checks, IsaSet isa,
               const Weights& weights)
      : program_(program),
        values_(program.values),
        isa_(isa),
        weights_(weights),
        sources_(values_.size()),
        last_reader_(values_.size()) {
    int next = program.num_inputs + program.num_outputs - 2 * static_cast<int>(checks.size());
    for (int i = 0; i < next; ++i) sources_[i] = {i};
    for (IndexCheck& check : checks) {
      for (int64_t* offset : {&check.least, &check.greatest}) {
        *offset = crossing_.Allocate(values_[next].total_size());
        sources_[next++] = {.arena_offset = *offset};
      }
    }
    route_.index_checks = std::move(checks);
    for (size_t i = 0; i < program.steps.size(); ++i) {
      for (const int value : program.steps[i].inputs) last_reader_[value] = i;
    }
  }

  // Adds steps [begin, end).
  Status AddLeg(size_t begin, size_t end) {
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> temporaries;
    std::vector<int> constants;
    std::unordered_map<int, int> numbers;  // From the program's values to the segment's.
    for (size_t i = begin; i < end; ++i) {
      for (const int value : program_.steps[i].inputs) {
        if (numbers.emplace(value, 0).second)
          (program_.constant(value) != nullptr ? constants : inputs).push_back(value);
      }
      for (const int value : program_.steps[i].outputs) {
        numbers.emplace(value, 0);
        if (!sources_[value] && last_reader_[value] >= end) {
          sources_[value] = {.arena_offset = crossing_.Allocate(values_[value].total_size())};
        }
        (sources_[value] ? outputs : temporaries).push_back(value);
      }
    }

    Sequence sequence = {.num_inputs = static_cast<int>(inputs.size()),
                         .num_outputs = static_cast<int>(outputs.size())};
    Route::Leg& leg = route_.legs.emplace_back();
    for (const std::vector<int>* group : {&inputs, &outputs, &temporaries, &constants}) {
      for (const int value : *group) {
        numbers[value] = static_cast<int>(sequence.values.size());
        sequence.values.push_back(values_[value]);
        if (const std::optional<Route::Source>& source = sources_[value])
          leg.tensors.push_back(*source);
      }
    }
    for (const int value : constants)
      sequence.constants.push_back(program_.constants[value - program_.first_constant()]);
    for (size_t i = begin; i < end; ++i) {
      Step& step = sequence.steps.emplace_back(program_.steps[i]);
      for (int& value : step.inputs) value = numbers[value];
      for (int& value : step.outputs) value = numbers[value];
    }
    leg.segment = std::make_shared<const Segment>(std::move(sequence), isa_, weights_);
    if ((passes_ += leg.segment->cpu.num_passes()) > CpuSequence::kMaxPasses) {
      return Error(StatusCode::kResourceExhausted,
                   "the program needs over %d passes over its data; split it",
                   CpuSequence::kMaxPasses);
    }
    work_bytes_ = std::max(work_bytes_, leg.segment->cpu.work_bytes());

    for (const int value : inputs) {
      const Route::Source source = sources_[value].value_or(Route::Source());
      if (source.tensor < 0 && last_reader_[value] < end)
        crossing_.Free(source.arena_offset, values_[value].total_size());
    }
    return {};
  }

  Route Finish() {
    route_.crossing_bytes = crossing_.size();
    route_.arena_bytes = crossing_.size() + work_bytes_;
    return std::move(route_);
  }

 private:
  const Sequence& program_;
  const std::vector<TensorInfo>& values_;
  const IsaSet isa_;
  const Weights& weights_;
  std::vector<std::optional<Route::Source>> sources_;  // For the values that outlive their leg.
  std::vector<size_t> last_reader_;
  ArenaLayout crossing_;
  int64_t passes_ = 0;
  int64_t work_bytes_ = 0;
  Route route_;
};

}  // namespace

StatusOr<Route> MakeRoute(const Sequence& program, std::vector<IndexCheck> checks, IsaSet isa,
                          const Weights& weights) {
  RouteBuilder builder(program, std::move(checks), isa, weights);
  size_t begin = 0;
  bool on_gpu = false;
  for (size_t i = 0; program.steps.size() > 1 && i < program.steps.size(); ++i) {
    PreemptionPoint();
    const bool supported = GpuSequence::CheckSupported(program, program.steps[i]).ok();
    if (std::exchange(on_gpu, supported) != supported && i > 0)
      TD_RETURN_IF_ERROR(builder.AddLeg(std::exchange(begin, i), i));
  }
  TD_RETURN_IF_ERROR(builder.AddLeg(begin, program.steps.size()));
  return builder.Finish();
}

}  // namespace tensord
