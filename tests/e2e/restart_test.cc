// The client library across the death of its daemon.
#include <poll.h>
#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "daemon.h"
#include "proto/unix_socket.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;
using Doubles = std::vector<double>;

class RestartTest : public testing::TestWithParam<std::string> {
 protected:
  // Holds its runs for a second, so that they are in flight when the daemon dies.
  Program SlowFloor() const {
    Graph graph = {.batch_window = 1s};
    graph.AddOutput(graph.Add("floor", {graph.AddInput()}));
    return client_.Prepare(graph).value();
  }
  Tensor Halves() const { return Filled(client_, Dense(DType::kF32, {3}), {0.5, 1.5, 2.5}); }
  void KillWithRunsInFlight(int runs) {
    ASSERT_TRUE(Eventually([&] { return daemon_.Counter("runs_in_flight") == runs; }));
    daemon_.Stop(SIGKILL);
  }

  Daemon daemon_;
  const Client client_ = daemon_.Connect(GetParam(), 60s);
};

TEST_P(RestartTest, TensorsAndProgramsServeTheNextDaemon) {
  Graph graph;
  graph.AddOutput(graph.Add("sum", {graph.Add("floor", {graph.AddInput()})}));
  const Program program = client_.Prepare(graph).value();
  const Tensor large = Filled(client_, Dense(DType::kF32, {100'000}), Doubles(100'000, 1.5));
  for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
    EXPECT_EQ(ValuesOf(program.Run({large}).value().output()), Doubles{100'000});
    daemon_.Stop(signal);
    const Tensor meanwhile = Halves();
    ASSERT_TRUE(daemon_.Start());
    ASSERT_TRUE(IsOk(client_.Operator("floor").Run({meanwhile}, {meanwhile})))
        << "it cannot have begun";
    EXPECT_EQ(ValuesOf(meanwhile), (Doubles{0, 1, 2}));
  }
}

TEST_P(RestartTest, KeptResultsServeTheNextDaemon) {
  Tensors results;
  for (int i = 0; i < 100; ++i) {
    const Tensor x = Filled(client_, Dense(DType::kF32, {5000}), Doubles(5000, i + 0.5));
    results.push_back(client_.Run("floor", {x}).value().output());
  }
  daemon_.Stop(SIGKILL);
  ASSERT_TRUE(daemon_.Start());
  for (int i = 0; i < 100; ++i)
    ASSERT_EQ(ValuesOf(client_.Run("min", {results[i]}).value().output()), Doubles{1.0 * i});
}

TEST_P(RestartTest, RunsInFlightAreRepeated) {
  const Program floor = SlowFloor();
  pollfd completions = {.fd = client_.completion_fd(), .events = POLLIN};
  PendingRun polled = floor.Submit({Halves()});
  std::jthread waiter([&] {
    EXPECT_EQ(ValuesOf(floor.Run({Halves()}).value().output()), (Doubles{0, 1, 2}));
  });
  KillWithRunsInFlight(2);
  EXPECT_FALSE(polled.Ready());
  ASSERT_TRUE(daemon_.Start());
  while (!polled.Ready()) {
    ASSERT_EQ(poll(&completions, 1, 60'000), 1);
    client_.ClearCompletions();
  }
  EXPECT_EQ(ValuesOf(polled.Wait().value().output()), (Doubles{0, 1, 2}));

  PendingRun later = client_.Operator("sum").Submit({Halves()});
  while (!later.Ready()) {
    ASSERT_EQ(poll(&completions, 1, 60'000), 1) << "the new ring is watched too";
    client_.ClearCompletions();
  }
}

TEST_P(RestartTest, ARunInPlaceIsReportedUnlessItCannotHaveHappened) {
  const Tensor x = Halves();
  PendingRun run = SlowFloor().Submit({x}, {x});
  KillWithRunsInFlight(1);
  ASSERT_TRUE(daemon_.Start());
  if (client_.is_local()) {
    EXPECT_TRUE(Fails(run.Wait(), "may have half happened", StatusCode::kAborted));
    EXPECT_EQ(daemon_.Counter("runs") + daemon_.Counter("runs_in_flight"), 0);
  } else {
    EXPECT_EQ(ValuesOf(run.Wait().value().output()), (Doubles{0, 1, 2})) << "no byte had come back";
  }
}

TEST_P(RestartTest, WaitingForTheNextDaemonEndsWithACancelOrATimeout) {
  const Program sum = client_.Operator("sum");
  daemon_.Stop(SIGKILL);
  PendingRun cancelled = sum.Submit({Halves()});
  cancelled.Cancel();
  EXPECT_EQ(cancelled.Wait().status().code(), StatusCode::kCancelled);
  EXPECT_EQ(sum.Run({Halves()}, {}, {.timeout = 50ms}).status().code(), StatusCode::kUnavailable);
  EXPECT_EQ(client_.Ping().code(), StatusCode::kUnavailable);
  ASSERT_TRUE(daemon_.Start());
  EXPECT_TRUE(IsOk(sum.Run({Halves()})));
}

TEST_P(RestartTest, ASocketWithNoDaemonBehindItDoesNotOutlastThePatience) {
  const Client hasty = daemon_.Connect(GetParam(), 300ms);
  daemon_.Stop(SIGTERM);
  const UniqueFd held(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_un address = UnixAddress(daemon_.socket()).value();
  ASSERT_EQ(bind(held.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  ASSERT_EQ(listen(held.get(), 16), 0);
  EXPECT_EQ(hasty.Run("sum", {Tensor()}).status().code(), StatusCode::kUnavailable);
}

INSTANTIATE_TEST_SUITE_P(, RestartTest, testing::Values("ring", "grpc", "tcp"),
                         [](const auto& instance) { return instance.param; });

}  // namespace

}  // namespace tensord
