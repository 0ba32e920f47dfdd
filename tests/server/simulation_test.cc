// Every figure here is simulated, so the bounds are exact properties of the policy and not timings.
#include <algorithm>
#include <numeric>

#include "gtest/gtest.h"
#include "kernels/base/cpu_plan.h"
#include "simulator.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kKb = 1 << 10;
constexpr int64_t kMb = 1 << 20;

double Ratio(Duration a, Duration b) { return std::chrono::duration<double>(a) / b; }

double ShareOf(const SimulatedClient& one, const std::vector<const SimulatedClient*>& others) {
  Duration all = one.counters.device_time;
  for (const SimulatedClient* other : others) all += other->counters.device_time;
  return Ratio(one.counters.device_time, all);
}

TEST(FairnessTest, AFloodGetsNoMoreThanAModestClient) {
  for (const Device device : {Device::kCpu, Device::kGpu}) {
    for (const int64_t flood_bytes : {16 * kKb, 4 * kMb, 200 * kMb}) {
      Simulator simulator(Board::Rk3588());
      const auto& flood =
          simulator.Add({.id = {1, 1}, .bytes = flood_bytes, .depth = 256, .device = device});
      const auto& modest =
          simulator.Add({.id = {1, 2}, .bytes = 4 * kMb, .depth = 2, .device = device});
      simulator.Run(150ms);
      EXPECT_NEAR(ShareOf(modest, {&flood}), 0.5, 0.03) << DeviceName(device) << " " << flood_bytes;
    }
  }
}

TEST(FairnessTest, CoresStayWithLongRunsForATurn) {
  Simulator simulator(Board::RaspberryPi4());
  std::vector<const SimulatedClient*> cameras;
  for (uint64_t process = 0; process < 8; ++process)
    cameras.push_back(&simulator.Add({.id = {1, process}, .bytes = 50 * kMb, .stages = 50}));
  simulator.Run(2s);
  // Four cores run about 30,000 windows, in 2,000 turns.
  EXPECT_LT(simulator.task_changes(), 6000);
  EXPECT_NEAR(ShareOf(*cameras[0], {cameras[1]}), 0.5, 0.02);
}

TEST(BigLittleTest, SlowCoresHelpLongStagesAndDoNotHoldUpShortOnes) {
  const auto latency = [](const Board& board, int64_t windows) {
    Simulator simulator(board);
    const auto& network = simulator.Add(
        {.id = {1, 1}, .bytes = 50 * windows * kWindowBytes, .device = Device::kCpu, .stages = 50});
    simulator.Run(100ms);
    return network.counters.Percentile(50);
  };
  Board big = Board::Rk3588();
  big.cores.resize(4);
  for (int64_t windows = 1; windows <= 24; ++windows)
    EXPECT_LE(latency(Board::Rk3588(), windows), latency(big, windows)) << windows;
  // The four slow cores are worth 1.74 fast ones, which gives 0.70.
  EXPECT_LT(Ratio(latency(Board::Rk3588(), 48), latency(big, 48)), 0.77);
}

TEST(FairnessTest, MoreProcessesDoNotGiveAUserMore) {
  Simulator simulator(Board::RaspberryPi4());
  std::vector<const SimulatedClient*> many;
  for (uint64_t process = 0; process < 20; ++process)
    many.push_back(&simulator.Add({.id = {1, process}, .bytes = kMb, .depth = 2}));
  const auto& lone = simulator.Add({.id = {2, 100}, .bytes = kMb, .depth = 2});
  simulator.Run(1s);
  EXPECT_NEAR(ShareOf(lone, many), 0.5, 0.02);
}

TEST(FairnessTest, AThousandClientsAreServedAlike) {
  Simulator simulator(Board::Rk3588());
  std::vector<const SimulatedClient*> clients;
  for (uint64_t i = 0; i < 1000; ++i) {
    clients.push_back(&simulator.Add({.id = {i % 10, i},
                                      .bytes = (1 + static_cast<int64_t>(i % 3)) * 256 * kKb,
                                      .depth = 2,
                                      .device = Device::kCpu}));
  }
  simulator.Run(1500ms);
  const auto [least, most] = std::ranges::minmax(
      clients, {}, [](const SimulatedClient* client) { return client->counters.device_time; });
  EXPECT_LT(Ratio(most->counters.device_time, least->counters.device_time), 1.1);
}

TEST(FairnessTest, AnIdleClientSavesUpNoClaim) {
  Simulator simulator(Board::RaspberryPi4());
  const auto& steady = simulator.Add({.id = {1, 1}, .bytes = kMb, .depth = 4});
  const auto& rested = simulator.Add({.id = {1, 2}, .bytes = 100 * kMb, .pause = 1s});
  simulator.Run(1200ms);
  EXPECT_EQ(rested.counters.done, 2);
  EXPECT_LT(steady.counters.Percentile(100), 4ms);
}

