#include "server/program/program_cache.h"

#include <algorithm>
#include <set>

#include "core/errors.h"
#include "core/signature.h"
#include "core/text.h"
#include "server/program/flow_shapes.h"

namespace tensord {
namespace {

// Loads of up to this many bytes wait for no others.
constexpr int64_t kSmallLoadBytes = int64_t{256} << 10;
// The most forms of its shapes for which a program keeps the work of the fusion passes.
constexpr size_t kMostForms = 8;

std::string KeyOf(const CheckedProgram& program, std::span<const TensorInfo> inputs,
                  std::span<const TensorInfo> outputs, const ProgramCache::Variant& variant,
                  const std::optional<GpuLimits>& gpu) {
  std::string key = program.name;
  // A plan that was made before such a device was open would give it nodes that it cannot run.
  const bool lacks_long = gpu && !gpu->has_long;
  AppendBytes(key, inputs.size(), variant.isolates_nodes, lacks_long);
  for (const TensorInfo& input : inputs) AppendBytes(key, input.Signature());
  for (const Literal& literal : variant.bound)
    AppendBytes(key, literal.info.Signature(), literal.bytes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // The plan of a flow may take its outputs' shapes from those that are given.
    if (program.flow != nullptr) AppendBytes(key, outputs[i].Signature());
    if (!outputs[i].is_dense()) AppendBytes(key, i, outputs[i].strides());
  }
  return key;
}

}  // namespace

ProgramCache::ProgramCache(IsaSet isa, const Limits& limits, std::filesystem::path page_directory,
                           ExpectedGpu expected_gpu)
    : isa_(isa),
      limits_(limits),
      page_directory_(std::move(page_directory)),
      expected_gpu_(std::move(expected_gpu)),
      quota_(std::make_shared<WeightQuota>(limits.weights_for_user, limits.weights_in_all)),
      loading_(std::make_shared<MemoryQuota>(
          "weight-bytes", Limit{limits.weights_for_user, limits.weights_in_all})),
      models_(limits.programs_for_user, limits.programs_in_all),
      plans_(limits.plans) {}

void ProgramCache::DropPlans(const std::function<bool(const Plan&)>& doomed) {
  plans_.DropIf([&](const auto& entry) { return doomed(*entry.value); });
  EndHolds(doomed);
}

void ProgramCache::EndHolds(const std::function<bool(const Plan&)>& doomed) {
  for (const std::weak_ptr<PlanHold>& weak : holds_) {
    if (const std::shared_ptr<PlanHold> hold = weak.lock()) hold->EndIf(doomed);
  }
}

StatusOr<ProgramPtr> ProgramCache::Prepare(uint64_t user, const Graph& graph, const Fill& fill,
                                           Priority priority) {
  // Half-loaded programs cannot make room for each other, so no more begin than fit together.
  int64_t bytes = 0;
  const int64_t most_bytes = std::min(limits_.weights_for_user, limits_.weights_in_all);
  for (const Graph::Constant& constant : graph.constants)
    bytes += std::min(constant.info.dense_size(), most_bytes - bytes);
  std::shared_ptr<MemoryQuota::Claim> place;
  if (bytes > kSmallLoadBytes) {
    // Wait first for any model that the graph calls. Restoring that model needs room in `loading_`
    // too, so waiting with a claim held could deadlock.
    for (const Graph::Node& node : graph.nodes) {
      if (node.op.starts_with(kModelPrefix))
        (void)models_.Find(node.op.substr(kModelPrefix.size()));
    }
    TD_ASSIGN_OR_RETURN(
        place, loading_->Take({{user}, priority, bytes, fill != nullptr}, [] { return Status(); }));
  }
  const auto usage = std::make_shared<ProgramUsage>();
  const Weights weights = WeightsOf(std::make_shared<Demand>(Demand{.user = user, .usage = usage}));
  const auto load = [&](const Graph::Constant& constant) -> StatusOr<ConstantPtr> {
    // A constant is charged only once it is read and proves not to be a duplicate. One that could
    // never fit is refused before it is read.
    if (const int64_t size = constant.info.dense_size(); !limits_.HaveRoomFor(size))
      return quota_->Take(user, size).status();
    const auto copy = [&constant](std::span<std::byte> bytes) {
      std::copy_n(constant.data.get(), bytes.size(), bytes.begin());
      return Status();
    };
    return weights.Load(constant.info.dense_size(), fill ? fill : copy);
  };
  TD_ASSIGN_OR_RETURN(
      CheckedProgram program,
      CheckedProgram::FromGraph(graph, {load, std::bind_front(&ModelRegistry::Find, &models_)}));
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
    RecordOf(*held, usage);
  }
  std::vector<TensorInfo> declared;
  for (const std::optional<TensorInfo>& input : held->inputs) {
    if (input && !input->is_dynamic()) declared.push_back(*input);
  }
  if (declared.size() == held->inputs.size())
    TD_RETURN_IF_ERROR(PlanFor(user, held, declared, {}).status());
  const MutexLock lock(mutex_);
  // The program is not cached if a model that it includes has been replaced meanwhile.
  if (!std::ranges::all_of(models, std::bind_front(&ModelRegistry::Has, &models_))) return held;
  RecordOf(*held, usage);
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

int64_t ProgramCache::ProgramNodes() const {
  int64_t nodes = 0;
  for (const auto& [user, programs] : programs_) nodes += programs.weight();
  return nodes;
}

StatusOr<ProgramPtr> ProgramCache::Find(uint64_t user, const std::string& name) {
  const MutexLock lock(mutex_);
  const auto own = programs_.find(user);
  if (const auto* found = own != programs_.end() ? own->second.Find(name) : nullptr) return *found;
  return Error(StatusCode::kNotFound, "this user has no prepared program %s; prepare it again",
               Quoted(name));
}

StatusOr<std::shared_ptr<const Plan>> ProgramCache::PlanFor(
    uint64_t user, const ProgramPtr& program, std::span<const TensorInfo> inputs,
    std::span<const TensorInfo> outputs, Priority priority, const Variant& variant) {
  const std::string key = KeyOf(*program, inputs, outputs, variant, expected_gpu_());
  std::shared_ptr<const Plan> plan;
  {
    const MutexLock lock(mutex_);
    if (const auto* found = plans_.Find(key)) plan = *found;
  }
  if (plan != nullptr) {
    TD_RETURN_IF_ERROR(plan->CheckOutputs(outputs));
    return plan;
  }
  if (program->flow != nullptr)
    return MakeFlowPlan(user, program, key, inputs, outputs, priority, variant);
  const auto count = [this](int change) {
    const MutexLock lock(mutex_);
    planning_ += change;
  };
  count(1);
  StatusOr<PlanPtr> made = MakePlan(user, program, key, inputs, outputs, priority, variant);
  count(-1);
  return made;
}

std::shared_ptr<const Plan> ProgramCache::FindPlan(const CheckedProgram& program,
                                                   std::span<const TensorInfo> inputs,
                                                   const Variant& variant) {
  const std::string key = KeyOf(program, inputs, {}, variant, expected_gpu_());
  const MutexLock lock(mutex_);
  const PlanPtr* found = plans_.Find(key);
  return found != nullptr ? *found : nullptr;
}

StatusOr<ProgramCache::PlanPtr> ProgramCache::MakeFlowPlan(uint64_t user, const ProgramPtr& program,
                                                           const std::string& key,
                                                           std::span<const TensorInfo> inputs,
                                                           std::span<const TensorInfo> outputs,
                                                           Priority priority,
                                                           const Variant& variant) {
  Plan plan = {.program = program, .key = key, .payer = user};
  TD_ASSIGN_OR_RETURN(plan.tensors, BindInputs(*program, inputs));
  FlowShapes shapes(*program, [&](const ProgramPtr& segment, auto infos, auto bound) {
    return PlanFor(user, segment, infos, {}, priority, {bound, variant.isolates_nodes});
  });
  for (int i = 0; i < std::ssize(inputs); ++i) shapes[i] = {plan.tensors[i]};
  TD_ASSIGN_OR_RETURN(const std::vector<FlowShapes::Fact> results, shapes.Follow(*program->flow));
  std::vector<TensorInfo> wanted;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::optional<TensorInfo>& info = results[i].info;
    plan.shapes_depend_on_data = plan.shapes_depend_on_data || !info;
    const bool is_given = i < outputs.size() && !outputs[i].is_dynamic();
    wanted.push_back((info ? *info : is_given ? outputs[i] : TensorInfo()).Packed());
  }
  if (!plan.shapes_depend_on_data || !outputs.empty()) {
    TD_ASSIGN_OR_RETURN(wanted, PlaceOutputs(*program, outputs, std::move(wanted)));
    plan.tensors.insert(plan.tensors.end(), wanted.begin(), wanted.end());
  }
  plan.weight = 8 + std::ssize(plan.tensors) + std::ssize(key) / 128;
  const MutexLock lock(mutex_);
  plan.program_usage = RecordOf(*program).usage;
  const auto made = std::make_shared<const Plan>(std::move(plan));
  return plans_.Insert(key, made, made->weight);
}

