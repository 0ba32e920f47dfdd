// A Task is what the scheduling policy knows of a piece of work: whose it is, how urgent and how
// large, but not its tensors or kernels. Job, Scheduler::Guest and the tests' simulator derive from
// it. Once it is admitted, the scheduler's mutex guards it.
#ifndef TENSORD_SERVER_SCHEDULER_TASK_H_
#define TENSORD_SERVER_SCHEDULER_TASK_H_

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "core/run_options.h"
#include "server/scheduler/window_shares.h"

namespace tensord {

using Duration = std::chrono::nanoseconds;
// The policy never reads a clock: its callers say what time it is.
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// Whose work it is. Devices are shared fairly among users, then among each user's processes.
struct ClientId {
  uint64_t user = 0;
  uint64_t process = 0;
};

// An urgency is a priority as an array index, with 0 the most urgent.
inline constexpr int kUrgencies = 3;
constexpr int UrgencyOf(Priority priority) {
  return priority == Priority::kRealtime ? 0 : priority == Priority::kNormal ? 1 : 2;
}

struct Workload {
  const void* batch_key = nullptr;  // Tasks with the same one can share a batch.
  uint64_t key = 0;                 // Names this work to the cost model.
  uint64_t family = 0;              // The same, but shared by all shapes of this work.
  int64_t bytes = 0;
  // On the CPU the work is a series of stages, each with this many windows that can run in
  // parallel.
  std::span<const int64_t> stage_windows;
  // If not 0, tasks with the same one can share a pass over their weights on the CPU.
  uint64_t weights_key = 0;
};

struct ShareNode;

struct Task {
  enum class Gpu : uint8_t { kUnable, kUnbuilt, kReady };
  enum class Outcome : uint8_t { kDone, kCancelled, kExpired, kFailed };

  // Set before Policy::Admit.
  ClientId client;
  Priority priority = Priority::kNormal;
  Device wanted = Device::kAuto;
  Time deadline = Time::max();
  Duration batch_window{0};
  Workload work;
  Gpu gpu = Gpu::kUnable;
  bool is_guest = false;  // See Policy::AdmitGuest.

  // Set by the policy.
  Device device = Device::kCpu;
  bool wants_gpu_build = false;  // It would have gone to the GPU, were its kernels built.
  Outcome outcome = Outcome::kDone;
  int batch_size = 1;
  std::vector<Task*> followers;  // The rest of the batch that this leads.

  // Bookkeeping, which only the policy and its queues write.
  struct Books {
    // kHeld: in a batch window. kAside: out of the queue, because it is running or awaits Resume.
    enum class State : uint8_t { kOutside, kHeld, kQueued, kAside };
    State state = State::kOutside;
    bool started = false;
    bool exploring = false;
    ShareNode* share = nullptr;
    Task* leader = nullptr;  // Of the batch that it follows.
    Task* previous = nullptr;
    Task* next = nullptr;
    Duration expected{0};  // Device time still to come, as counted in the backlog.
    Duration spent{0};
    Duration turn{0};  // Spent since shorter tasks were last let past.
    size_t stage = 0;
    int64_t claimed = 0;  // Windows of that stage.
    WindowShares windows;
    int running = 0;  // Threads that are working on it.
  } books;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_TASK_H_
