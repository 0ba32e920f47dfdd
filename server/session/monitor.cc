#include "server/session/monitor.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"

namespace tensord {
namespace {

constexpr size_t kMostSubscribers = 4;
constexpr size_t kMostEvents = 16384;  // Waiting in one subscriber.
constexpr std::chrono::seconds kLinger{5};

}  // namespace

void Histogram::Add(Duration time) {
  const float microseconds = std::max(static_cast<float>(time.count()) / 1000, 1.0F);
  ++counts[std::min(static_cast<int>(std::ceil(4 * std::log2(microseconds))), kBuckets - 1)];
  sum += time;
}

void Counters::Add(const JobResult& result) {
  ++runs;
  errors += result.status.ok() ? 0 : 1;
  batched += result.batch_size;
  cpu_time += result.cpu_time;
  gpu_time += result.gpu_time;
  latency.Add(result.queued + result.ran);
}

void Monitor::Forget(Time time) {
  std::erase_if(clients_, [time](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->last_seen_ < time;
  });
}

std::shared_ptr<Activity> Monitor::ActivityOf(const Identity& identity) {
  const MutexLock lock(mutex_);
  if (clients_.size() > forget_at_) {
    Forget(Time::max());
    forget_at_ = 2 * clients_.size() + 64;
  }
  std::shared_ptr<Activity>& activity =
      clients_[{identity.client.user, identity.client.process, identity.name}];
  if (activity == nullptr) activity = std::make_shared<Activity>(++serials_, identity);
  return activity;
}

void Monitor::Record(const std::shared_ptr<Activity>& activity, const Plan& plan, Priority priority,
                     const JobResult& result) {
  if (ProgramUsage* usage = plan.program_usage.get()) {
    ++usage->runs;
    usage->busy_ns += (result.cpu_time + result.gpu_time).count();
    usage->NoteRunBytes(plan.execution.arena_bytes);
  }
  const MutexLock lock(mutex_);
  activity->counters_.Add(result);
  activity->last_seen_ = result.received + result.queued + result.ran;
  totals_.by_priority[UrgencyOf(priority)].Add(result);
  ++totals_.by_code[static_cast<int>(result.status.code())];
  std::erase_if(subscribers_, [&](const std::weak_ptr<TraceSubscriber>& weak) {
    const std::shared_ptr<TraceSubscriber> subscriber = weak.lock();
    if (subscriber == nullptr) return true;
    if (subscriber->events.size() + subscriber->layers >= kMostEvents)
      return ++subscriber->dropped, false;
    const CheckedProgram& program = *plan.program;
    subscriber->events.push_back(
        {activity, program.is_operator ? program.nodes[0].op->description.name : program.label,
         program.is_operator ? "" : program.name, plan.program_usage, priority, result});
    subscriber->layers += result.layers.size();
    return false;
  });
}

std::vector<Monitor::ClientRow> Monitor::Clients() {
  std::vector<ClientRow> rows;
  const MutexLock lock(mutex_);
  Forget(std::chrono::steady_clock::now() - kLinger);
  for (const auto& [key, activity] : clients_) rows.push_back({activity, activity->counters_});
  return rows;
}

Monitor::Totals Monitor::totals() {
  const MutexLock lock(mutex_);
  return totals_;
}

StatusOr<std::shared_ptr<Monitor::TraceSubscriber>> Monitor::Subscribe() {
  const MutexLock lock(mutex_);
  std::erase_if(subscribers_, [](const std::weak_ptr<TraceSubscriber>& subscriber) {
    return subscriber.expired();
  });
  if (subscribers_.size() == kMostSubscribers)
    return Error(StatusCode::kResourceExhausted, "%d traces are being taken already",
                 kMostSubscribers);
  auto subscriber = std::make_shared<TraceSubscriber>();
  subscribers_.push_back(subscriber);
  return subscriber;
}

Monitor::TraceSubscriber Monitor::Read(TraceSubscriber& subscriber) {
  const MutexLock lock(mutex_);
  return std::exchange(subscriber, {});
}

}  // namespace tensord
