// The sessions, rings and scheduler with their real threads.
#include <sys/socket.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "client/ring_client.h"
#include "local_daemon.h"
#include "proto/unix_socket.h"
#include "tests/support/random.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

using internal::RingClient;
using internal::SharedBuffer;

class RingTest : public LocalDaemonTest {
 protected:
  RingTest() : LocalDaemonTest(SmallLimits()) {}

  // A session whose slot 0 is the sum of `count` floats, which lie after the result in its buffer.
  struct Peer {
    ring::Submission Entry(int64_t result = 0) const {
      return {.kind = ring::Kind::kRun,
              .tensor_count = 2,
              .tensors = {{id(), kResults * 4}, {id(), result * 4}}};
    }
    uint64_t id() const { return buffer->IdIn(*session).value(); }
    float* floats() const { return reinterpret_cast<float*>(buffer->data()); }
    StatusOr<RunResult> Run(const ring::Submission& entry) const {
      return ring->Wait(ring->Submit(entry).value());
    }

    std::shared_ptr<internal::Session> session;
    std::shared_ptr<const SharedBuffer> buffer;
    std::unique_ptr<RingClient> ring;
  };
  static constexpr int64_t kResults = 512;

  static Limits SmallLimits() {
    Limits limits = Limits::Default(int64_t{8} << 30, int64_t{8} << 30);
    limits.of(Resource::kMappedBytes).for_user = 200 << 20;
    limits.of(Resource::kConnections).for_user = 8;
    return limits;
  }

  Peer Connect(int64_t count, float value, bool attach = true) {
    Peer peer = {internal::Session::Open(folder_ / "s").value()};
    peer.buffer = SharedBuffer::Create((kResults + count) * 4).value();
    peer.id();
    std::fill_n(peer.floats() + kResults, count, value);
    const TensorInfo input = Dense(DType::kF32, {count});
    const auto program =
        std::make_shared<const CheckedProgram>(CheckedProgram::FromOperator("sum", {}).value());
    const auto plan = engine_.program_cache().PlanFor(1, program, {&input, 1}, {}).value();
    engine_.CallerWithToken(peer.session->token())
        ->session->Bind(0, *plan, engine_.program_cache().Hold(1, plan))
        .OrThrow();
    if (attach) peer.ring = RingClient::Attach(*peer.session, [] {}).value();
    return peer;
  }
};

