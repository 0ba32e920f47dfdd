// The part of the program cache that finds room for weights. A constant that has been packed is
// paged out to a file at once. For more room, what costs least goes first: other constants that no
// plan reads are paged out, then plans are dropped, and then programs.
#include <thread>

#include "core/errors.h"
#include "server/base/log.h"
#include "server/program/program_cache.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;

// How long a short run, or the OpenCL device, may hold weights that have been dropped.
constexpr Duration kReleaseWait = 1500ms;
// How long to wait for long runs and other planners, when there is nothing else to drop.
constexpr Duration kLongestWait = 60s;
constexpr Duration kPollPeriod = 2ms;
// How long a realtime run protects its plan, and an eviction or a shortage is remembered.
constexpr Duration kLately = 5min;
// Plans of one program share their weights, so dropping one for another seldom makes room.
constexpr Duration kSiblingIdleTime = 10s;
constexpr Duration kFirstRetry = 4s;
constexpr Duration kLogPeriod = 1min;

Time Now() { return std::chrono::steady_clock::now(); }

template <typename Test>
bool AnyPartition(const Plan& plan, Test test) {
  return std::ranges::any_of(plan.execution.partitions,
                             [&](const auto& partition) { return test(*partition); });
}

bool HasWeights(const Plan& plan) {
  return !plan.program->weights.empty() || AnyPartition(plan, [](const Partition& partition) {
    return !partition.graph.constants.empty();
  });
}

size_t HashOf(const Plan& plan) { return std::hash<std::string>()(plan.key); }

std::string LacksRoom(const Plan& plan) {
  return "a model has no room for its packed weights, so each call is slower: " +
         plan.shortage.message();
}

}  // namespace

Weights ProgramCache::WeightsOf(const std::shared_ptr<Demand>& demand) {
  const auto budget = [this, demand](int64_t bytes, Weights::Need need) {
    StatusOr<std::shared_ptr<void>> lease = std::shared_ptr<void>();
    const Status status = WithRoom(*demand, bytes, need, [&] {
      lease = quota_->Take(demand->user, bytes, demand->usage);
      return lease.status();
    });
    return status.ok() ? lease : status;
  };
  return {&store_, budget};
}

Status ProgramCache::WithRoom(Demand& demand, int64_t bytes, Weights::Need need,
                              const std::function<Status()>& take) {
  const bool required = need == Weights::Need::kRequired;
  const bool optional = need == Weights::Need::kOptional;
  {
    const MutexLock lock(mutex_);
    if (demand.gave_way) return demand.refusal;
    demand.taken += std::min(bytes, limits_.weights_in_all);
    if (demand.is_planning && demand.ticket == 0) planners_.insert(demand.ticket = ++tickets_);
    if (!required && last_eviction_ > Now() - kLately) return last_pressure_;
  }
  if (optional) {
    return quota_->CanSpare(demand.user, bytes)
               ? take()
               : Status(StatusCode::kResourceExhausted, "there is no room to spare");
  }
  const Time give_up = Now() + kLongestWait;
  Time released_by = Time::min();
  Status status;
  while (!(status = take()).ok() && limits_.HaveRoomFor(bytes)) {
    const std::vector<uint64_t> users = quota_->WhoShouldYield(demand.user, bytes);
    bool files_full = false;
    if (PageOut(users, files_full)) continue;
    if (!required) break;
    if (Now() >= released_by) {
      if (const Room room = Evict(demand, users, files_full); room != Room::kNone) {
        if (room == Room::kComing) released_by = Now() + kReleaseWait;
        const MutexLock lock(mutex_);
        ++evictions_;
        last_eviction_ = Now();
        last_pressure_ = status;
        continue;
      }
      if (Now() >= give_up || !ShouldWait(demand)) {
        status = take();  // What there was to wait for may just have ended.
        break;
      }
    }
    std::this_thread::sleep_for(kPollPeriod);
  }
  const MutexLock lock(mutex_);
  if (demand.is_planning && demand.refusal.ok()) demand.refusal = status;
  if (status.ok()) demand.gave_way = false;
  return status;
}

