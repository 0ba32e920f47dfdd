#include "server/program/model_registry.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

constexpr size_t kLongestName = 64;
// A description counts as one node for this many bytes. With the limit on nodes, that keeps the
// list of all models within one reply.
constexpr int64_t kTextBytesPerNode = 24;

Status CheckSpelling(const std::string& name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  if (!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, allowed)) return {};
  return InvalidArgument("the name is %s; it must be 1 to %d letters, digits, '_' and '-'",
                         Quoted(name), kLongestName);
}

Status CheckDescription(const ModelDescription& description, const CheckedProgram& program) {
  TD_RETURN_IF_ERROR(CheckSpelling(description.name));
  std::vector<bool> described(program.outputs.size());
  bool sound = description.inputs.size() == program.inputs.size() &&
               description.outputs.size() <= described.size();
  for (size_t i = 0; sound && i < description.outputs.size(); ++i) {
    described[i] = true;
    const std::optional<int> count = description.outputs[i].count_output;
    if (!count) continue;
    sound = *count >= std::ssize(description.outputs) && *count < std::ssize(described);
    if (sound) described[*count] = true;
  }
  if (sound && std::ranges::count(described, false) == 0) return {};
  return InvalidArgument(
      "the description has %d inputs and %d outputs; with their counts, they must be the "
      "program's %d and %d",
      description.inputs.size(), description.outputs.size(), program.inputs.size(),
      program.outputs.size());
}

int64_t NodesOf(const ModelDescription& description) {
  constexpr int64_t kFixed = 16;  // For a string's or an extent's own record.
  int64_t bytes = 256;
  for (const std::string& note : description.notes) bytes += kFixed + std::ssize(note);
  for (const auto& [key, value] : description.metadata.custom)
    bytes += 2 * kFixed + std::ssize(key) + std::ssize(value);
  for (const auto* ports : {&description.inputs, &description.outputs}) {
    for (const ModelDescription::Port& port : *ports) {
      bytes += (1 + kMaxRank) * kFixed + std::ssize(port.name);
      for (const std::string& name : port.extent_names) bytes += std::ssize(name);
    }
  }
  return bytes / kTextBytesPerNode;
}

}  // namespace

Status ModelRegistry::CheckOwner(uint64_t user, const std::string& name) const {
  const auto found = models_.find(name);
  if (found == models_.end() || user == 0 || found->second.owner == user) return {};
  return Error(StatusCode::kPermissionDenied,
               "the model %s was published by uid %d; only that user or root may change it",
               Quoted(name), found->second.owner);
}

Status ModelRegistry::Missing(const std::string& name) const {
  const auto name_of = [](std::string* out, const auto& entry) { *out += entry.first; };
  return Error(StatusCode::kNotFound, "no model is published as %s; %s", Quoted(name),
               models_.empty() ? "`tensorctl load` publishes one"
                               : "the models are " + absl::StrJoin(models_, ", ", name_of));
}

Status ModelRegistry::CheckRoom(uint64_t user, const ModelDescription& description,
                                const CheckedProgram& program) {
  TD_RETURN_IF_ERROR(CheckDescription(description, program));
  const int64_t nodes = program.CountNodes() + NodesOf(description);
  const MutexLock lock(mutex_);
  return CheckRoomLocked(user, description.name, nodes);
}

Status ModelRegistry::CheckRoomLocked(uint64_t user, const std::string& name, int64_t nodes) const {
  TD_RETURN_IF_ERROR(CheckOwner(user, name));
  int64_t own = nodes;
  int64_t all = nodes;
  for (const auto& [other, model] : models_) {
    if (other == name) continue;
    all += model.nodes;
    if (model.owner == user) own += model.nodes;
  }
  if (own > for_user_ || all > in_all_) {
    return Error(StatusCode::kResourceExhausted,
                 "the setting max-program-nodes%s is %d, and published models would count as %d",
                 own > for_user_ ? "-per-user" : "", own > for_user_ ? for_user_ : in_all_,
                 own > for_user_ ? own : all);
  }
  return {};
}

