#include "server/scheduler/policy.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "core/errors.h"
#include "server/scheduler/placement.h"

namespace tensord {
namespace {

Duration ToDuration(double nanoseconds) { return Duration(static_cast<int64_t>(nanoseconds)); }

template <typename Map, typename Key>
void Decrement(Map& counts, const Key& key) {
  if (const auto found = counts.find(key); --found->second == 0) counts.erase(found);
}

// A batch goes on while any of its members has not been stopped.
bool IsWanted(const Task& leader) {
  const auto goes_on = [](const Task* member) { return member->outcome == Task::Outcome::kDone; };
  return goes_on(&leader) || std::ranges::any_of(leader.followers, goes_on);
}

}  // namespace

Duration Policy::Backlog(const Lane& lane, Priority priority) {
  Duration total{0};
  for (int urgency = 0; urgency <= UrgencyOf(priority); ++urgency) total += lane.backlog[urgency];
  return total;
}

bool Policy::IsSmall(const Task& task) {
  return !task.books.started && (task.books.expected < kSmall || task.work.stage_windows.empty());
}

Policy::Policy(const Options& options, HasMemory has_memory, Merge merge)
    : options_(options), has_memory_(std::move(has_memory)), merge_(std::move(merge)) {
  for (int i = 0; i < options.threads; ++i)
    speeds_.push_back(i < options.fast_threads ? 1 : 1 / options.slowdown);
}

int64_t Policy::UnclaimedWindows(const Task& task) {
  if (task.device == Device::kGpu || IsSmall(task)) return 0;
  return task.work.stage_windows[task.books.stage] - task.books.claimed;
}

Status Policy::Count(const Task& task) {
  const std::pair process(task.client.user, task.client.process);
  const int for_process = ++for_process_[process];
  const int for_user = ++for_user_[task.client.user];
  const auto [suffix, limit] =
      for_process > options_.max_for_process ? std::pair("-per-process", options_.max_for_process)
      : for_user > options_.max_for_user     ? std::pair("-per-user", options_.max_for_user)
      : in_all_ >= options_.max_in_all       ? std::pair("", options_.max_in_all)
                                             : std::pair("", 0);
  if (limit == 0) return ++in_all_, Status();
  Decrement(for_process_, process);
  Decrement(for_user_, task.client.user);
  return Error(StatusCode::kResourceExhausted,
               "the queue is full: the setting max-runs%s is %d; wait for a run to end", suffix,
               limit);
}

Status Policy::Admit(Task& task, Time now) {
  TD_DCHECK(task.books.state == State::kOutside);
  TD_RETURN_IF_ERROR(Count(task));
  now_ = now;
  task.books = {};
  task.outcome = Task::Outcome::kDone;
  task.batch_size = 1;
  task.wants_gpu_build = false;
  if (task.deadline != Time::max()) deadlines_.emplace(task.deadline, &task);
  if (task.batch_window > Duration::zero() && options_.max_batch > 1) {
    Hold(task, now);
  } else {
    Dispatch(task);
  }
  if (task.deadline <= now) Stop(task, Task::Outcome::kExpired);
  return {};
}

void Policy::AdmitGuest(Task& task, Duration used) {
  static constexpr int64_t kOneWindow[] = {1};
  task.work.stage_windows = kOneWindow;
  task.is_guest = true;
  task.books = {.started = true};
  cpu_.queue.Join(task);
  Enqueue(task, true);
  FairQueue::Charge(task, used);
}

void Policy::Hold(Task& task, Time now) {
  const void* key = task.work.batch_key;
  task.books.state = State::kHeld;
  Gathering& gathering = gatherings_[key];
  if (gathering.tasks.empty()) {
    gathering.until = now + task.batch_window;
    gathering_ends_.emplace(gathering.until, key);
  }
  gathering.tasks.push_back(&task);
  // Waiting must not be what makes a task late.
  if (std::ssize(gathering.tasks) >= options_.max_batch ||
      task.deadline - kGpuSlice < gathering.until)
    Release(key);
}

void Policy::Release(const void* batch_key) {
  const Gathering gathering = std::move(gatherings_.extract(batch_key).mapped());
  gathering_ends_.erase({gathering.until, batch_key});
  for (Task* task : gathering.tasks) Dispatch(*task);
}

void Policy::Dispatch(Task& task) {
  CostModel::Costs& costs = costs_.Of(task.work);
  const bool joins_gpu_batch =
      options_.max_batch > 1 && gpu_.queued > 0 && last_gpu_key_ == task.work.batch_key;
  task.device = task.wanted == Device::kGpu ? Device::kGpu : Device::kCpu;
  if (task.wanted == Device::kAuto && separate_gpu_ && task.gpu != Task::Gpu::kUnable) {
    const auto number = [](Duration time) { return static_cast<double>(time.count()); };
    const Load load = {.cpu_backlog = number(Backlog(cpu_, task.priority)),
                       .gpu_backlog = number(Backlog(gpu_, task.priority)),
                       .cpu_threads = options_.threads,
                       .joins_gpu_batch = joins_gpu_batch,
                       .cpu_peers = number(cpu_.backlog[UrgencyOf(task.priority)]),
                       .gpu_peers = number(gpu_.backlog[UrgencyOf(task.priority)]),
                       .time_left = number(task.deadline - now_)};
    const Placement placement = Place(task, load, costs);
    task.device = placement.device;
    task.books.exploring = placement.exploring;
    task.wants_gpu_build = placement.wants_gpu_build;
  }
  if (task.device == Device::kGpu) last_gpu_key_ = task.work.batch_key;
  task.books.expected = ToDuration((task.device == Device::kCpu ? costs.cpu
                                    : joins_gpu_batch           ? costs.gpu_extra
                                                                : costs.gpu)
                                       .value);
  LaneOf(task).backlog[UrgencyOf(task.priority)] += task.books.expected;
  LaneOf(task).queue.Join(task);
  Enqueue(task, false);
}

void Policy::Enqueue(Task& task, bool front) {
  task.books.state = State::kQueued;
  LaneOf(task).queue.Push(task, front);
  ++LaneOf(task).queued;
  cpu_windows_ += UnclaimedWindows(task);
}

void Policy::Dequeue(Task& task) {
  task.books.state = State::kAside;
  FairQueue::Remove(task);
  --LaneOf(task).queued;
  cpu_windows_ -= UnclaimedWindows(task);
}

void Policy::Stop(Task& task, Task::Outcome outcome) {
  if (task.books.state == State::kOutside || task.outcome != Task::Outcome::kDone) return;
  task.outcome = outcome;
  if (task.books.state == State::kHeld) {
    std::vector<Task*>& held = gatherings_[task.work.batch_key].tasks;
    std::erase(held, &task);
    if (held.empty()) Release(task.work.batch_key);
    return End(task);
  }
  if (task.device == Device::kGpu && task.books.started) {
    // A batch goes on for its other members. A lone run moves to the front of its process's queue,
    // so that the GPU's thread soon cleans it up.
    if (task.books.state == State::kQueued && task.followers.empty()) {
      Dequeue(task);
      Enqueue(task, true);
    }
    return;
  }
  Task& leader = task.books.started && task.books.leader != nullptr ? *task.books.leader : task;
  if (IsWanted(leader)) return;
  if (leader.books.state == State::kQueued) Dequeue(leader);
  if (leader.books.running == 0) EndBatch(leader);
}

void Policy::Advance(Time now) {
  now_ = now;
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Stop(*deadlines_.extract(deadlines_.begin()).value().second, Task::Outcome::kExpired);
  }
  while (!gathering_ends_.empty() && gathering_ends_.begin()->first <= now)
    Release(gathering_ends_.begin()->second);
}