TEST(FairnessTest, AShortRunPassesLongOnesOfItsOwnProcess) {
  for (const Device device : {Device::kCpu, Device::kGpu}) {
    Simulator simulator(Board::Rk3588());
    const auto& slow =
        simulator.Add({.id = {1, 1}, .bytes = 1000 * kMb, .depth = 3, .device = device});
    const auto& quick = simulator.Add({.id = {1, 1}, .bytes = kMb, .depth = 2, .device = device});
    simulator.Run(500ms);
    EXPECT_LT(quick.counters.Percentile(100),
              device == Device::kCpu ? 1ms : 2 * Policy::kGpuSlice + 500us);
    EXPECT_GT(ShareOf(slow, {&quick}), 0.5);
  }
}

TEST(PriorityTest, RealtimeDoesNotWaitForBackground) {
  for (const Board& board : {Board::Rk3588(), Board::RaspberryPi4()}) {
    Simulator simulator(board);
    const auto bytes = static_cast<int64_t>(
        std::accumulate(board.cores.begin(), board.cores.end(), 0.0) * 1e6);  // 1 ms.
    const auto& urgent = simulator.Add({.id = {1, 1},
                                        .bytes = bytes,
                                        .pause = 4100us,
                                        .priority = Priority::kRealtime,
                                        .device = Device::kCpu});
    simulator.Run(100ms);
    const Duration alone = urgent.counters.Percentile(99);
    for (uint64_t i = 0; i < 4; ++i)
      simulator.Add(
          {.id = {2, i}, .bytes = 64 * kMb, .depth = 2, .priority = Priority::kBackground});
    simulator.Run(500ms);
    EXPECT_LT(Ratio(urgent.counters.Percentile(99), alone), 1.3);
  }
}

TEST(PriorityTest, LongGpuWorkYieldsAfterASlice) {
  Simulator simulator(Board::Rk3588());
  simulator.Add({.id = {2, 2},
                 .bytes = 2000 * kMb,
                 .priority = Priority::kBackground,
                 .device = Device::kGpu});
  const auto& urgent = simulator.Add({.id = {1, 1},
                                      .bytes = kMb,
                                      .pause = 3300us,
                                      .priority = Priority::kRealtime,
                                      .device = Device::kGpu});
  simulator.Run(500ms);
  EXPECT_LT(urgent.counters.Percentile(100), Policy::kGpuSlice + 100us);
}

TEST(PriorityTest, NobodyStarves) {
  Simulator simulator(Board::RaspberryPi4());
  const auto& realtime =
      simulator.Add({.id = {1, 1}, .bytes = kMb, .depth = 8, .priority = Priority::kRealtime});
  const auto& normal = simulator.Add({.id = {1, 2}, .bytes = kMb, .depth = 8});
  const auto& background =
      simulator.Add({.id = {1, 3}, .bytes = kMb, .depth = 8, .priority = Priority::kBackground});
  simulator.Run(2s);
  EXPECT_NEAR(ShareOf(normal, {&realtime, &background}), 20.0 / 421, 0.005);
  EXPECT_GT(background.counters.done, 10);
}

TEST(DeadlineTest, LateWorkStopsAtTheNextWindowOrSlice) {
  for (const Device device : {Device::kCpu, Device::kGpu}) {
    Simulator simulator(Board::Rk3588());
    const auto& hopeless = simulator.Add(
        {.id = {1, 1}, .bytes = 2000 * kMb, .depth = 3, .device = device, .timeout = 5ms});
    const auto& feasible =
        simulator.Add({.id = {1, 2}, .bytes = kMb, .pause = 1ms, .device = device, .timeout = 5ms});
    simulator.Run(200ms);
    EXPECT_EQ(hopeless.counters.done, 0);
    EXPECT_GT(hopeless.counters.expired, 50);
    EXPECT_LT(hopeless.counters.Percentile(100),
              5ms + (device == Device::kCpu ? 200us : Policy::kGpuSlice + 100us));
    EXPECT_EQ(feasible.counters.expired, 0);
  }
}

TEST(QueueTest, AFullQueueRefusesOnlyItsOwner) {
  Simulator simulator(Board::RaspberryPi4());
  const auto& flood = simulator.Add({.id = {1, 1}, .bytes = kMb, .depth = 600});
  const auto& other = simulator.Add({.id = {1, 2}, .bytes = kMb});
  simulator.Run(50ms);
  EXPECT_GT(flood.counters.refused, 0);
  EXPECT_EQ(other.counters.refused, 0);
  EXPECT_LE(simulator.policy().size(), 513);
}

