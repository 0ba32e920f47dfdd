#include "server/session/monitor.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"

namespace tensord {
namespace {

constexpr size_t kMostTaps = 4;
constexpr size_t kMostEvents = 16384;  // Waiting in one tap.
constexpr std::chrono::seconds kLinger{5};

}  // namespace

void Histogram::Add(Duration time) {
  const float microseconds = std::max(static_cast<float>(time.count()) / 1000, 1.0F);
  ++counts[std::min(static_cast<int>(std::ceil(4 * std::log2(microseconds))), kBuckets - 1)];
  sum += time;
}

void Tally::Add(const JobResult& result) {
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

void Monitor::Record(const std::shared_ptr<Activity>& activity, const CheckedProgram& program,
                     Priority priority, const JobResult& result) {
  const MutexLock lock(mutex_);
  activity->tally_.Add(result);
  activity->last_seen_ = result.received + result.queued + result.ran;
  totals_.by_priority[UrgencyOf(priority)].Add(result);
  ++totals_.by_code[static_cast<int>(result.status.code())];
  std::erase_if(taps_, [&](const std::weak_ptr<Tap>& weak) {
    const std::shared_ptr<Tap> tap = weak.lock();
    if (tap == nullptr) return true;
    if (tap->events.size() == kMostEvents) return ++tap->dropped, false;
    tap->events.push_back({activity,
                           program.is_operator ? program.steps[0].op->description.name
                                               : "program " + program.name.substr(0, 8),
                           priority, result});
    return false;
  });
}

std::vector<Monitor::ClientRow> Monitor::Clients() {
  std::vector<ClientRow> rows;
  const MutexLock lock(mutex_);
  Forget(std::chrono::steady_clock::now() - kLinger);
  for (const auto& [key, activity] : clients_) rows.push_back({activity, activity->tally_});
  return rows;
}

Monitor::Totals Monitor::totals() {
  const MutexLock lock(mutex_);
  return totals_;
}

StatusOr<std::shared_ptr<Monitor::Tap>> Monitor::OpenTap() {
  const MutexLock lock(mutex_);
  std::erase_if(taps_, [](const std::weak_ptr<Tap>& tap) { return tap.expired(); });
  if (taps_.size() == kMostTaps)
    return Error(StatusCode::kResourceExhausted, "%d traces are being taken already", kMostTaps);
  auto tap = std::make_shared<Tap>();
  taps_.push_back(tap);
  return tap;
}

Monitor::Tap Monitor::Read(Tap& tap) {
  const MutexLock lock(mutex_);
  return std::exchange(tap, {});
}

}  // namespace tensord
