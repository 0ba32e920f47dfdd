// Drives the real scheduling Policy with a simulated clock, clients and board, so that
// simulation_test.cc can check fairness and latency on hardware that it does not have. Everything
// happens on the test's own thread, and no kernel runs.
#ifndef TENSORD_TESTS_SERVER_SIMULATOR_H_
#define TENSORD_TESTS_SERVER_SIMULATOR_H_

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "server/scheduler/policy.h"

namespace tensord {

struct Board {
  struct Gpu {
    Duration launch;  // For each batch.
    double bytes_per_ns;
    // How many times slower than that it is at a given time.
    std::function<double(Duration)> slowdown = [](Duration) { return 1.0; };
    bool is_the_cpu = false;
  };

  // 4 A76 cores at 4 GB/s each and 4 A55 cores 2.3 times slower; a Mali-G610 that shares their
  // memory, with a launch of 41 us and 25 GB/s. Cores do not slow each other.
  static Board Rk3588();
  // 4 A72 cores at 1 GB/s each, and no GPU.
  static Board RaspberryPi4();

  std::vector<double> cores;  // Bytes for each nanosecond, fastest first.
  std::optional<Gpu> gpu;
};

// Keeps `depth` runs in flight, each submitted `pause` after an earlier one ended.
struct SimulatedClient {
  ClientId id;
  int64_t bytes = 0;
  int depth = 1;
  Duration pause{0};
  Priority priority = Priority::kNormal;
  Device device = Device::kAuto;
  Duration timeout{0};
  Duration batch_window{0};
  int stages = 1;  // Each is a launch on the GPU.

  // Since the last Simulator::Run began.
  struct Counters {
    Duration Percentile(double percent) const;

    int done = 0;
    int on_gpu = 0;
    int expired = 0;
    int refused = 0;
    int batch_members = 0;
    Duration device_time{0};
    std::vector<Duration> latencies;  // Of the expired runs too.
  } counters;
};

class Simulator {
 public:
  explicit Simulator(Board board, int max_batch = 32);

  // Clients with equal `bytes` run the same program.
  SimulatedClient& Add(const SimulatedClient& client);
  void Run(Duration duration);
  Policy& policy() { return policy_; }
  // How often a core has gone from one task to another.
  int task_changes() const { return task_changes_; }

 private:
  struct Program {
    std::vector<int64_t> windows;  // For each stage.
    Task::Gpu gpu = Task::Gpu::kUnbuilt;
  };
  struct SimulatedTask : Task {
    SimulatedClient* owner;
    Time submitted;
    Duration gpu_left{0};
  };

  void After(Duration delay, std::function<void()> action) {
    events_.emplace(now_ + delay, std::move(action));
  }
  void Submit(SimulatedTask& task);
  void Charge(Task& leader, Duration spent);
  void Collect();
  void StartCpu(size_t core);
  void StartGpu();

  const Board board_;
  Policy policy_;
  Time now_;
  std::multimap<Time, std::function<void()>> events_;
  std::deque<SimulatedClient> clients_;
  std::deque<SimulatedTask> tasks_;
  std::map<int64_t, Program> programs_;
  std::vector<bool> core_busy_;
  std::map<size_t, Policy::Turn> turns_;  // By core, as is the next.
  std::map<size_t, const Task*> last_tasks_;
  int task_changes_ = 0;
  bool gpu_busy_ = false;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_SERVER_SIMULATOR_H_