Time Policy::NextEvent() const {
  return std::min(deadlines_.empty() ? Time::max() : deadlines_.begin()->first,
                  gathering_ends_.empty() ? Time::max() : gathering_ends_.begin()->first);
}

bool Policy::MayStart(Task& task) {
  if (task.books.started || !has_memory_ || has_memory_(task)) return true;
  Dequeue(task);
  return false;
}

Task* Policy::NextToStart(Lane& lane) {
  Task* next = lane.queue.Next();
  while (next != nullptr && (Defer(*next) || !MayStart(*next))) next = lane.queue.Next();
  return next;
}

void Policy::StartBatch(Task& leader, Duration budget, Duration each,
                        const std::function<bool(const Task&)>& suits) {
  const int64_t most =
      std::min<int64_t>(options_.max_batch - 1, budget / std::max(each, Duration(1)));
  const auto is_same = [&](const Task& task) {
    return task.work.batch_key == leader.work.batch_key;
  };
  if (most > 0 && LaneOf(leader).queued > 1) {
    LaneOf(leader).queue.FindFollowers(leader, most, std::max(kGpuSlice, each),
                                       suits ? suits : is_same, leader.followers);
  }
  std::erase_if(leader.followers, [this](Task* follower) { return !MayStart(*follower); });
  const auto start = [&](Task& task) {
    Dequeue(task);
    task.books.started = true;
    task.books.running = 1;
    task.batch_size = 1 + static_cast<int>(leader.followers.size());
  };
  start(leader);
  leader.books.leader = nullptr;
  for (Task* follower : leader.followers) {
    start(*follower);
    follower->books.leader = &leader;
  }
}

