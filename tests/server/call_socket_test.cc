// The call sockets, with the daemon's real threads in this process: what a client that keeps to the
// framing gets, and what one that does not cannot do.
#include "proto/call_socket.h"

#include <fstream>
#include <thread>

#include "client/local_calls.h"
#include "local_daemon.h"
#include "proto/convert.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;
using internal::LocalCalls;

constexpr CallSocket::Time kNever = CallSocket::Time::max();

class CallSocketTest : public LocalDaemonTest {
 protected:
  CallSocketTest() : LocalDaemonTest(FewCalls()) {}

  static Limits FewCalls() {
    Limits limits = Limits::Default(int64_t{8} << 30, int64_t{8} << 30);
    limits.of(Resource::kGrpcCalls).for_user = 2;
    return limits;
  }

  // Sends one frame, and returns the status of the call.
  static Status Ask(CallSocket& frames, Method method, std::string_view body) {
    frames.Append({.method = method, .is_last = 1}, body);
    Frame frame;
    for (frames.Flush(); frames.ReadHeader(frame) && frames.ReadBody(frame.size, body);) {
      if (frame.is_last == 0) continue;
      return {static_cast<StatusCode>(frame.code), std::string(body)};
    }
    return {StatusCode::kUnavailable, "closed"};
  }

  static int CountThreads() {
    int count = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      std::ifstream(task.path() / "comm") >> name;
      count += name == "tensord-call" ? 1 : 0;
    }
    return count;
  }

  std::shared_ptr<internal::Session> session_ = internal::Session::Open(folder_ / "s").value();
};

TEST_F(CallSocketTest, ABadCallGetsItsErrorAndTheNextWorks) {
  const UniqueFd fd = session_->OpenCallSocket().value().fd;
  CallSocket frames(fd.get());
  EXPECT_TRUE(Fails(Ask(frames, Method{77}, "body"), "method is 77", StatusCode::kUnimplemented));
  EXPECT_TRUE(
      Fails(Ask(frames, Method::kValidate, "\xff\xff"), "not a tensord.v1.ValidateRequest"));
  EXPECT_TRUE(Fails(Ask(frames, Method::kPrepare, std::string(kMaxMessageBytes + 1, 'x')),
                    "it may have 4194304", StatusCode::kResourceExhausted));
  EXPECT_TRUE(IsOk(Ask(frames, Method::kPing, "")));
}

TEST_F(CallSocketTest, AnIdleSocketHasNoThreadAndEndsWithItsSession) {
  const UniqueFd fd = session_->OpenCallSocket().value().fd;
  CallSocket frames(fd.get());
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(IsOk(Ask(frames, Method::kPing, "")));
    EXPECT_TRUE(Eventually([] { return CountThreads() == 0; }));
  }
  session_.reset();
  EXPECT_TRUE(Eventually([&] { return Counter("connections") == 0; }));
  EXPECT_FALSE(Ask(frames, Method::kPing, "").ok());
}

TEST_F(CallSocketTest, ALargeMessageCountsAsMemoryUntilItsStallIsEnded) {
  const UniqueFd fd = session_->OpenCallSocket().value().fd;
  const Frame promise = {.method = Method::kPrepare, .is_last = 1, .size = 3 << 20};
  ASSERT_EQ(write(fd.get(), &promise, sizeof(promise)), sizeof(promise));
  EXPECT_TRUE(Eventually([&] { return Counter("daemon_bytes") == promise.size; }));
  EXPECT_TRUE(
      Eventually([&] { return server_->DropStalledCalls(0s), Counter("daemon_bytes") == 0; }));
}

TEST_F(CallSocketTest, PastTheQuotaARunIsRefusedAndAQueryWaits) {
  const auto calls = LocalCalls::Open(session_).value();
  std::vector<std::unique_ptr<LocalCalls::Call>> held;
  while (held.size() < 3) held.push_back(calls->Begin(Method::kPing, kNever).value());
  EXPECT_TRUE(Fails(calls->Begin(Method::kRun, kNever), "max-grpc-calls-per-user",
                    StatusCode::kResourceExhausted));
  EXPECT_FALSE(session_->Cancel(5).value());
  const auto ping = [](LocalCalls::Call& call) {
    call.WriteLast(v1::PingRequest());
    EXPECT_TRUE(IsOk(call.Finish(StatusCode::kUnavailable)));
  };
  std::thread waiter([&] { ping(*calls->Begin(Method::kPing, kNever).value()); });
  std::this_thread::sleep_for(20ms);
  for (const auto& call : held) ping(*call);
  held.clear();
  waiter.join();
  EXPECT_TRUE(Eventually([&] { return Counter("grpc_calls") == 0; }));
}

TEST_F(CallSocketTest, AStreamThatIsRefusedStopsEarlyAndKeepsItsSocket) {
  const auto calls = LocalCalls::Open(session_).value();
  v1::PrepareStreamRequest chunk;
  chunk.set_data(std::string(kChunkBytes, 'x'));
  {
    const auto call = calls->Begin(Method::kPrepareStream, kNever).value();
    while (call->Write(chunk)) {
    }
    EXPECT_EQ(call->Finish(StatusCode::kUnavailable).code(), StatusCode::kInvalidArgument);
  }
  const auto call = calls->Begin(Method::kListOperators, kNever).value();
  v1::ListOperatorsReply reply;
  call->WriteLast(v1::ListOperatorsRequest());
  EXPECT_TRUE(call->Read(&reply) && reply.operators_size() > 0);
  EXPECT_TRUE(IsOk(call->Finish(StatusCode::kUnavailable)));
}

}  // namespace
}  // namespace tensord
