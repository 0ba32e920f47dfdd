// Which cores this process may use, how fast they are relative to each other, and how much CPU time
// and memory its cgroup allows. options.cc detects it at start-up, for the default limits, and
// CpuPool pins its workers by it. A plain value, for any thread.
#ifndef TENSORD_SERVER_EXECUTORS_TOPOLOGY_H_
#define TENSORD_SERVER_EXECUTORS_TOPOLOGY_H_

#include <cstdint>
#include <filesystem>
#include <vector>

namespace tensord {

struct Topology {
  // Reads the affinity mask, cpu_capacity and the cgroup's limits.
  static Topology Detect();
  // The same for given cores, with /sys and /proc looked for under `root`.
  static Topology Read(const std::vector<int>& allowed, const std::filesystem::path& root);

  // The cores that worker `index` should stay on, or none for any. The first workers get the
  // fastest cores.
  std::vector<int> CoresFor(int index) const;

  // Cores of about equal speed, fastest group first.
  std::vector<std::vector<int>> groups;
  // The cores before the last group, and how many times as long its cores take as the next fastest.
  int fast_cores = 1;
  double slowdown = 1;
  // How many workers the cores can keep busy, within the cgroup's CPU limit.
  int threads = 1;
  // In bytes: the machine's, and what the cgroup allows of it.
  int64_t machine_memory = 0;
  int64_t memory = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_TOPOLOGY_H_
