// Runs that need more of the daemon's memory together than its quota allows.
#include <thread>

#include "daemon.h"

namespace tensord {
namespace {

using enum DType;
using Doubles = std::vector<double>;

class MemoryPressureTest : public testing::TestWithParam<std::string> {
 protected:
  // Its one temporary takes 1 MB. `work` reduces each row of the input to an element of that.
  Program WithTemporary(const std::string& work) const {
    Graph graph;
    graph.AddOutput(graph.Add("max", {graph.Add(work, {graph.AddInput()}, {{"axis", 1}})}));
    return client_.Prepare(graph).value();
  }
  Tensor Rows() const { return Filled(client_, Dense(kF32, {kRows, 2}), Doubles(2 * kRows, 3)); }

  static constexpr int64_t kRows = 1 << 18;
  Daemon daemon_{{"--opencl-device=none", "--threads=2", "--max-daemon-bytes-per-user=16M"}};
  const Client client_ = daemon_.Connect(GetParam());
};

TEST_P(MemoryPressureTest, EveryCallThatFitsAloneIsAnswered) {
  const Program program = WithTemporary("sum");
  const Tensor rows = Rows();
  std::vector<std::jthread> callers;
  for (int i = 0; i < 100; ++i) {
    callers.emplace_back([&, i] {
      const RunOptions options = {.priority =
                                      i % 2 == 0 ? Priority::kNormal : Priority::kBackground};
      const StatusOr<RunResult> result = program.Run({rows}, {}, options);
      ASSERT_TRUE(IsOk(result));
      EXPECT_EQ(ValuesOf(result->output()), Doubles{6});
    });
  }
  callers.clear();
  EXPECT_TRUE(Eventually([&] { return daemon_.Counter("daemon_bytes") == 0; }));
}

INSTANTIATE_TEST_SUITE_P(, MemoryPressureTest, testing::Values("ring", "grpc", "tcp"),
                         [](const auto& instance) { return instance.param; });

class LocalMemoryPressureTest : public MemoryPressureTest {};

TEST_P(LocalMemoryPressureTest, UrgentCallsPassThoseThatWait) {
  const Program slow = WithTemporary("prod");
  const Tensor endless = SlowInput(client_);
  std::vector<PendingRun> waiting;
  for (int i = 0; i < 64; ++i)
    waiting.push_back(slow.Submit({endless}, {}, {.priority = Priority::kBackground}));
  ASSERT_TRUE(Eventually([&] { return daemon_.Counter("runs_in_flight") > 32; }));
  for (const Priority priority : {Priority::kRealtime, Priority::kNormal}) {
    EXPECT_EQ(
        ValuesOf(WithTemporary("sum").Run({Rows()}, {}, {.priority = priority}).value().output()),
        Doubles{6});
  }
  EXPECT_LE(daemon_.Counter("daemon_bytes"), 8 << 20);
  for (PendingRun& run : waiting) run.Cancel();
  for (PendingRun& run : waiting) {
    const StatusCode code = run.Wait().status().code();
    EXPECT_TRUE(code == StatusCode::kCancelled || code == StatusCode::kOk);
  }
  EXPECT_EQ(daemon_.Counter("daemon_bytes") + daemon_.Counter("waiting_for_memory"), 0);
}

INSTANTIATE_TEST_SUITE_P(, LocalMemoryPressureTest, testing::Values("ring", "grpc"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace tensord
