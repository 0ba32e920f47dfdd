#include "server/executors/topology.h"

#include <fstream>

#include "tests/support/support.h"

namespace tensord {
namespace {

using Cores = std::vector<int>;

class TopologyTest : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }
  Topology Read(const Cores& allowed) { return Topology::Read(allowed, root_.path()); }

  TempDir root_;
};

TEST_F(TopologyTest, PrefersBigCoresWithinTheAffinityMask) {
  int core = 0;
  for (const int capacity : {414, 414, 414, 414, 1003, 1003, 1024, 1024}) {
    Write("sys/devices/system/cpu/cpu" + std::to_string(core++) + "/cpu_capacity",
          std::to_string(capacity));
  }
  const Topology topology = Read({0, 1, 4, 6, 7});
  EXPECT_EQ(topology.threads, 5);
  EXPECT_EQ(topology.fast_cores, 3);
  EXPECT_DOUBLE_EQ(topology.slowdown, 1024.0 / 414);
  EXPECT_EQ(topology.CoresFor(2), (Cores{6, 7, 4}));
  EXPECT_EQ(topology.CoresFor(3), (Cores{6, 7, 4, 0, 1}));
}

TEST_F(TopologyTest, EqualCoresAreNotPinned) { EXPECT_TRUE(Read({0, 1}).CoresFor(0).empty()); }

TEST_F(TopologyTest, TheTightestCgroupLimitCounts) {
  Write("proc/self/cgroup", "0::/system.slice/tensord.service");
  Write("sys/fs/cgroup/system.slice/tensord.service/cpu.max", "max 100000");
  EXPECT_EQ(Read({0, 1, 2, 3}).threads, 4);
  Write("sys/fs/cgroup/system.slice/cpu.max", "250000 100000");
  EXPECT_EQ(Read({0, 1, 2, 3}).threads, 3);

  Write("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  EXPECT_EQ(Read({0, 1, 2, 3}).threads, 1);
}

}  // namespace
}  // namespace tensord
