// Threads that load and plan take their turns on the CPU pool.
#include <atomic>
#include <thread>

#include "server/scheduler/scheduler.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

TEST(GuestTest, MoreGuestsThanWorkersTakeTurnsAndAllFinish) {
  Scheduler scheduler({.policy = {.threads = 1}, .gpu = {.enabled = false}});
  const auto turns = [&] {
    std::map<std::string, int64_t> counters;
    scheduler.AddCounters(counters);
    return counters.at("cpu_steps");
  };
  std::atomic<bool> enough = false;
  std::vector<std::jthread> planners;
  for (uint64_t user = 0; user < 6; ++user) {
    planners.emplace_back([&, user] {
      const Scheduler::Guest guest(scheduler, {user}, static_cast<Priority>(user % 3));
      while (!enough) PreemptionPoint();
    });
  }
  EXPECT_TRUE(Eventually([&] { return turns() > 100; }));
  enough = true;
}

}  // namespace
}  // namespace tensord