Policy::CpuWork Policy::Claim(Task& task, int thread) {
  if (IsSmall(task)) {
    StartBatch(task, 2 * kSmall - task.books.expected, task.books.expected);
    return {.task = &task, .whole = true, .first = true};
  }
  const bool first = !task.books.started;
  if (MayShare(task)) StartSharing(task);
  if (task.books.claimed == 0) task.books.windows.Deal(UnclaimedWindows(task), speeds_);
  const CpuWork work = {&task, false, first, static_cast<int>(task.books.stage),
                        task.books.windows.Claim(thread)};
  task.books.started = true;
  ++task.books.claimed;
  ++task.books.running;
  --cpu_windows_;
  if (UnclaimedWindows(task) == 0) Dequeue(task);
  if (task.is_guest) FairQueue::Leave(task);
  return work;
}

bool Policy::Suits(int thread) const {
  if (thread < options_.fast_threads || cpu_windows_ == 0) return true;
  // On average, each fast thread has half of its present window still to do.
  return static_cast<double>(CeilDiv(cpu_windows_, options_.fast_threads)) + 0.5 >=
         options_.slowdown;
}

std::optional<Policy::CpuWork> Policy::TakeCpu(int thread, Turn& turn) {
  Task* next = NextToStart(cpu_);
  if (next == nullptr) return std::nullopt;
  const Task* last = turn.task;
  const bool stays = last != nullptr && turn.spent < kCpuTurn && last->device == Device::kCpu &&
                     last->books.state == State::kQueued && last->books.started &&
                     last->priority == next->priority && last->books.share != next->books.share &&
                     next->books.spent + next->books.expected >= kCpuTurn;
  if (!stays && (next != last || turn.spent >= kCpuTurn)) turn = {next};
  return Claim(*turn.task, thread);
}

std::optional<Policy::CpuWork> Policy::TakeInline(Priority priority) {
  if (Backlog(cpu_, priority) >= kSmall) return std::nullopt;
  Task* task = cpu_.queue.Next(UrgencyOf(priority));
  if (task == nullptr || !IsSmall(*task) || !MayStart(*task)) return std::nullopt;
  return Claim(*task, 0);
}

int Policy::cpu_demand() const {
  if (cpu_.queued == 0) return 0;
  // Small tasks have no windows to count, and go many to a thread.
  const int64_t for_small =
      std::min<int64_t>(cpu_.queued, Backlog(cpu_, Priority::kBackground) / kSmall);
  return static_cast<int>(
      std::clamp<int64_t>(std::max(cpu_windows_, for_small), 1, options_.threads));
}

void Policy::FinishCpu(const CpuWork& work, Duration spent) {
  Task& task = *work.task;
  if (work.whole) {
    costs_.LearnCpu(task.work, spent / task.batch_size, task.books.exploring);
    ChargeBatch(task, spent);
    return EndBatch(task);
  }
  ChargeBatch(task, spent);
  EndTurnIfOver(task);
  if (!sharing_.empty() && task.books.spent * task.batch_size > 2 * SharingBudget())
    StopSharing(task);
  if (--task.books.running > 0 || task.books.state == State::kQueued) return;
  if (!IsWanted(task)) return EndBatch(task);
  task.books.claimed = 0;
  if (++task.books.stage < task.work.stage_windows.size()) return Enqueue(task, true);
  if (task.followers.empty()) costs_.LearnCpu(task.work, task.books.spent, task.books.exploring);
  EndBatch(task);
}

// How much time the followers may add to a batch. A long batch runs in slices like any long run, so
// it delays only its own members. It may grow until the fixed cost that they share is a small part
// of its time.
Duration Policy::GpuBatchBudget(const Task& leader, const CostModel::Costs& costs) const {
  constexpr double kTimesSharedCost = 32;
  constexpr Duration kLongest = std::chrono::milliseconds(100);
  // Runs that waited for each other stay together, however long that makes the batch.
  if (leader.batch_window > Duration::zero()) return Duration::max();
  Duration budget =
      std::min(ToDuration(kTimesSharedCost * (costs.gpu.value - costs.gpu_extra.value)), kLongest);
  // Batching must not make a task late, so it gets only half of the earliest deadline's slack.
  if (!deadlines_.empty())
    budget = std::min(budget, (deadlines_.begin()->first - now_ - ToDuration(costs.gpu.value)) / 2);
  return std::max(budget, kGpuSlice);
}

