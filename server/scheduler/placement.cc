#include "server/scheduler/placement.h"

#include <algorithm>
#include <cmath>

namespace tensord {
namespace {

constexpr double kExplorationShare = 0.02;
// A first try costs a compilation, which is not worth it on a device that seems this many times
// slower.
constexpr double kHopeless = 20;

// How many threads the work keeps busy, on average.
double Parallelism(const Workload& work, int threads) {
  double windows = 0;
  double rounds = 0;
  for (const int64_t count : work.stage_windows) {
    windows += static_cast<double>(count);
    rounds += std::max(static_cast<double>(count) / threads, 1.0);
  }
  return rounds > 0 ? windows / rounds : 1;
}

}  // namespace

Placement Place(const Task& task, const Load& load, CostModel::Costs& costs) {
  double cpu = load.cpu_backlog / load.cpu_threads +
               costs.cpu.value / Parallelism(task.work, load.cpu_threads);
  double gpu = load.gpu_backlog + (load.joins_gpu_batch ? costs.gpu_extra : costs.gpu).value;
  // Runs of one priority take turns, so a new one holds up the others about as long as they hold it
  // up. One that might be late counts only its own wait.
  if (std::max(cpu, gpu) < load.time_left) {
    cpu += load.cpu_peers / load.cpu_threads;
    gpu += load.gpu_peers;
  }
  const double best = std::min(cpu, gpu);
  const double worst = std::max(cpu, gpu);
  const bool gpu_wins = gpu < cpu;

  // Urgent work is no place for experiments.
  bool exploring = false;
  const int samples = (gpu_wins ? costs.cpu : costs.gpu).samples;
  if (task.priority != Priority::kRealtime && task.deadline == Time::max()) {
    // Each run earns credit, and the slower device is tried when the credit reaches a price. The
    // price is low for the first samples, which are worth more. Later it has a floor, so that a
    // near tie is not explored on every run.
    const bool early = samples == 1 || (samples == 0 && worst < kHopeless * best);
    const double price = early ? best / 16 : std::max(worst - best, best / 2);
    costs.credit = std::min(costs.credit + best * kExplorationShare, price);
    exploring = costs.credit >= price;
  }
  if (gpu_wins != exploring && task.gpu != Task::Gpu::kReady) return {.wants_gpu_build = true};
  if (exploring) costs.credit = 0;
  return {.device = gpu_wins != exploring ? Device::kGpu : Device::kCpu, .exploring = exploring};
}

}  // namespace tensord
