#include "server/program/catalog.h"

#include "core/errors.h"
#include "core/signature.h"
#include "core/text.h"

namespace tensord {
namespace {

// Per-channel scales are the one part of a description that can be large.
int64_t ScalesWeight(const TensorInfo& info) {
  return info.quantization() ? std::ssize(info.quantization()->scales) / 16 : 0;
}

int64_t WeightOf(const CheckedProgram& program) {
  int64_t weight = 8 + std::ssize(program.steps) + std::ssize(program.inputs);
  for (const std::optional<TensorInfo>& input : program.inputs)
    weight += input ? ScalesWeight(*input) : 0;
  for (const Step& step : program.steps) weight += std::ssize(Signature(step.attributes)) / 1024;
  return weight;
}

}  // namespace

StatusOr<std::string> Catalog::Prepare(uint64_t user, const Graph& graph) {
  TD_ASSIGN_OR_RETURN(CheckedProgram program, CheckedProgram::FromGraph(graph));
  std::vector<TensorInfo> declared;
  for (const std::optional<TensorInfo>& input : program.inputs) {
    if (input && !input->is_dynamic()) declared.push_back(*input);
  }
  if (declared.size() == program.inputs.size())
    TD_RETURN_IF_ERROR(InferValues(program, declared).status());

  std::string name = program.name;
  const int64_t weight = WeightOf(program);
  Prepared prepared = {std::make_shared<const CheckedProgram>(std::move(program))};
  const MutexLock lock(mutex_);
  programs_.Insert(name, std::move(prepared), weight).users.insert(user);
  return name;
}

StatusOr<std::shared_ptr<const CheckedProgram>> Catalog::Find(uint64_t user,
                                                              const std::string& name) {
  const MutexLock lock(mutex_);
  const Prepared* found = programs_.Find(name);
  if (found != nullptr && found->users.contains(user)) return found->program;
  return Error(StatusCode::kNotFound, "this user has no prepared program %s; prepare it again",
               Quoted(name));
}

StatusOr<std::shared_ptr<const Plan>> Catalog::PlanFor(
    const std::shared_ptr<const CheckedProgram>& program, std::span<const TensorInfo> inputs,
    std::span<const TensorInfo> outputs) {
  std::string key = program->name;
  AppendBytes(key, inputs.size());
  for (const TensorInfo& input : inputs) AppendBytes(key, input.Signature());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is_dense()) AppendBytes(key, i, outputs[i].strides());
  }
  std::shared_ptr<const Plan> plan;
  {
    const MutexLock lock(mutex_);
    if (const auto* found = plans_.Find(key)) plan = *found;
  }
  if (plan != nullptr) {
    TD_RETURN_IF_ERROR(plan->CheckOutputs(outputs));
    return plan;
  }
  TD_ASSIGN_OR_RETURN(Plan made, Plan::Make(program, inputs, outputs, isa_));
  made.weight = WeightOf(*program) + std::ssize(key) / 256;
  plan = std::make_shared<const Plan>(std::move(made));
  const MutexLock lock(mutex_);
  return plans_.Insert(key, plan, plan->weight);
}

void Catalog::AddCounters(std::map<std::string, int64_t>& counters) {
  const MutexLock lock(mutex_);
  counters["programs"] = std::ssize(programs_.entries());
  counters["plans"] = std::ssize(plans_.entries());
}

}  // namespace tensord