Task* Policy::TakeGpu() {
  Task* leader = NextToStart(gpu_);
  if (leader == nullptr) return nullptr;
  // Finish a paused batch before starting another of the same work. If the two took turns, both
  // would end later, and the second would be smaller.
  Task*& paused = paused_[UrgencyOf(leader->priority)];
  if (paused != nullptr && !leader->books.started && leader->deadline == Time::max() &&
      paused->work.batch_key == leader->work.batch_key) {
    leader = paused;
  }
  if (paused == leader) paused = nullptr;
  if (leader->books.started) {
    Dequeue(*leader);
  } else {
    const CostModel::Costs& costs = costs_.Of(leader->work);
    StartBatch(*leader, GpuBatchBudget(*leader, costs), ToDuration(costs.gpu_extra.value));
    // A batch that has started cannot be joined, though it is queued between its slices.
    if (last_gpu_key_ == leader->work.batch_key) last_gpu_key_ = nullptr;
  }
  return leader;
}

void Policy::FinishGpu(Task& leader, Duration spent, GpuProgress progress) {
  ChargeBatch(leader, spent);
  if (progress == GpuProgress::kMore) {
    Enqueue(leader, true);
    if (!leader.followers.empty()) paused_[UrgencyOf(leader.priority)] = &leader;
    return EndTurnIfOver(leader);
  }
  const std::vector<Task*> followers = std::exchange(leader.followers, {});
  if (progress == GpuProgress::kDone && leader.outcome == Task::Outcome::kDone) {
    costs_.LearnGpu(leader.work, leader.books.spent * leader.batch_size, leader.batch_size,
                    leader.books.exploring);
  }
  if (progress == GpuProgress::kFailed) costs_.PenalizeGpu(leader.work);
  const auto finish = [&](Task& task) {
    task.books.running = 0;
    task.books.started = false;
    if (progress == GpuProgress::kFailed && task.outcome == Task::Outcome::kDone)
      task.outcome = Task::Outcome::kFailed;
    if (progress != GpuProgress::kUnbuilt || task.outcome != Task::Outcome::kDone) End(task);
  };
  finish(leader);
  for (Task* follower : followers) finish(*follower);
}

void Policy::Resume(Task& task) {
  TD_DCHECK(task.books.state == State::kAside);
  task.books.spent = {};
  Enqueue(task, false);
}

void Policy::Charge(Task& task, Duration spent) {
  FairQueue::Charge(task, spent);
  task.books.spent += spent;
  task.books.turn += spent;
  const Duration counted = std::min(spent, task.books.expected);
  task.books.expected -= counted;
  LaneOf(task).backlog[UrgencyOf(task.priority)] -= counted;
}

void Policy::EndTurnIfOver(Task& task) {
  constexpr Duration kTurn = std::chrono::milliseconds(1);
  if (task.books.turn < kTurn || task.books.state != State::kQueued) return;
  LaneOf(task).queue.LetShortTasksPass(task, std::exchange(task.books.turn, {}));
}

void Policy::ChargeBatch(Task& leader, Duration spent) {
  Charge(leader, spent / leader.batch_size);
  for (Task* follower : leader.followers) Charge(*follower, spent / leader.batch_size);
}

void Policy::EndBatch(Task& leader) {
  End(leader);
  for (Task* follower : leader.followers) End(*follower);
  leader.followers.clear();
}

void Policy::End(Task& task) {
  if (task.work.weights_key != 0) {
    std::erase(deferred_, &task);
    StopSharing(task);
  }
  if (task.books.share != nullptr) {
    LaneOf(task).backlog[UrgencyOf(task.priority)] -= task.books.expected;
    FairQueue::Leave(task);
  }
  if (task.deadline != Time::max()) deadlines_.erase({task.deadline, &task});
  Decrement(for_process_, std::pair(task.client.user, task.client.process));
  Decrement(for_user_, task.client.user);
  --in_all_;
  task.books.state = State::kOutside;
  ended_.push_back(&task);
}

}  // namespace tensord
