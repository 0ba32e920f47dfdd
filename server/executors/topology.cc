#include "server/executors/topology.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "core/arithmetic.h"
#include "core/files.h"

namespace tensord {
namespace {

namespace fs = std::filesystem;

// 0 if the file is missing or holds no number.
int64_t ReadNumber(const fs::path& path) {
  int64_t number = 0;
  std::ifstream(path) >> number;
  return number;
}

// In whole cores, rounded up; 0 if there is no limit.
int64_t CpuLimitOf(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    quota = ReadNumber(group / "cpu.cfs_quota_us");
    period = ReadNumber(group / "cpu.cfs_period_us");
  }
  return quota > 0 && period > 0 ? CeilDiv(quota, period) : 0;
}

// 0 if there is no limit.
int64_t MemoryLimitOf(const fs::path& group) {
  int64_t least = 0;
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    const int64_t limit = ReadNumber(group / name);
    if (limit > 0 && (least == 0 || limit < least)) least = limit;
  }
  return least;
}

// The tightest limit on this process's cgroup and those above it, in either cgroup version.
int64_t CgroupLimit(const fs::path& root, int64_t (*limit_of)(const fs::path&), int64_t limit) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const fs::path mount = root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1);
    for (fs::path group = fs::path(line.substr(second + 1)).relative_path();;
         group = group.parent_path()) {
      if (const int64_t own = limit_of(mount / group); own > 0) limit = std::min(limit, own);
      if (group.empty()) break;
    }
  }
  return limit;
}

}  // namespace

Topology Topology::Detect() {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof(mask), &mask);
  std::vector<int> allowed;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) allowed.push_back(core);
  }
  return Read(allowed, "/");
}

Topology Topology::Read(const std::vector<int>& allowed, const fs::path& root) {
  std::vector<std::pair<int64_t, int>> cores;
  for (const int core : allowed) {
    cores.emplace_back(
        ReadNumber(root / ("sys/devices/system/cpu/cpu" + std::to_string(core)) / "cpu_capacity"),
        core);
  }
  std::ranges::stable_sort(cores, std::greater(), &std::pair<int64_t, int>::first);
  Topology topology;
  int64_t group_capacity = 0;
  for (int counted = 0; counted < std::ssize(cores); ++counted) {
    const auto [capacity, core] = cores[counted];
    // Clusters of one kind of core differ by a few percent in their top clock.
    if (topology.groups.empty() || capacity * 5 < group_capacity * 4) {
      if (!topology.groups.empty()) {
        topology.fast_cores = counted;
        topology.slowdown = static_cast<double>(group_capacity) /
                            static_cast<double>(std::max<int64_t>(capacity, 1));
      }
      topology.groups.emplace_back();
      group_capacity = capacity;
    }
    topology.groups.back().push_back(core);
  }
  topology.threads =
      static_cast<int>(std::max<int64_t>(CgroupLimit(root, CpuLimitOf, std::ssize(allowed)), 1));
  topology.machine_memory = PhysicalMemory();
  topology.memory = CgroupLimit(root, MemoryLimitOf, topology.machine_memory);
  return topology;
}

std::vector<int> Topology::CoresFor(int index) const {
  if (groups.size() < 2) return {};
  // A worker for a slow core may also take a faster one that is idle.
  std::vector<int> cores;
  for (const std::vector<int>& group : groups) {
    cores.insert(cores.end(), group.begin(), group.end());
    if (index < std::ssize(cores)) break;
  }
  return cores;
}

}  // namespace tensord
