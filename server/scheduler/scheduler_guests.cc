// The part of the scheduler that shares the CPU with the threads that load and plan programs.
#include <ctime>

#include "server/scheduler/scheduler.h"

namespace tensord {
namespace {

constexpr Duration kTurn = std::chrono::microseconds(200);
// How long a worker sleeps for a guest. One that has reached no preemption point by then is waiting
// for something, or is in a long library call.
constexpr Duration kLongestTurn = 5 * kTurn;
// While realtime work is in flight, all other guests together get one turn in this time.
constexpr Duration kPeriodBesideRealtime = 20 * kTurn;

Duration ThreadTime() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

}  // namespace

Scheduler::Guest::Guest(Scheduler& scheduler, ClientId id, Priority guests_priority)
    : scheduler_(scheduler), scope_([this] { AtPreemptionPoint(); }) {
  client = id;
  priority = guests_priority;
}

Scheduler::Guest::~Guest() {
  if (!turn_ends_) return;
  --scheduler_.guests_;
  const MutexLock lock(scheduler_.mutex_);
  scheduler_.EndTurn(*this);
}

void Scheduler::Guest::AtPreemptionPoint() {
  if (turn_ends_ && Now() < *turn_ends_) return;
  const Duration before = std::exchange(thread_time_, ThreadTime());
  // The first turn is free, so that planning one operator waits for nothing.
  if (turn_ends_) {
    scheduler_.AwaitTurn(*this, thread_time_ - before);
  } else {
    ++scheduler_.guests_;
  }
  turn_ends_ = Now() + kTurn;
}

void Scheduler::EndTurn(Guest& guest) {
  if (const std::shared_ptr<Condition> host = std::move(guest.host_)) host->NotifyOne();
}

// Whether the guest must wait for the sake of realtime runs. Such a run has many stages, and a
// worker that is idle between two of them is about to be needed.
bool Scheduler::MustSpareRealtime(const Guest& guest) const {
  return realtime_jobs_ > 0 && guest.priority != Priority::kRealtime &&
         Now() < next_guest_beside_realtime_;
}

void Scheduler::AwaitTurn(Guest& guest, Duration used) {
  Actions actions;
  const MutexLock lock(mutex_);
  EndTurn(guest);
  if (jobs_.empty() && guests_ <= threads()) return;
  do {
    while (MustSpareRealtime(guest)) realtime_ended_.Wait(mutex_, next_guest_beside_realtime_);
    guest.answer_ = Guest::Answer::kNone;
    policy_.AdmitGuest(guest, std::exchange(used, {}));
    Staff(actions);
    mutex_.Unlock();
    Perform(actions);
    mutex_.Lock();
    while (guest.answer_ == Guest::Answer::kNone) guest.answered_.Wait(mutex_);
  } while (guest.answer_ != Guest::Answer::kGo);
}

void Scheduler::Host(Guest& guest, Actions& actions) {
  const auto host = std::make_shared<Condition>();
  if (MustSpareRealtime(guest)) {
    guest.answer_ = Guest::Answer::kLater;
  } else {
    guest.answer_ = Guest::Answer::kGo;
    guest.host_ = host;
    if (realtime_jobs_ > 0 && guest.priority != Priority::kRealtime)
      next_guest_beside_realtime_ = Now() + kPeriodBesideRealtime;
  }
  guest.answered_.NotifyOne();
  ++counters_.cpu_steps;
  mutex_.Unlock();
  Perform(actions);
  mutex_.Lock();
  // The guest drops its reference to `host`, under the lock, when its turn ends.
  for (const Time until = Now() + kLongestTurn; host.use_count() > 1;) {
    if (!host->Wait(mutex_, until)) break;
  }
}

}  // namespace tensord