bool ProgramCache::PageOut(const std::vector<uint64_t>& users, bool& files_full) {
  const MutexLock lock(paging_);
  const std::vector<ConstantPtr> sources = store_.Sources();
  for (const uint64_t user : users) {
    for (const ConstantPtr& source : sources) {
      if (PageOut(*source, user, files_full)) return true;
    }
  }
  return false;
}

bool ProgramCache::PageOut(const Constant& source, uint64_t user, bool& files_full) {
  if (source.pinned() || !quota_->IsHeldBy(source.lease(), user)) return false;
  if (page_directory_.empty() || !quota_->HasFileRoomFor(source.lease())) {
    files_full = true;
    return false;
  }
  const StatusOr<bool> moved = source.PageOut(page_directory_);
  if (!moved.ok()) {
    LogSparingly(Severity::kWarning, "cannot page weights out: " + moved.status().message());
    files_full = true;
    return false;
  }
  if (*moved) quota_->NotePagedOut(source.lease());
  return *moved;
}

void ProgramCache::PageOutPacked(const Plan& plan) {
  std::set<const Constant*> own;
  for (const CheckedProgram::Weight& weight : plan.program->weights)
    own.insert(weight.constant.get());
  for (const auto& partition : plan.execution.partitions) {
    for (const ConstantPtr& constant : partition->graph.constants) own.insert(constant.get());
  }
  if (own.empty()) return;
  bool files_full = false;
  for (const ConstantPtr& source : store_.Sources()) {
    if (files_full) return;
    if (!own.contains(source.get())) continue;
    const MutexLock lock(paging_);
    // Planning may have read one that is in its file already. This lets those pages go again.
    if (source->is_in_file()) (void)source->PageOut(page_directory_);
    PageOut(*source, plan.payer, files_full);
  }
}

std::vector<ProgramCache::PlanPtr> ProgramCache::PlansWithWeights() {
  std::set<PlanPtr> all;
  for (const auto& entry : plans_.entries()) all.insert(entry.value);
  for (const std::weak_ptr<PlanHold>& weak : holds_) {
    if (const std::shared_ptr<PlanHold> hold = weak.lock()) all.insert(hold->Use());
  }
  std::erase_if(all, [](const PlanPtr& plan) { return plan == nullptr || !HasWeights(*plan); });
  return {all.begin(), all.end()};
}

ProgramCache::Room ProgramCache::Evict(const Demand& demand, const std::vector<uint64_t>& users,
                                       bool programs_first) {
  std::vector<PlanPtr> plans;  // The one that goes is freed after the lock is released.
  const MutexLock lock(mutex_);
  plans = PlansWithWeights();
  // Dropping a program frees nothing while it has a plan, or is published.
  std::set<std::string> spared = {demand.program};
  for (const PlanPtr& plan : plans) spared.insert(plan->program->whole);
  for (const auto& [owner, program] : models_.OwnersAndPrograms()) spared.insert(program->name);
  const PlanPtr own = demand.plan.lock();
  const Time lately = Now() - kLately;
  const Time sibling_idle = Now() - kSiblingIdleTime;
  for (const bool realtime : {false, true}) {
    // A plan can do without packed weights, so it does not take a more urgent one's.
    if (realtime && demand.is_planning && !demand.is_realtime) break;
    for (const uint64_t user : users) {
      if (programs_first && EvictProgram(user, spared)) return Room::kMade;
      const Plan* oldest = nullptr;
      for (const PlanPtr& plan : plans) {
        if (plan->payer != user || plan == own ||
            plan->usage->ran_realtime_since(lately) != realtime)
          continue;
        if (plan->program->whole == demand.program && plan->usage->last() > sibling_idle) continue;
        if (oldest == nullptr || plan->usage->last() < oldest->usage->last()) oldest = plan.get();
      }
      if (oldest != nullptr) return EvictPlan(*std::ranges::find(plans, oldest, &PlanPtr::get));
      if (EvictProgram(user, spared)) return Room::kMade;
    }
  }
  return Room::kNone;
}