StatusOr<ProgramPtr> ModelRegistry::Publish(uint64_t user, ModelDescription description,
                                            ProgramPtr program) {
  TD_RETURN_IF_ERROR(CheckDescription(description, *program));
  description.weight_bytes = program->CountWeightBytes();
  const std::string name = description.name;
  const int64_t nodes = program->CountNodes() + NodesOf(description);
  const MutexLock lock(mutex_);
  TD_RETURN_IF_ERROR(CheckRoomLocked(user, name, nodes));
  restored_.NotifyAll();
  return std::exchange(models_[name], {user, nodes, std::move(description), std::move(program)})
      .program;
}

StatusOr<ProgramPtr> ModelRegistry::Withdraw(uint64_t user, const std::string& name) {
  const MutexLock lock(mutex_);
  if (!models_.contains(name)) return Missing(name);
  TD_RETURN_IF_ERROR(CheckOwner(user, name));
  return std::move(models_.extract(name).mapped().program);
}

Status ModelRegistry::CheckName(uint64_t user, const std::string& name) {
  TD_RETURN_IF_ERROR(CheckSpelling(name));
  const MutexLock lock(mutex_);
  return CheckOwner(user, name);
}

void ModelRegistry::Reserve(uint64_t owner, const std::string& name) {
  const MutexLock lock(mutex_);
  models_[name] = {owner, 0, {name}, nullptr};
}

void ModelRegistry::GiveUpRestoring(const std::string& name, const Status& why) {
  const MutexLock lock(mutex_);
  models_.at(name).failure = why;
  restored_.NotifyAll();
}

StatusOr<const ModelRegistry::Model*> ModelRegistry::Await(const std::string& name) {
  auto found = models_.find(name);
  for (; found != models_.end() && found->second.is_pending(); found = models_.find(name))
    restored_.Wait(mutex_);
  if (found == models_.end()) return Missing(name);
  TD_RETURN_IF_ERROR(found->second.failure);
  return &found->second;
}

StatusOr<ProgramPtr> ModelRegistry::Find(const std::string& name) {
  const MutexLock lock(mutex_);
  TD_ASSIGN_OR_RETURN(const Model* model, Await(name));
  return model->program;
}

StatusOr<ModelDescription> ModelRegistry::Describe(const std::string& name) {
  const MutexLock lock(mutex_);
  TD_ASSIGN_OR_RETURN(const Model* model, Await(name));
  ModelDescription description = model->description;
  description.program = model->program->name;
  return description;
}

std::string ModelRegistry::NameOf(const std::string& program) {
  const MutexLock lock(mutex_);
  for (const auto& [name, model] : models_) {
    if (model.program != nullptr && model.program->name == program) return name;
  }
  return "";
}

std::vector<std::pair<uint64_t, ProgramPtr>> ModelRegistry::OwnersAndPrograms() {
  std::vector<std::pair<uint64_t, ProgramPtr>> all;
  const MutexLock lock(mutex_);
  for (const auto& [name, model] : models_) {
    if (model.program != nullptr) all.emplace_back(model.owner, model.program);
  }
  return all;
}

std::vector<ModelDescription> ModelRegistry::List() {
  std::vector<ModelDescription> descriptions;
  const MutexLock lock(mutex_);
  while (std::ranges::any_of(models_, [](const auto& entry) { return entry.second.is_pending(); }))
    restored_.Wait(mutex_);
  for (const auto& [name, model] : models_) {
    if (model.program != nullptr) descriptions.push_back(model.description);
  }
  return descriptions;
}

std::vector<Status> ModelRegistry::Failures() {
  std::vector<Status> failures;
  const MutexLock lock(mutex_);
  for (const auto& [name, model] : models_) {
    if (!model.failure.ok()) failures.push_back(model.failure);
  }
  return failures;
}

}  // namespace tensord
