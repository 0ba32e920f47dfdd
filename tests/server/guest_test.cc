// Threads that load and plan take their turns on the CPU pool.
#include <atomic>
#include <thread>

#include "server/scheduler/scheduler.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;

// How much time each of two guests gets, when their turns last this long.
std::array<Duration, 2> Shares(std::array<Priority, 2> priorities, std::array<Duration, 2> turns) {
  Policy policy({.threads = 1});
  std::array<Task, 2> guests;
  std::array<Duration, 2> used = {};
  for (uint64_t i = 0; i < 2; ++i) {
    guests[i].client = {i};
    guests[i].priority = priorities[i];
    policy.AdmitGuest(guests[i], {});
  }
  while (used[0] + used[1] < 2100ms) {
    Policy::Turn turn;
    const size_t next = policy.TakeCpu(0, turn).value().task - guests.data();
    used[next] += turns[next];
    policy.AdmitGuest(guests[next], turns[next]);
  }
  return used;
}

TEST(GuestTest, PlanningIsChargedToItsUsersShare) {
  using enum Priority;
  EXPECT_NEAR(Shares({kNormal, kNormal}, {200us, 5ms})[1] / 1.0ms, 1050, 10);
  EXPECT_NEAR(Shares({kNormal, kBackground}, {200us, 200us})[1] / 1.0ms, 100, 10);
}

TEST(GuestTest, MoreGuestsThanWorkersAllFinish) {
  Scheduler scheduler({.policy = {.threads = 1}, .gpu = {.enabled = false}});
  std::atomic<int> finished = 0;
  std::vector<std::jthread> planners;
  for (uint64_t user = 0; user < 6; ++user) {
    planners.emplace_back([&, user] {
      const Scheduler::Guest guest(scheduler, {user}, static_cast<Priority>(user % 3));
      for (int turn = 0; turn < 20; ++turn) {
        std::this_thread::sleep_for(300us);
        PreemptionPoint();
      }
      ++finished;
    });
  }
  EXPECT_TRUE(Eventually([&] { return finished == 6; }));
}

}  // namespace
}  // namespace tensord