ProgramCache::Room ProgramCache::EvictPlan(const PlanPtr& plan) {
  DropPlans([&](const Plan& other) { return &other == plan.get(); });
  evicted_.Insert(HashOf(*plan), {}) = Now();
  std::erase_if(leaving_, [](const auto& other) { return other.expired(); });
  leaving_.push_back(plan);
  const bool lingers = plan.use_count() > 1 || AnyPartition(*plan, [](const Partition& partition) {
                         return partition.gpu_built.load();
                       });
  return lingers ? Room::kComing : Room::kMade;
}

bool ProgramCache::EvictProgram(uint64_t user, const std::set<std::string>& spared) {
  const auto own = programs_.find(user);
  if (own == programs_.end()) return false;
  std::string name;
  for (const Programs::Entry& entry : own->second.entries()) {
    if (name.empty() && !entry.value->weights.empty() && !spared.contains(entry.key))
      name = entry.key;
  }
  if (name.empty()) return false;
  // Drop it for all users: its weights stay charged to this one for as long as any other has it.
  for (auto& [other, programs] : programs_)
    programs.DropIf([&](const Programs::Entry& entry) { return entry.key == name; });
  std::erase_if(programs_, [](const auto& entry) { return entry.second.entries().empty(); });
  return true;
}

// Planners that each hold a part of what they need would wait for each other. So only the earliest
// waits; the rest give way, and begin again.
bool ProgramCache::ShouldWait(Demand& demand) {
  const MutexLock lock(mutex_);
  if (!demand.refusal.ok()) return false;
  demand.gave_way = demand.is_planning && *planners_.begin() != demand.ticket;
  if (demand.gave_way) return false;
  return (demand.is_planning ? planners_.size() > 1 : planning_ > 0) ||
         std::ranges::any_of(leaving_, [](const auto& plan) { return !plan.expired(); });
}

void ProgramCache::AwaitOtherPlanners() {
  for (const Time give_up = Now() + kLongestWait; Now() < give_up;) {
    std::this_thread::sleep_for(kPollPeriod);
    const MutexLock lock(mutex_);
    if (planners_.empty()) return;
  }
}

void ProgramCache::NotePlanned(const Plan& plan) {
  if (!plan.shortage.ok()) {
    shortage_ = LacksRoom(plan);
    const Retry* last = retries_.Find(HashOf(plan));
    const Duration delay = last == nullptr ? kFirstRetry : std::min(2 * last->delay, kLately);
    retries_.Insert(HashOf(plan), {}) = {Now() + delay, delay};
  } else if (const Time* evicted =
                 evictions_ > 0 && HasWeights(plan) ? evicted_.Find(HashOf(plan)) : nullptr;
             evicted != nullptr && *evicted > Now() - kLately) {
    shortage_ =
        "the models in use do not fit together, so calls wait while they are loaded again: " +
        last_pressure_.message();
  } else {
    return;
  }
  shortage_at_ = Now();
  if (shortage_logged_at_ > shortage_at_ - kLogPeriod) return;
  shortage_logged_at_ = shortage_at_;
  Log(Severity::kWarning, shortage_);
}

void ProgramCache::RetryShortPlans() {
  std::vector<PlanPtr> plans;  // Freed after the lock is released.
  const MutexLock lock(mutex_);
  if (retries_.entries().empty()) return;
  plans = PlansWithWeights();
  for (const PlanPtr& plan : plans) {
    if (plan->shortage.ok()) continue;
    if (const Retry* retry = retries_.Find(HashOf(*plan)); retry == nullptr || retry->at <= Now())
      DropPlans([&](const Plan& other) { return &other == plan.get(); });
  }
  retries_.DropIf([](const auto& entry) { return entry.value.at < Now() - kLately; });
}

std::string ProgramCache::WeightShortage() {
  const Time lately = Now() - kLately;
  const MutexLock lock(mutex_);
  if (shortage_at_ > lately || shortage_.empty()) return shortage_;
  for (const PlanPtr& plan : PlansWithWeights()) {
    if (!plan->shortage.ok() && plan->usage->last() > lately) return LacksRoom(*plan);
  }
  return "";
}

}  // namespace tensord