StatusOr<ProgramCache::PlanPtr> ProgramCache::MakePlan(uint64_t user, const ProgramPtr& program,
                                                       const std::string& key,
                                                       std::span<const TensorInfo> inputs,
                                                       std::span<const TensorInfo> outputs,
                                                       Priority priority, const Variant& variant) {
  constexpr int kMostAttempts = 8;
  for (int attempt = 1;; ++attempt) {
    if (attempt > 1) AwaitOtherPlanners();
    const auto demand = std::make_shared<Demand>(
        Demand{user, program->whole, true, priority == Priority::kRealtime});
    std::vector<std::shared_ptr<const FusedProgram>> fused;
    if (!program->is_operator) {
      const MutexLock lock(mutex_);
      demand->usage = RecordOf(*program).usage;
      fused = FusedFor(*program);
    }
    StatusOr<Plan> made = Plan::Make(
        program, inputs, outputs,
        {isa_, WeightsOf(demand), expected_gpu_(), variant.isolates_nodes, variant.bound, fused});
    for (size_t i = 0; made.ok() && i < made->execution.partitions.size(); ++i) {
      for (const Constant* constant : made->execution.partitions[i]->cpu.constants_read()) {
        if (!constant->is_in_file()) continue;
        // Without room the plan still runs, reading from the file, and `demand` records the
        // refusal.
        (void)WithRoom(*demand, constant->size(), Weights::Need::kRequired,
                       [&] { return quota_->PageIn(constant->lease(), user); });
      }
    }
    const bool is_new = made.ok() && std::ranges::count(fused, made->fused) == 0;
    PlanPtr plan;
    bool has_packed = false;
    {
      const MutexLock lock(mutex_);
      demand->is_planning = false;
      planners_.erase(demand->ticket);
      if (demand->gave_way && attempt < kMostAttempts) continue;
      TD_RETURN_IF_ERROR(made.status());
      // A plan keeps its program, which only the first of a form need count.
      made->weight += (is_new ? program->CountNodes() : 0) + std::ssize(key) / 128;
      made->key = key;
      made->payer = user;
      made->program_usage = demand->usage;
      made->shortage = std::exchange(demand->refusal, {});
      // The passes may have done less for want of room.
      if (is_new && made->fused != nullptr && made->shortage.ok()) {
        auto& forms = RecordOf(*program).fused[program->name];
        forms.insert(forms.begin(), made->fused);
        forms.resize(std::min(forms.size(), kMostForms));
      }
      demand->gave_way = false;
      has_packed = is_new || demand->taken > kSmallLoadBytes;
      plan = std::make_shared<const Plan>(*std::move(made));
      demand->plan = plan;
      NotePlanned(*plan);
      plan = plans_.Insert(key, plan, plan->weight);
      if (program->whole != program->name) TrimSegmentPlans(*plan);
    }
    if (has_packed) PageOutPacked(*plan);
    return plan;
  }
}

