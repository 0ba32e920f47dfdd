// Which cores this process may use, and how much of them.
#ifndef TENSORD_SERVER_EXECUTORS_TOPOLOGY_H_
#define TENSORD_SERVER_EXECUTORS_TOPOLOGY_H_

#include <filesystem>
#include <vector>

namespace tensord {

struct Topology {
  // Reads the affinity mask, cpu_capacity and the cgroup's CPU limit.
  static Topology Detect();
  // The same for given cores, with /sys and /proc looked for under `root`.
  static Topology Read(const std::vector<int>& allowed, const std::filesystem::path& root);

  // The cores that worker `index` should stay on, or none for any. The first workers get the
  // fastest cores.
  std::vector<int> CoresFor(int index) const;

  // Cores of about equal speed, fastest group first.
  std::vector<std::vector<int>> groups;
  // How many workers they can keep busy.
  int threads = 1;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_TOPOLOGY_H_
