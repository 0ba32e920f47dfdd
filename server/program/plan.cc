#include "server/program/plan.h"

#include <algorithm>

#include "core/errors.h"
#include "kernels/call.h"
#include "server/program/route.h"

namespace tensord {
namespace {

// Zero strides let a few bytes describe endless work.
constexpr int64_t kMaxBroadcastBytes = int64_t{4} << 30;
// Keeps the sum of a program's temporaries from overflowing.
constexpr int64_t kMaxValueBytes = int64_t{1} << 46;

StatusOr<TensorInfo> BindInput(const TensorInfo& given, const std::optional<TensorInfo>& declared) {
  TD_ASSIGN_OR_RETURN(TensorInfo info, given.PlacedAt(0));
  if (info.dense_size() > std::max(info.total_size(), kMaxBroadcastBytes)) {
    return InvalidArgument(
        "%s repeats %d bytes of memory into %d; a broadcast may describe at most %d",
        info.ToString(), info.total_size(), info.dense_size(), kMaxBroadcastBytes);
  }
  if (!declared) return info;
  if (info.dtype() != declared->dtype() || info.channels() != declared->channels() ||
      !TensorInfo(*declared).Bind(info.shape()).ok()) {
    return InvalidArgument("it is %s; the program declares %s", info.ToString(),
                           declared->ToString());
  }
  if (declared->quantization()) {
    if (info.quantization() && info.quantization() != declared->quantization()) {
      return InvalidArgument(
          "its scale and zero point differ from those that the program declares");
    }
    TD_RETURN_IF_ERROR(info.SetQuantization(declared->quantization()));
  }
  if (declared->layout() == Layout::kNhwc) info.set_layout(Layout::kNhwc);
  return info;
}

}  // namespace

StatusOr<std::vector<TensorInfo>> InferValues(const CheckedProgram& program,
                                              std::span<const TensorInfo> inputs) {
  if (inputs.size() != program.inputs.size()) {
    return InvalidArgument(
        "%s was given %d inputs; it takes %d",
        program.is_operator ? program.steps[0].op->description.name : "the program", inputs.size(),
        program.inputs.size());
  }
  std::vector<TensorInfo> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    StatusOr<TensorInfo> bound = BindInput(inputs[i], program.inputs[i]);
    if (!bound.ok()) return bound.status().In(program.InputName(i));
    values.push_back(*std::move(bound));
  }
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    std::vector<TensorInfo> operands;
    for (const int value : step.inputs) operands.push_back(values[value]);
    StatusOr<std::vector<TensorInfo>> results = InferOutputs(*step.op, step.attributes, operands);
    if (!results.ok())
      return program.is_operator ? results.status()
                                 : results.status().In(absl::StrFormat("node %d", i));
    for (TensorInfo& result : *results) {
      if (result.total_size() > kMaxValueBytes) {
        return InvalidArgument("%s: its result %s has %d bytes; it may have at most 2^46",
                               step.op->description.name, result.ToString(), result.total_size());
      }
      values.push_back(std::move(result));
    }
  }
  return values;
}

Status Plan::CheckOutputs(std::span<const TensorInfo> given) const {
  if (given.empty()) return {};
  if (given.size() != outputs().size()) {
    return InvalidArgument("%s: %d outputs were given; it must be %d, or none",
                           program->OutputName(0), given.size(), outputs().size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (const Status status = CheckOutput(given[i], outputs()[i]); !status.ok())
      return status.In(program->OutputName(i));
  }
  return {};
}

StatusOr<Plan> Plan::Make(std::shared_ptr<const CheckedProgram> program,
                          std::span<const TensorInfo> inputs, std::span<const TensorInfo> outputs,
                          IsaSet isa) {
  TD_ASSIGN_OR_RETURN(std::vector<TensorInfo> values, InferValues(*program, inputs));
  Plan plan = {.program = std::move(program),
               .tensors = {values.begin(), values.begin() + std::ssize(inputs)}};
  for (const int value : plan.program->outputs) plan.tensors.push_back(values[value]);
  TD_RETURN_IF_ERROR(plan.CheckOutputs(outputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_dense()) continue;
    TensorInfo& value = values[plan.program->outputs[i]];
    TD_ASSIGN_OR_RETURN(TensorInfo placed, outputs[i].PlacedAt(0));
    placed.set_layout(value.layout());
    TD_RETURN_IF_ERROR(placed.SetQuantization(value.quantization()));
    plan.tensors[inputs.size() + i] = value = std::move(placed);
  }
  plan.route = MakeRoute(*plan.program, values, isa);
  return plan;
}

}  // namespace tensord
