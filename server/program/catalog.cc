#include "server/program/catalog.h"

#include <algorithm>
#include <set>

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

StatusOr<std::shared_ptr<const CheckedProgram>> Catalog::Prepare(uint64_t user,
                                                                 const Graph& graph) {
  TD_ASSIGN_OR_RETURN(CheckedProgram program, CheckedProgram::FromGraph(graph));
  std::vector<TensorInfo> declared;
  for (const std::optional<TensorInfo>& input : program.inputs) {
    if (input && !input->is_dynamic()) declared.push_back(*input);
  }
  if (declared.size() == program.inputs.size())
    TD_RETURN_IF_ERROR(InferValues(program, declared).status());

  const std::string name = program.name;
  const int64_t weight = WeightOf(program);
  if (const int64_t most = std::min(limits_.programs_for_user, limits_.programs_in_all);
      weight > most) {
    return Error(StatusCode::kResourceExhausted,
                 "the setting max-program-nodes%s is %d, and the program counts as %d",
                 most == limits_.programs_for_user ? "-per-user" : "", most, weight);
  }
  auto held = std::make_shared<const CheckedProgram>(std::move(program));
  const MutexLock lock(mutex_);
  for (auto& [other, programs] : programs_) {
    if (const auto* equal = programs.Find(name)) held = *equal;
  }
  programs_.try_emplace(user, limits_.programs_for_user).first->second.Insert(name, held, weight);
  while (ProgramNodes() > limits_.programs_in_all) {
    // The new program stays.
    const auto spare = [&](const auto& entry) {
      return entry.second.weight() - (entry.first == user ? weight : 0);
    };
    const auto heaviest = std::ranges::max_element(programs_, {}, spare);
    heaviest->second.DropOldest();
    if (heaviest->second.entries().empty()) programs_.erase(heaviest);
  }
  return held;
}

int64_t Catalog::ProgramNodes() const {
  int64_t nodes = 0;
  for (const auto& [user, programs] : programs_) nodes += programs.weight();
  return nodes;
}

StatusOr<std::shared_ptr<const CheckedProgram>> Catalog::Find(uint64_t user,
                                                              const std::string& name) {
  const MutexLock lock(mutex_);
  const auto own = programs_.find(user);
  if (const auto* found = own != programs_.end() ? own->second.Find(name) : nullptr) return *found;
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
  std::set<const CheckedProgram*> distinct;
  for (const auto& [user, programs] : programs_) {
    for (const Programs::Entry& entry : programs.entries()) distinct.insert(entry.value.get());
  }
  counters["programs"] = std::ssize(distinct);
  counters["program_nodes"] = ProgramNodes();
  counters["plans"] = std::ssize(plans_.entries());
}

}  // namespace tensord