std::shared_ptr<PlanHold> ProgramCache::Hold(uint64_t user, std::shared_ptr<const Plan> plan) {
  if (plan->program->is_operator) return std::make_shared<PlanHold>(std::move(plan));
  const MutexLock lock(mutex_);
  if (holds_.size() >= sweep_holds_at_) {
    std::erase_if(holds_, [](const auto& hold) { return hold.expired(); });
    sweep_holds_at_ = 2 * holds_.size() + 64;
  }
  const std::string& name = plan->program->name;
  const auto own = programs_.find(user);
  const bool kept =
      (own != programs_.end() && own->second.Find(name) != nullptr) || models_.Has(name);
  auto hold = std::make_shared<PlanHold>(kept ? plan : nullptr);
  holds_.push_back(hold);
  return hold;
}

Status ProgramCache::Publish(uint64_t user, const ModelDescription& description) {
  ProgramPtr program;
  if (!description.program.empty()) {
    TD_ASSIGN_OR_RETURN(program, Find(user, description.program));
  }
  return Publish(user, description, program);
}

Status ProgramCache::Publish(uint64_t user, const ModelDescription& description,
                             const ProgramPtr& program) {
  TD_ASSIGN_OR_RETURN(const ProgramPtr old, program != nullptr
                                                ? models_.Publish(user, description, program)
                                                : models_.Withdraw(user, description.name));
  if (old == nullptr || old->name == description.program) return {};
  // Charge the weights of published models to users who still publish them. Otherwise a user could
  // publish another's model, and leave it on the other's quota for good.
  std::map<void*, std::set<uint64_t>> publishers;
  for (const auto& [owner, other] : models_.OwnersAndPrograms()) {
    for (const auto& weight : other->weights) publishers[weight.constant->lease()].insert(owner);
  }
  for (const auto& [lease, users] : publishers) quota_->PassOn(lease, users);

  // Drop all that includes the old program, so that its memory is freed and its callers look the
  // name up again.
  const auto holds_it = [&old](const ProgramPtr& other) {
    return other->whole == old->name || other->models.contains(old->name);
  };
  const MutexLock lock(mutex_);
  for (auto& [other, programs] : programs_)
    programs.DropIf([&](const Programs::Entry& entry) { return holds_it(entry.value); });
  std::erase_if(programs_, [](const auto& entry) { return entry.second.entries().empty(); });
  DropPlans([](const Plan& plan) { return !plan.shortage.ok(); });
  shortage_at_ = Time::min();
  const auto doomed = [&](const Plan& plan) { return holds_it(plan.program); };
  if (models_.Has(old->name)) {
    EndHolds(doomed);
  } else {
    DropPlans(doomed);
  }
  return {};
}

void ProgramCache::AddCounters(std::map<std::string, int64_t>& counters) {
  const MutexLock lock(mutex_);
  std::set<const CheckedProgram*> distinct;
  for (const auto& [user, programs] : programs_) {
    for (const Programs::Entry& entry : programs.entries()) distinct.insert(entry.value.get());
  }
  counters["programs"] = std::ssize(distinct);
  counters["program_nodes"] = ProgramNodes();
  counters["weight_bytes"] = quota_->held();
  counters["paged_weight_bytes"] = quota_->paged_out();
  counters["waiting_for_memory"] += loading_->waiting();
  counters["weight_evictions"] = evictions_;
  counters["plans"] = std::ssize(plans_.entries());
}

}  // namespace tensord