int RunsOfSixteenClients(int max_batch) {
  Simulator simulator(Board::Rk3588(), max_batch);
  std::vector<const SimulatedClient*> clients;
  for (uint64_t i = 0; i < 16; ++i)
    clients.push_back(
        &simulator.Add({.id = {1, i}, .bytes = kKb, .pause = 10us, .device = Device::kGpu}));
  simulator.Run(50ms);
  return std::accumulate(clients.begin(), clients.end(), 0,
                         [](int runs, const auto* client) { return runs + client->counters.done; });
}

TEST(BatchTest, WaitingRunsShareALaunch) {
  EXPECT_GT(RunsOfSixteenClients(32), 7 * RunsOfSixteenClients(1));
}

TEST(BatchTest, ALoneRunWaitsOnlyIfItsProgramAsks) {
  Simulator simulator(Board::Rk3588(), 4);
  const auto& eager =
      simulator.Add({.id = {1, 1}, .bytes = kKb, .pause = 1ms, .device = Device::kGpu});
  const auto& patient =
      simulator.Add({.id = {1, 2}, .bytes = 2 * kKb, .device = Device::kCpu, .batch_window = 3ms});
  simulator.Run(50ms);
  EXPECT_LT(eager.counters.Percentile(100), 42us);
  EXPECT_NEAR(Ratio(patient.counters.Percentile(50), 3ms), 1, 0.01);

  // A full batch goes at once.
  simulator.Add(
      {.id = {1, 3}, .bytes = 2 * kKb, .depth = 3, .device = Device::kCpu, .batch_window = 3ms});
  simulator.Run(5ms);
  EXPECT_LT(patient.counters.Percentile(50), 10us);
  EXPECT_NEAR(patient.counters.batch_members, 4 * patient.counters.done, 3);
}

// A network that leaves most of the GPU idle, and takes longer than a slice.
std::pair<int, Duration> NetworkRunsAndUrgentLatency(int max_batch) {
  Board board = Board::Rk3588();
  board.gpu->launch = 200us;
  Simulator simulator(board, max_batch);
  std::vector<const SimulatedClient*> clients;
  for (uint64_t i = 0; i < 16; ++i) {
    clients.push_back(&simulator.Add(
        {.id = {1, i}, .bytes = 60 * kMb, .pause = 100us, .device = Device::kGpu, .stages = 30}));
  }
  const auto& urgent = simulator.Add({.id = {2, 1},
                                      .bytes = kKb,
                                      .pause = 7ms,
                                      .priority = Priority::kRealtime,
                                      .device = Device::kGpu});
  simulator.Run(500ms);
  simulator.Run(2s);
  int runs = 0;
  for (const SimulatedClient* client : clients) runs += client->counters.done;
  return {runs, urgent.counters.Percentile(100)};
}

TEST(BatchTest, NetworksShareLaunchesOverManySlicesAndUrgentWorkStillGetsIn) {
  const auto [runs, latency] = NetworkRunsAndUrgentLatency(32);
  EXPECT_GT(runs, 2.2 * NetworkRunsAndUrgentLatency(1).first);
  EXPECT_LT(latency, Policy::kGpuSlice + 250us);
}

Duration SettledMedian(const Board& board, int64_t bytes, Device device) {
  Simulator simulator(board);
  const auto& client =
      simulator.Add({.id = {1, 1}, .bytes = bytes, .pause = 2ms, .device = device});
  simulator.Run(1s);
  simulator.Run(200ms);
  return client.counters.Percentile(50);
}

TEST(PlacementTest, AutoMatchesTheBetterDeviceAtEachSize) {
  for (const double gpu_speed : {2.0, 25.0, 100.0}) {
    Board board = Board::Rk3588();
    board.gpu->bytes_per_ns = gpu_speed;
    for (int64_t bytes = kKb; bytes <= 256 * kMb; bytes *= 8) {
      const Duration better = std::min(SettledMedian(board, bytes, Device::kCpu),
                                       SettledMedian(board, bytes, Device::kGpu));
      EXPECT_LT(Ratio(SettledMedian(board, bytes, Device::kAuto), better), 1.02)
          << bytes << " bytes, GPU at " << gpu_speed;
    }
  }
}

TEST(PlacementTest, WorkStaysOnTheCpuUntilItsKernelIsBuilt) {
  Board board = Board::Rk3588();
  board.gpu->bytes_per_ns = 100;
  Simulator simulator(board);
  const auto& client = simulator.Add({.id = {1, 1}, .bytes = 16 * kMb});
  simulator.Run(100ms);
  EXPECT_GT(client.counters.done, 100);
  EXPECT_EQ(client.counters.on_gpu, 0);
  simulator.Run(200ms);
  EXPECT_GT(client.counters.on_gpu, client.counters.done * 3 / 4);
}

