// Batches that share weights on the CPU, with the policy driven by hand.
#include "server/scheduler/policy.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

class SharingTest : public testing::Test {
 protected:
  // Admits two tasks of one model, and runs the first window.
  void Start(Priority priority, Time deadline) {
    for (Task& task : tasks_) {
      task.client.process = &task - tasks_;
      task.priority = priority;
      task.deadline = deadline;
      task.work = {&task, 1, 1, 8 << 20, kWindows, 1};
      ASSERT_TRUE(IsOk(policy_.Admit(task, Time())));
    }
    Policy::Turn turn;
    policy_.FinishCpu(policy_.TakeCpu(0, turn).value_or(Policy::CpuWork()), milliseconds(1));
  }

  static constexpr int64_t kWindows[] = {4, 4};
  Task tasks_[2];
  Policy policy_{{}, {}, [](Task&) {}};
};

TEST_F(SharingTest, ABatchEndsAtOnceWhenItsLastMemberIsStopped) {
  Start(Priority::kNormal, Time::max());
  ASSERT_EQ(tasks_[0].batch_size, 2);
  policy_.Stop(tasks_[0], Task::Outcome::kCancelled);
  EXPECT_TRUE(policy_.ended().empty());
  policy_.Stop(tasks_[1], Task::Outcome::kCancelled);
  EXPECT_EQ(policy_.ended().size(), 2);
  EXPECT_EQ(policy_.cpu_demand(), 0);
}

TEST_F(SharingTest, ARunStaysOutIfUrgentWorkCouldMakeTheBatchOutlastItsTimeout) {
  Start(Priority::kBackground, Time() + seconds(1));
  EXPECT_EQ(tasks_[0].batch_size, 1);
}

}  // namespace
}  // namespace tensord
