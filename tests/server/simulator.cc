#include "simulator.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/base/cpu_plan.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBuildTime = 100ms;
constexpr Duration kWindowOverhead = 1us;

Duration TimeFor(int64_t bytes, double bytes_per_ns) {
  return Duration(static_cast<int64_t>(static_cast<double>(bytes) / bytes_per_ns));
}

}  // namespace

Board Board::Rk3588() {
  constexpr double kLittle = 4 / 2.3;
  return {{4, 4, 4, 4, kLittle, kLittle, kLittle, kLittle}, Gpu{41us, 25}};
}

Board Board::RaspberryPi4() { return {{1, 1, 1, 1}}; }

Duration SimulatedClient::Counters::Percentile(double percent) const {
  std::vector<Duration> sorted = latencies;
  std::ranges::sort(sorted);
  return sorted.at(static_cast<size_t>(static_cast<double>(sorted.size() - 1) * percent / 100));
}

Simulator::Simulator(Board board, int max_batch)
    : board_(std::move(board)),
      policy_({.threads = static_cast<int>(board_.cores.size()),
               .fast_threads = static_cast<int>(std::ranges::count(board_.cores, board_.cores[0])),
               .slowdown = board_.cores[0] / board_.cores.back(),
               .max_batch = max_batch}),
      core_busy_(board_.cores.size()) {
  policy_.SetSeparateGpu(board_.gpu && !board_.gpu->is_the_cpu);
}

SimulatedClient& Simulator::Add(const SimulatedClient& client) {
  SimulatedClient& added = clients_.emplace_back(client);
  programs_.emplace(client.bytes,
                    Program{std::vector<int64_t>(
                        client.stages, CeilDiv(client.bytes / client.stages, kWindowBytes))});
  for (int i = 0; i < client.depth; ++i) {
    SimulatedTask& task = tasks_.emplace_back();
    task.owner = &added;
    After({}, [this, &task] { Submit(task); });
  }
  return added;
}

void Simulator::Submit(SimulatedTask& task) {
  SimulatedClient& client = *task.owner;
  const Program& program = programs_.at(client.bytes);
  task.submitted = now_;
  task.gpu_left = {};
  task.client = client.id;
  task.priority = client.priority;
  task.wanted = client.device;
  task.deadline = client.timeout > Duration::zero() ? now_ + client.timeout : Time::max();
  task.batch_window = client.batch_window;
  task.work = {&program, static_cast<uint64_t>(client.bytes), 0, client.bytes, program.windows};
  task.gpu = program.gpu;
  if (policy_.Admit(task, now_).ok()) return;
  ++client.counters.refused;
  After(10ms, [this, &task] { Submit(task); });
}

void Simulator::Charge(Task& leader, Duration spent) {
  static_cast<SimulatedTask&>(leader).owner->counters.device_time += spent / leader.batch_size;
  for (Task* follower : leader.followers)
    static_cast<SimulatedTask*>(follower)->owner->counters.device_time += spent / leader.batch_size;
}

void Simulator::Collect() {
  for (Task* ended : std::exchange(policy_.ended(), {})) {
    auto& task = *static_cast<SimulatedTask*>(ended);
    SimulatedClient::Counters& counters = task.owner->counters;
    ++(task.outcome == Task::Outcome::kDone ? counters.done : counters.expired);
    counters.on_gpu += task.device == Device::kGpu ? 1 : 0;
    counters.batch_members += task.batch_size;
    counters.latencies.push_back(now_ - task.submitted);
    if (task.wants_gpu_build)
      After(kBuildTime,
            [this, bytes = task.owner->bytes] { programs_.at(bytes).gpu = Task::Gpu::kReady; });
    After(task.owner->pause, [this, &task] { Submit(task); });
  }
}

void Simulator::StartCpu(size_t core) {
  const std::optional<Policy::CpuWork> work = policy_.TakeCpu(static_cast<int>(core), turns_[core]);
  if (!work) return;
  const Task& task = *work->task;
  const int64_t bytes = work->whole ? task.work.bytes * task.batch_size
                                    : task.work.bytes / std::ssize(task.work.stage_windows) /
                                          task.work.stage_windows[0];
  const Duration spent = kWindowOverhead + TimeFor(bytes, board_.cores[core]);
  core_busy_[core] = true;
  turns_[core].spent += spent;
  if (std::exchange(last_tasks_[core], work->task) != work->task) ++task_changes_;
  After(spent, [this, core, work = *work, spent] {
    Charge(*work.task, spent);
    policy_.FinishCpu(work, spent);
    core_busy_[core] = false;
  });
}

void Simulator::StartGpu() {
  auto* leader = static_cast<SimulatedTask*>(policy_.TakeGpu());
  if (leader == nullptr) return;
  const Board::Gpu& gpu = board_.gpu.value();
  if (leader->gpu_left == Duration::zero()) {
    leader->gpu_left = gpu.launch * std::ssize(leader->work.stage_windows) +
                       TimeFor(leader->work.bytes * leader->batch_size,
                               gpu.bytes_per_ns / gpu.slowdown(now_.time_since_epoch()));
  }
  if (leader->outcome != Task::Outcome::kDone && leader->followers.empty()) leader->gpu_left = {};
  const Duration spent = std::min(leader->gpu_left, Policy::kGpuSlice);
  leader->gpu_left -= spent;
  gpu_busy_ = true;
  After(spent, [this, leader, spent] {
    Charge(*leader, spent);
    policy_.FinishGpu(*leader, spent,
                      leader->gpu_left > Duration::zero() ? Policy::GpuProgress::kMore
                                                          : Policy::GpuProgress::kDone);
    gpu_busy_ = false;
  });
}

void Simulator::Run(Duration duration) {
  for (SimulatedClient& client : clients_) client.counters = {};
  for (const Time end = now_ + duration; now_ < end;) {
    now_ = std::min({end, policy_.NextEvent(), events_.empty() ? end : events_.begin()->first});
    policy_.Advance(now_);
    Collect();
    while (!events_.empty() && events_.begin()->first <= now_) {
      events_.extract(events_.begin()).mapped()();
      Collect();
    }
    for (size_t core = 0; core < core_busy_.size(); ++core) {
      if (!core_busy_[core] && policy_.Suits(static_cast<int>(core))) StartCpu(core);
    }
    if (!gpu_busy_) StartGpu();
  }
}

}  // namespace tensord