TEST_F(RingTest, ThreadsShareARingAndCancelAtRandom) {
  const Peer small = Connect(16, 1);
  const Peer large = Connect(400'000, 2);
  std::vector<std::thread> threads;
  for (int t = 0; t < 6; ++t) {
    threads.emplace_back([&, t] {
      const Peer& peer = t % 2 == 0 ? small : large;
      Random random(t);
      for (int i = 0; i < 300; ++i) {
        ring::Submission entry = peer.Entry(t);
        entry.priority = static_cast<uint8_t>(random.Int(0, 2));
        entry.timeout_us = random.Chance(0.1) ? random.Int(1, 200) : 0;
        peer.floats()[t] = -1;
        const uint64_t tag = peer.ring->Submit(entry, {random.Chance(0.5)}).value();
        const bool cancel = random.Chance(0.2);
        if (cancel) peer.ring->Cancel(tag);
        const StatusCode code = peer.ring->Wait(tag).status().code();
        if (code == StatusCode::kOk) {
          ASSERT_EQ(peer.floats()[t], t % 2 == 0 ? 16 : 800'000);
        } else {
          ASSERT_TRUE(code == StatusCode::kCancelled
                          ? cancel
                          : code == StatusCode::kDeadlineExceeded && entry.timeout_us > 0);
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Counter("runs"), 1800);
  EXPECT_EQ(Counter("daemon_bytes"), 0);
}

TEST_F(RingTest, AWaitingCallerHandsOffItsRunsAndCanStillCancelThem) {
  std::vector<std::thread> threads;
  for (const int64_t count : {16, 400'000, 4'000'000}) {
    threads.emplace_back([&, count] {
      const Peer peer = Connect(count, 1);
      for (int i = 0; i < 60; ++i) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        peer.floats()[0] = -1;
        const uint64_t tag = peer.ring->Submit(peer.Entry(), {.caller_waits = true}).value();
        if (i % 4 == 3) peer.ring->Cancel(tag);
        const StatusCode code = peer.ring->Wait(tag).status().code();
        ASSERT_TRUE(code == StatusCode::kOk ? peer.floats()[0] == static_cast<float>(count)
                                            : code == StatusCode::kCancelled && i % 4 == 3);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_GT(Counter("handed_off_runs"), 0);

  const Peer busy = Connect(16, 1);
  const int64_t before = Counter("handed_off_runs");
  for (int i = 0; i < 20; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ASSERT_TRUE(IsOk(busy.Run(busy.Entry())));
  }
  EXPECT_EQ(Counter("handed_off_runs"), before) << "a caller with other work keeps its core";
}

TEST_F(RingTest, HoldsItsDepthInFlightAndOneBadEntryFailsAlone) {
  const Peer peer = Connect(16, 1);
  std::vector<uint64_t> tags;
  for (uint32_t i = 0; i < ring::kDepth; ++i)
    tags.push_back(peer.ring->Submit(peer.Entry(i == 7 ? -1 : int64_t{i})).value());
  EXPECT_TRUE(
      Fails(peer.ring->Submit(peer.Entry()), "256 runs in flight", StatusCode::kResourceExhausted));
  for (uint32_t i = 0; i < ring::kDepth; ++i) {
    const StatusOr<RunResult> result = peer.ring->Wait(tags[i]);
    EXPECT_TRUE(i == 7 ? Fails(result, "sum: output y: f32[] overruns its buffer") : IsOk(result));
    EXPECT_EQ(peer.floats()[i], i == 7 ? 0 : 16);
  }
}

TEST_F(RingTest, BadEntriesNameTheCause) {
  const Peer peer = Connect(16, 1);
  const Peer other = Connect(16, 1);
  const auto with = [&](const std::function<void(ring::Submission&)>& change) {
    ring::Submission entry = peer.Entry();
    change(entry);
    return peer.Run(entry).status();
  };
  using Entry = ring::Submission;
  EXPECT_TRUE(Fails(with([](Entry& e) { e.kind = {}; }), "kind 0"));
  EXPECT_TRUE(Fails(with([](Entry& e) { e.tensor_count = 1; }), "1 tensors; it needs 2"));
  EXPECT_TRUE(Fails(with([](Entry& e) { e.device = 9; }), "device is 9"));
  EXPECT_TRUE(Fails(with([](Entry& e) { e.timeout_us = -1; }), "timeout is -1"));
  EXPECT_TRUE(Fails(with([](Entry& e) { e.tensors[0].offset = INT64_MAX; }),
                    "sum: input x: f32[16] overruns"));
  EXPECT_TRUE(Fails(with([](Entry& e) { e.tensors[1].offset = e.tensors[0].offset + 63 - 3; }),
                    "overlaps sum: input x"));
  EXPECT_TRUE(Fails(with([](Entry& e) { e.slot = 1; }), "slot 1 is empty", StatusCode::kNotFound));
  EXPECT_TRUE(Fails(with([&](Entry& e) { e.tensors[0].buffer = other.id(); }), "no buffer",
                    StatusCode::kNotFound));
  EXPECT_TRUE(
      Fails(with([](Entry& e) { e.device = 2; }), "turned off", StatusCode::kFailedPrecondition));
  EXPECT_TRUE(IsOk(with([](Entry& e) { e.timeout_us = INT64_MAX; })));
}

TEST_F(RingTest, AClientThatScribblesHurtsOnlyItself) {
  const Peer steady = Connect(16, 1);
  {
    const Peer vandal = Connect(100'000, 1, false);
    const auto buffer = SharedBuffer::Create(sizeof(ring::Layout)).value();
    const uint64_t id = buffer->IdIn(*vandal.session).value();
    auto& layout = *reinterpret_cast<ring::Layout*>(buffer->data());
    layout.magic = ring::kMagic;
    layout.version = ring::kVersion + 1;
    EXPECT_TRUE(Fails(vandal.session->AttachRing(id), "its version 2", StatusCode::kUnimplemented));
    layout.version = ring::kVersion;
    const UniqueFd doorbell = vandal.session->AttachRing(id).value();

    Random random(1);
    for (int round = 0; round < 300; ++round) {
      for (int i = 0; i < 20; ++i) {
        ring::Submission entry = vandal.Entry();
        entry.tag = random.Int(0, 5);
        for (int64_t n = random.Int(0, 2); n > 0; --n)
          reinterpret_cast<char*>(&entry)[random.Int(0, 63)] =
              static_cast<char>(random.Int(0, 255));
        layout.submissions[random.Int(0, ring::kSubmissions - 1)] = entry;
      }
      for (auto* counter :
           {&layout.submitted, &layout.reaped, &layout.completed, &layout.client_asleep}) {
        *counter += static_cast<uint32_t>(random.Chance(0.02) ? random.Int(0, UINT32_MAX)
                                                              : random.Int(0, 30));
      }
      send(doorbell.get(), "x", 1, MSG_DONTWAIT);
      ASSERT_TRUE(IsOk(steady.Run(steady.Entry())));
      ASSERT_EQ(std::exchange(steady.floats()[0], 0), 16);
    }
  }
  EXPECT_TRUE(Eventually([&] {
    return Counter("sessions") == 1 && Counter("buffers") == 2 && Counter("runs_in_flight") == 0;
  }));
}

TEST_F(RingTest, RunsKeepTheirBuffersAndClosingFreesEverything) {
  for (int i = 0; i < 2000; ++i) {
    ASSERT_TRUE(Eventually([&] { return Counter("sessions") < 8; }));
    Peer peer = Connect(100'000, 1);
    const uint64_t tag = peer.ring->Submit(peer.Entry()).value();
    for (int more = 1; more < 8; ++more) ASSERT_TRUE(IsOk(peer.ring->Submit(peer.Entry(more))));
    if (i % 2 == 0) continue;
    peer.buffer.reset();
    const StatusCode code = peer.ring->Wait(tag).status().code();
    ASSERT_TRUE(code == StatusCode::kOk || code == StatusCode::kNotFound);
  }
  EXPECT_TRUE(Eventually([&] {
    return Counter("sessions") + Counter("mapped_bytes") + Counter("bound_nodes") +
               Counter("runs_in_flight") ==
           0;
  }));
}

TEST_F(RingTest, SteadyRunsMapNothing) {
  const Peer peer = Connect(1'000'000, 1);
  for (int i = 0; i < 50; ++i) ASSERT_TRUE(IsOk(peer.Run(peer.Entry())));
  EXPECT_EQ(Counter("arenas_mapped"), 1);
}

TEST_F(RingTest, QuotasRefuseQuicklyAndNameTheLimit) {
  std::vector<Peer> peers;
  for (int i = 0; i < 8; ++i) peers.push_back(Connect(16, 1, false));
  EXPECT_TRUE(Fails(internal::Session::Open(folder_ / "s"),
                    "the setting max-connections-per-user is 8", StatusCode::kResourceExhausted));
  const auto held = SharedBuffer::Create(150 << 20).value();
  ASSERT_TRUE(IsOk(held->IdIn(*peers[0].session)));
  EXPECT_TRUE(Fails(SharedBuffer::Create(60 << 20).value()->IdIn(*peers[1].session),
                    "the setting max-mapped-bytes-per-user", StatusCode::kResourceExhausted));
}

TEST_F(RingTest, TheWatchdogIsFedOnlyWhileTheCpuIsIdleOrMoving) {
  Scheduler scheduler({.policy = {.threads = 1}, .gpu = {.enabled = false}});
  EXPECT_TRUE(scheduler.Progressing() && scheduler.Progressing());
  const TensorInfo input = TensorInfo::Strided(DType::kF32, {1 << 14, 1024}, {0, 4}).value();
  const auto program =
      std::make_shared<const CheckedProgram>(CheckedProgram::FromOperator("sum", {}).value());
  const auto plan = engine_.program_cache().PlanFor(1, program, {&input, 1}, {}).value();
  const auto memory = std::make_shared<const Mapping>(Mapping::Anonymous(8192).value());
  // The one worker is stuck in the report of the first job, while the second waits.
  std::atomic<bool> stuck = true;
  std::atomic<int> reports = 0;
  for (int i = 0; i < 2; ++i) {
    const auto job = std::make_shared<Job>(
        ClientId(), std::shared_ptr<const ExecutionPlan>(plan, &plan->execution),
        Job::Tensors{{memory}, {memory, 4096}}, RunOptions(), [&](const JobResult&) {
          for (++reports; stuck;) std::this_thread::yield();
        });
    scheduler.Submit({&job, 1});
  }
  ASSERT_TRUE(Eventually([&] { return reports == 1; }));
  EXPECT_TRUE(scheduler.Progressing());
  EXPECT_FALSE(scheduler.Progressing());
  stuck = false;
  ASSERT_TRUE(Eventually([&] { return reports == 2; }));
  EXPECT_TRUE(scheduler.Progressing() && scheduler.Progressing());
}

TEST_F(RingTest, DrainingEndsEveryRunAndRefusesNewOnes) {
  const Peer peer = Connect(4'000'000, 1);
  std::vector<uint64_t> tags;
  for (int i = 0; i < 200; ++i) tags.push_back(peer.ring->Submit(peer.Entry(i)).value());
  ASSERT_TRUE(IsOk(peer.ring->Wait(tags[0])));
  EXPECT_TRUE(engine_.scheduler().Drain(std::chrono::steady_clock::now()));
  for (int i = 1; i < 200; ++i) {
    const StatusOr<RunResult> result = peer.ring->Wait(tags[i]);
    ASSERT_TRUE(result.ok() ? peer.floats()[i] == 4e6F
                            : result.status().code() == StatusCode::kUnavailable);
  }
  EXPECT_TRUE(Fails(peer.Run(peer.Entry()), "shutting down", StatusCode::kUnavailable));
}

}  // namespace
}  // namespace tensord