TEST(PlacementTest, FollowsAGpuThatThrottlesAndRecovers) {
  Board board = Board::Rk3588();
  board.gpu->bytes_per_ns = 60;
  board.gpu->slowdown = [](Duration time) { return time > 1s && time < 2s ? 8.0 : 1.0; };
  Simulator simulator(board);
  const auto& client = simulator.Add({.id = {1, 1}, .bytes = 8 * kMb});
  for (const bool gpu_is_faster : {true, false, true}) {
    simulator.Run(500ms);
    simulator.Run(500ms);
    EXPECT_NEAR(static_cast<double>(client.counters.on_gpu) / client.counters.done,
                gpu_is_faster ? 1 : 0, 0.05);
  }
}

TEST(PlacementTest, ALongStallBansNoDevice) {
  Board board = Board::Rk3588();
  board.gpu->bytes_per_ns = 60;
  board.gpu->slowdown = [](Duration time) { return time < 1s ? 100.0 : 1.0; };
  Simulator simulator(board);
  const auto& client = simulator.Add({.id = {1, 1}, .bytes = 8 * kMb});
  simulator.Run(2s);
  simulator.Run(100ms);
  EXPECT_GT(client.counters.on_gpu, client.counters.done * 9 / 10);
}

int BackloggedRuns(const Board& board, Device device) {
  Simulator simulator(board);
  const auto& client =
      simulator.Add({.id = {1, 1}, .bytes = 4 * kMb, .depth = 32, .device = device});
  simulator.Run(200ms);
  simulator.Run(200ms);
  return client.counters.done;
}

TEST(PlacementTest, ABacklogUsesBothDevices) {
  const Board board = Board::Rk3588();
  EXPECT_GT(BackloggedRuns(board, Device::kAuto),
            0.85 * (BackloggedRuns(board, Device::kCpu) + BackloggedRuns(board, Device::kGpu)));
}

// Each camera has one frame in flight, of a network of 50 layers that takes the CPU about 10 ms.
int FramesOfFourCameras(const Board& board, Device device) {
  Simulator simulator(board);
  std::vector<const SimulatedClient*> cameras;
  for (uint64_t i = 0; i < 4; ++i) {
    cameras.push_back(&simulator.Add({.id = {1, i},
                                      .bytes = 200 * kMb,
                                      .pause = 100us,
                                      .device = device,
                                      .timeout = i * 10s,
                                      .stages = 50}));
  }
  simulator.Run(500ms);
  simulator.Run(1s);
  return std::accumulate(cameras.begin(), cameras.end(), 0,
                         [](int runs, const auto* camera) { return runs + camera->counters.done; });
}

TEST(PlacementTest, CamerasUseBothDevices) {
  Board board = Board::Rk3588();
  const int cpu = FramesOfFourCameras(board, Device::kCpu);
  for (const double gpu_speed : {6.0, 12.0, 25.0, 50.0, 100.0}) {
    board.gpu->bytes_per_ns = gpu_speed;
    const int gpu = FramesOfFourCameras(board, Device::kGpu);
    const int both = FramesOfFourCameras(board, Device::kAuto);
    // Alone, a GPU that is much the faster has larger batches.
    EXPECT_GE(both, (gpu < 1.5 * cpu ? 0.9 : 0.8) * (cpu + gpu)) << "GPU at " << gpu_speed;
  }
}

TEST(PlacementTest, AnOpenClDeviceThatIsTheCpuIsNoExtraHardware) {
  Board board = Board::Rk3588();
  board.gpu->is_the_cpu = true;
  EXPECT_EQ(BackloggedRuns(board, Device::kAuto), BackloggedRuns(board, Device::kCpu));
}

TEST(CostModelTest, SurvivesARestartAndADamagedFile) {
  const Workload work = {.key = 7, .family = 8, .bytes = kMb};
  CostModel first;
  first.LearnCpu(work, 123us, false);
  first.LearnGpu(work, 456us, 1, false);
  CostModel second;
  second.Parse(first.Serialize() + "9 nan 1 1 1 1 1\n10 -5 1 1 1 1 1\n11 garbage\n");
  EXPECT_EQ(second.Serialize(), first.Serialize());
  EXPECT_EQ(second.Of(work).gpu.value, 456'000);
  // Another shape of the same work is judged by its rate.
  EXPECT_NEAR(second.Of({.key = 12, .family = 8, .bytes = 2 * kMb}).cpu.value, 246'000, 10);
}

}  // namespace
}  // namespace tensord
