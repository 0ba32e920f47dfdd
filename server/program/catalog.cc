#include "server/program/catalog.h"

#include <algorithm>
#include <set>
#include <thread>

#include "core/errors.h"
#include "core/signature.h"
#include "core/text.h"

namespace tensord {
namespace {

// How long a run in flight, or the OpenCL device, may hold weights that have been dropped.
constexpr std::chrono::milliseconds kReleaseWait{1500};
// After this long without a run, a ring is taken to have done with a plan.
constexpr std::chrono::seconds kIdle{2};

bool HasWeights(const Plan& plan) {
  return !plan.program->weights.empty() ||
         std::ranges::any_of(plan.route.legs, [](const Route::Leg& leg) {
           return !leg.segment->sequence.constants.empty();
         });
}

}  // namespace

Catalog::Catalog(IsaSet isa, const Limits& limits)
    : isa_(isa),
      limits_(limits),
      ledger_(std::make_shared<WeightLedger>(limits.weights_for_user, limits.weights_in_all)),
      models_(limits.programs_for_user, limits.programs_in_all),
      plans_(limits.plans) {}

Weights Catalog::WeightsOf(uint64_t user, const CheckedProgram* kept) {
  const auto take = [this, user, kept](int64_t bytes, Weights::Need /*need*/) {
    const bool could_fit = limits_.HaveRoomFor(bytes);
    auto until = std::chrono::steady_clock::time_point::min();
    while (true) {
      StatusOr<std::shared_ptr<void>> lease = ledger_->Take(user, bytes);
      if (lease.ok() || !could_fit) return lease;
      if (DropWeightsOf(ledger_->WhoShouldYield(user, bytes), kept) || DropWeightsOf(user, kept)) {
        until = std::chrono::steady_clock::now() + kReleaseWait;
      } else if (std::chrono::steady_clock::now() < until) {
        std::this_thread::sleep_for(kReleaseWait / 50);
      } else {
        return lease;
      }
    }
  };
  return {&store_, take};
}

template <typename Doomed>
bool Catalog::EndHolds(const Doomed& doomed) {
  bool any = false;
  for (const std::weak_ptr<PlanHold>& weak : holds_) {
    if (const std::shared_ptr<PlanHold> hold = weak.lock()) any = hold->EndIf(doomed) || any;
  }
  return any;
}

bool Catalog::DropWeightsOf(uint64_t user, const CheckedProgram* kept) {
  const auto used_before =
      kept != nullptr ? PlanHold::Clock::now() - kIdle : PlanHold::Clock::time_point::max();
  const MutexLock lock(mutex_);
  std::string name;  // Of the program that goes, if one does.
  const auto may_end = [&](uint64_t holder, const Plan& plan, PlanHold::Clock::time_point used) {
    return holder == user && used < used_before &&
           (name.empty() ? HasWeights(plan) : plan.program->name == name);
  };
  if (const auto own = programs_.find(user); own != programs_.end()) {
    const auto is_heavy = [&](const Programs::Entry& entry) {
      if (entry.value.get() != kept && !entry.value->weights.empty()) name = entry.key;
      return !name.empty();
    };
    if (own->second.DropIf(is_heavy, 1) > 0) {
      if (own->second.entries().empty()) programs_.erase(own);
      plans_.DropIf([&](const auto& entry) { return entry.value.plan->program->name == name; });
      EndHolds(may_end);
      return true;
    }
  }
  const auto is_own = [user](const auto& entry) {
    return entry.value.user == user && HasWeights(*entry.value.plan);
  };
  return plans_.DropIf(is_own, 1) > 0 || EndHolds(may_end);
}

StatusOr<ProgramPtr> Catalog::Prepare(uint64_t user, const Graph& graph, const Fill& fill) {
  const Weights weights = WeightsOf(user, nullptr);
  const auto load = [&](const Graph::Constant& constant) -> StatusOr<ConstantPtr> {
    // A constant is paid for when it proves new, but one that can never fit is not waited for.
    if (const int64_t size = constant.info.dense_size(); !limits_.HaveRoomFor(size))
      return ledger_->Take(user, size).status();
    const auto copy = [&constant](std::span<std::byte> bytes) {
      std::copy_n(constant.data.get(), bytes.size(), bytes.begin());
      return Status();
    };
    return weights.Load(constant.info.dense_size(), fill ? fill : copy);
  };
  TD_ASSIGN_OR_RETURN(
      CheckedProgram program,
      CheckedProgram::FromGraph(graph, {load, std::bind_front(&ModelShelf::Find, &models_)}));
  const std::string name = program.name;
  const std::set<std::string> models = program.models;
  const int64_t weight = program.CountNodes();
  if (const int64_t most = std::min(limits_.programs_for_user, limits_.programs_in_all);
      weight > most) {
    return Error(StatusCode::kResourceExhausted,
                 "the setting max-program-nodes%s is %d, and the program counts as %d",
                 most == limits_.programs_for_user ? "-per-user" : "", most, weight);
  }
  auto held = std::make_shared<const CheckedProgram>(std::move(program));
  {
    const MutexLock lock(mutex_);
    for (auto& [other, programs] : programs_) {
      if (const auto* equal = programs.Find(name)) held = *equal;
    }
  }
  std::vector<TensorInfo> declared;
  for (const std::optional<TensorInfo>& input : held->inputs) {
    if (input && !input->is_dynamic()) declared.push_back(*input);
  }
  if (declared.size() == held->inputs.size())
    TD_RETURN_IF_ERROR(PlanFor(user, held, declared, {}).status());
  const MutexLock lock(mutex_);
  // It may hold a model that has been replaced meanwhile.
  if (!std::ranges::all_of(models, std::bind_front(&ModelShelf::Has, &models_))) return held;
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

StatusOr<ProgramPtr> Catalog::Find(uint64_t user, const std::string& name) {
  const MutexLock lock(mutex_);
  const auto own = programs_.find(user);
  if (const auto* found = own != programs_.end() ? own->second.Find(name) : nullptr) return *found;
  return Error(StatusCode::kNotFound, "this user has no prepared program %s; prepare it again",
               Quoted(name));
}

StatusOr<std::shared_ptr<const Plan>> Catalog::PlanFor(uint64_t user, const ProgramPtr& program,
                                                       std::span<const TensorInfo> inputs,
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
    if (const auto* found = plans_.Find(key)) plan = found->plan;
  }
  if (plan != nullptr) {
    TD_RETURN_IF_ERROR(plan->CheckOutputs(outputs));
    return plan;
  }
  TD_ASSIGN_OR_RETURN(Plan made,
                      Plan::Make(program, inputs, outputs, isa_, WeightsOf(user, program.get())));
  made.weight += program->CountNodes() + std::ssize(key) / 256;
  plan = std::make_shared<const Plan>(std::move(made));
  const MutexLock lock(mutex_);
  return plans_.Insert(key, {plan, user}, plan->weight).plan;
}

std::shared_ptr<PlanHold> Catalog::Hold(uint64_t user, std::shared_ptr<const Plan> plan) {
  if (plan->program->is_operator) return std::make_shared<PlanHold>(user, std::move(plan));
  const MutexLock lock(mutex_);
  if (holds_.size() >= sweep_holds_at_) {
    std::erase_if(holds_, [](const auto& hold) { return hold.expired(); });
    sweep_holds_at_ = 2 * holds_.size() + 64;
  }
  const std::string& name = plan->program->name;
  const auto own = programs_.find(user);
  const bool kept =
      (own != programs_.end() && own->second.Find(name) != nullptr) || models_.Has(name);
  auto hold = std::make_shared<PlanHold>(user, kept ? plan : nullptr);
  holds_.push_back(hold);
  return hold;
}

Status Catalog::Publish(uint64_t user, const ModelDescription& description) {
  ProgramPtr program;
  if (!description.program.empty()) {
    TD_ASSIGN_OR_RETURN(program, Find(user, description.program));
  }
  TD_ASSIGN_OR_RETURN(const ProgramPtr old, program != nullptr
                                                ? models_.Publish(user, description, program)
                                                : models_.Withdraw(user, description.name));
  if (old == nullptr || old->name == description.program) return {};
  // Or a user could publish another's model, and leave it on the other's quota for good.
  std::map<void*, std::set<uint64_t>> publishers;
  for (const auto& [owner, other] : models_.OwnersAndPrograms()) {
    for (const auto& weight : other->weights) publishers[weight.constant->lease()].insert(owner);
  }
  for (const auto& [lease, users] : publishers) ledger_->PassOn(lease, users);

  // Its callers ask by name again, and its memory comes back.
  const auto holds_it = [&old](const ProgramPtr& other) {
    return other->name == old->name || other->models.contains(old->name);
  };
  const MutexLock lock(mutex_);
  for (auto& [other, programs] : programs_)
    programs.DropIf([&](const Programs::Entry& entry) { return holds_it(entry.value); });
  std::erase_if(programs_, [](const auto& entry) { return entry.second.entries().empty(); });
  EndHolds(
      [&](uint64_t /*user*/, const Plan& plan, auto /*used*/) { return holds_it(plan.program); });
  if (!models_.Has(old->name))
    plans_.DropIf([&](const auto& entry) { return holds_it(entry.value.plan->program); });
  return {};
}

void Catalog::AddCounters(std::map<std::string, int64_t>& counters) {
  const MutexLock lock(mutex_);
  std::set<const CheckedProgram*> distinct;
  for (const auto& [user, programs] : programs_) {
    for (const Programs::Entry& entry : programs.entries()) distinct.insert(entry.value.get());
  }
  counters["programs"] = std::ssize(distinct);
  counters["program_nodes"] = ProgramNodes();
  counters["weight_bytes"] = ledger_->held();
  counters["plans"] = std::ssize(plans_.entries());
}

}  // namespace tensord
