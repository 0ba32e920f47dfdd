// Counts the runs that end, by client and in total, for `tensorctl top`, traces and metrics. Each
// job records itself on the thread that completes it, and the gRPC and metrics threads read the
// results. Engine owns the Monitor, which is thread-safe.
#ifndef TENSORD_SERVER_SESSION_MONITOR_H_
#define TENSORD_SERVER_SESSION_MONITOR_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "core/mutex.h"
#include "server/program/plan.h"
#include "server/scheduler/job.h"
#include "server/session/caller.h"

namespace tensord {

// Bucket i counts times up to 2^(i/4) microseconds, and the last one all that are longer.
struct Histogram {
  static constexpr int kBuckets = 113;
  void Add(Duration time);

  std::array<int64_t, kBuckets> counts = {};
  Duration sum{0};
};

// Totals over a set of runs.
struct Counters {
  void Add(const JobResult& result);

  int64_t runs = 0;
  int64_t errors = 0;
  int64_t batched = 0;
  Duration cpu_time{0};
  Duration gpu_time{0};
  Histogram latency;
};

// One client's entry in the Monitor.
class Activity {
 public:
  Activity(uint64_t serial, Identity identity) : serial(serial), identity(std::move(identity)) {}

  const uint64_t serial;
  const Identity identity;
  std::atomic<int64_t> in_flight = 0;

 private:
  friend class Monitor;
  Counters counters_;
  Time last_seen_;
};

class Monitor {
 public:
  struct ClientRow {
    std::shared_ptr<const Activity> activity;
    Counters counters;
  };
  struct Totals {
    std::array<Counters, kUrgencies> by_priority;
    std::array<int64_t, static_cast<int>(StatusCode::kUnauthenticated) + 1> by_code = {};
  };
  struct Event {
    std::shared_ptr<const Activity> activity;
    std::string work;     // The operator, or the program's label.
    std::string program;  // Its name, or empty for an operator.
    std::shared_ptr<const ProgramUsage> usage;
    Priority priority;
    JobResult result;
  };
  // One trace in progress. The monitor adds events for as long as anybody holds it.
  struct TraceSubscriber {
    std::vector<Event> events;
    size_t layers = 0;  // In the events.
    int64_t dropped = 0;
  };

  // The same for all connections of a process.
  std::shared_ptr<Activity> ActivityOf(const Identity& identity);
  void Record(const std::shared_ptr<Activity>& activity, const Plan& plan, Priority priority,
              const JobResult& result);

  std::vector<ClientRow> Clients();
  Totals totals();
  // ResourceExhausted if too many traces are being taken already.
  StatusOr<std::shared_ptr<TraceSubscriber>> Subscribe();
  // Returns what the subscriber has gathered, and empties it.
  TraceSubscriber Read(TraceSubscriber& subscriber);

 private:
  // Drops the clients that have gone, and were last seen before `time`.
  void Forget(Time time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::map<std::tuple<uint64_t, uint64_t, std::string>, std::shared_ptr<Activity>> clients_
      ABSL_GUARDED_BY(mutex_);
  size_t forget_at_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t serials_ ABSL_GUARDED_BY(mutex_) = 0;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<TraceSubscriber>> subscribers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_MONITOR_H_
