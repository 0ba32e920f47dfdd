// What the library would never send.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/rpc.h"
#include "daemon.h"
#include "proto/convert.h"
#include "proto/session_protocol.h"
#include "proto/unix_socket.h"

namespace tensord {
namespace {

using internal::Rpc;
using session_protocol::Kind;
using session_protocol::Reply;
using session_protocol::Request;

UniqueFd Memfd(int64_t size, int seals = F_SEAL_SHRINK, bool allocate = true) {
  UniqueFd fd(memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  EXPECT_EQ(allocate ? posix_fallocate(fd.get(), 0, size) : ftruncate(fd.get(), size), 0);
  EXPECT_EQ(fcntl(fd.get(), F_ADD_SEALS, seals), 0);
  return fd;
}

class RawSession {
 public:
  explicit RawSession(const Daemon& daemon)
      : socket_(ConnectUnix(session_protocol::SocketPath(daemon.socket()), SOCK_SEQPACKET, 60)
                    .value()) {}

  StatusOr<Reply> Ask(const Request& request, int fd = -1, size_t size = sizeof(Request)) const {
    SendPacket(socket_.get(), &request, size, fd).OrThrow();
    Reply reply;
    EXPECT_EQ(ReceivePacket(socket_.get(), &reply, sizeof(reply)).value().size, sizeof(reply));
    if (reply.code != 0) return Status(static_cast<StatusCode>(reply.code), reply.text);
    return reply;
  }
  std::string Hello() const { return Ask({}).value().text; }
  StatusOr<Reply> Add(const UniqueFd& fd) const {
    return Ask({.kind = Kind::kAddBuffer}, fd.get());
  }

 private:
  UniqueFd socket_;
};

class ProtocolTest : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(IsOk(daemon_.Connect().Run("sum", {Tensor()}))) << "it must serve on";
  }

  // The floor of 16 floats, from byte 0 of one buffer to byte 64 of another.
  v1::RunRequest Floor(uint64_t from, uint64_t to) const {
    v1::RunRequest request;
    v1::Call& call = *request.mutable_call();
    call.set_op("floor");
    call.set_session(token_);
    for (v1::Tensor* tensor : {call.add_inputs(), call.add_outputs()})
      ToProto(Dense(DType::kF32, {16}), *tensor->mutable_info());
    call.mutable_inputs(0)->set_buffer(from);
    call.mutable_outputs(0)->set_buffer(to);
    call.mutable_outputs(0)->mutable_info()->set_offset(64);
    return request;
  }

  Daemon daemon_;
  const RawSession session_{daemon_};
  const std::string token_ = session_.Hello();
  const Rpc rpc_{{.socket = daemon_.socket()}};
  const Rpc remote_{{.address = daemon_.target("tcp")}};
};

TEST_F(ProtocolTest, OnlySoundMemfdsBecomeBuffers) {
  EXPECT_TRUE(Fails(session_.Add(Memfd(4096, F_SEAL_GROW)), "not sealed against shrinking"));
  EXPECT_TRUE(Fails(session_.Add(Memfd(1 << 30, F_SEAL_SHRINK, false)), "call fallocate"));
  EXPECT_TRUE(Fails(session_.Add(Memfd(int64_t{1} << 50, F_SEAL_SHRINK, false)), "max-mapped-bytes",
                    StatusCode::kResourceExhausted));
  EXPECT_TRUE(Fails(session_.Add(Memfd(0, F_SEAL_SHRINK, false)), "empty"));
  EXPECT_TRUE(Fails(session_.Add(UniqueFd(open("/dev/zero", O_RDWR | O_CLOEXEC))), "not a memfd"));
  EXPECT_TRUE(Fails(session_.Add(UniqueFd()), "no descriptor"));
  EXPECT_EQ(daemon_.Counter("mapped_bytes"), 0);
}

TEST_F(ProtocolTest, AReservationHoldsItsQuotaUntilItIsUsedReleasedOrAbandoned) {
  const Request reserve = {.kind = Kind::kReserveBuffer, .value = 4096};
  const uint64_t used = session_.Ask(reserve).value().value;
  const uint64_t released = session_.Ask(reserve).value().value;
  {
    const RawSession other(daemon_);
    other.Hello();
    ASSERT_TRUE(IsOk(other.Ask(reserve)));
    EXPECT_EQ(daemon_.Counter("mapped_bytes"), 3 * 4096);
  }
  ASSERT_TRUE(IsOk(session_.Ask({.kind = Kind::kAddBuffer, .value = used}, Memfd(64).get())));
  ASSERT_TRUE(IsOk(session_.Ask({.kind = Kind::kReleaseBuffer, .value = released})));
  EXPECT_TRUE(Eventually([&] { return daemon_.Counter("mapped_bytes") == 64; }));
  EXPECT_TRUE(Fails(session_.Ask({.kind = Kind::kReserveBuffer, .value = INT64_MAX}),
                    "max-mapped-bytes", StatusCode::kResourceExhausted));
  EXPECT_TRUE(Fails(session_.Ask({.kind = Kind::kReserveBuffer, .value = UINT64_MAX}), "the size"));
}

TEST_F(ProtocolTest, OneRefusalDoesNotBlockTheRest) {
  const RawSession silent(daemon_);
  EXPECT_TRUE(Fails(RawSession(daemon_).Ask({.version = 99}), "version is 99; this daemon speaks 1",
                    StatusCode::kUnimplemented));
  EXPECT_TRUE(Fails(RawSession(daemon_).Ask({.magic = 1}), "not of tensord's session protocol"));
  EXPECT_TRUE(Fails(RawSession(daemon_).Ask({}, -1, 12), "has 12 bytes"));
  EXPECT_TRUE(Fails(RawSession(daemon_).Add(Memfd(64)), "must be a hello"));
  EXPECT_TRUE(Fails(session_.Ask({.kind = static_cast<Kind>(77)}), "kind is 77",
                    StatusCode::kUnimplemented));
  EXPECT_TRUE(IsOk(session_.Add(Memfd(64))));
}

TEST_F(ProtocolTest, BadTensorsNameTheCause) {
  const uint64_t buffer = session_.Add(Memfd(128))->value;
  ASSERT_TRUE(IsOk(rpc_.Run(Floor(buffer, buffer))));
  const auto with = [&](const std::function<void(v1::TensorInfo&)>& change, bool input = true) {
    v1::RunRequest request = Floor(buffer, buffer);
    change(*(input ? request.mutable_call()->mutable_inputs(0)
                   : request.mutable_call()->mutable_outputs(0))
                ->mutable_info());
    return rpc_.Run(request).status();
  };
  using Info = v1::TensorInfo;
  EXPECT_TRUE(Fails(with([](Info& i) { i.set_offset(65); }, false),
                    "floor: output y: f32[16] overruns its buffer: it needs 64 bytes from byte 65, "
                    "and the buffer has 128"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.add_strides(16); }),
                    "floor: input x: f32[16] overruns its buffer"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.add_strides(-4); }), "before the start"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.set_offset(-4); }), "before the start"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.set_offset(INT64_MAX); }), "overflows"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.add_shape(INT64_MAX / 8); }),
                    "floor: input x: the size of f32[16,"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.add_shape(-7); }), "dimension 1 is -7"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.add_shape(-1); }), "dynamic"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.set_channels(-1); }), "channels is -1"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.clear_dtype(); }), "dtype is 0"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.add_strides(0); }, false), "overlaps itself"));
  EXPECT_TRUE(Fails(with([](Info& i) { i.set_offset(60); }, false), "overlaps floor: input x"));
}

TEST_F(ProtocolTest, BuffersBelongToTheirSession) {
  const UniqueFd memfd = Memfd(128);
  const uint64_t own = session_.Add(memfd)->value;
  const RawSession other(daemon_);
  other.Hello();
  const uint64_t foreign = other.Add(Memfd(128))->value;
  EXPECT_TRUE(Fails(rpc_.Run(Floor(foreign, own)), "floor: input x: this session has no buffer",
                    StatusCode::kNotFound));
  EXPECT_TRUE(Fails(session_.Ask({.kind = Kind::kReleaseBuffer, .value = foreign}), "no buffer",
                    StatusCode::kNotFound));
  EXPECT_TRUE(Fails(remote_.Run(Floor(own, own)), "cannot be used over TCP",
                    StatusCode::kPermissionDenied));

  v1::RunRequest request = Floor(own, own);
  request.mutable_call()->set_session("guess");
  EXPECT_TRUE(Fails(rpc_.Run(request), "no session with this token", StatusCode::kNotFound));
  request.mutable_call()->clear_session();
  EXPECT_TRUE(Fails(rpc_.Run(request), "no session", StatusCode::kNotFound));

  // One file under two names still overlaps itself.
  request = Floor(own, session_.Add(memfd)->value);
  request.mutable_call()->mutable_outputs(0)->mutable_info()->set_offset(4);
  EXPECT_TRUE(Fails(rpc_.Run(request), "overlaps"));
}

TEST_F(ProtocolTest, AReadOnlyBufferServesForInputsAlone) {
  const uint64_t sealed = session_.Add(Memfd(128, F_SEAL_SHRINK | F_SEAL_WRITE))->value;
  const uint64_t open = session_.Add(Memfd(128))->value;
  EXPECT_TRUE(IsOk(rpc_.Run(Floor(sealed, open))));
  EXPECT_TRUE(Fails(rpc_.Run(Floor(open, sealed)), "read-only"));
}

TEST_F(ProtocolTest, HolesPunchedLaterDoNoHarm) {
  const UniqueFd memfd = Memfd(8192);
  const uint64_t buffer = session_.Add(memfd)->value;
  EXPECT_NE(ftruncate(memfd.get(), 0), 0);
  ASSERT_EQ(fallocate(memfd.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 8192), 0);
  EXPECT_TRUE(IsOk(rpc_.Run(Floor(buffer, buffer))));
}

TEST_F(ProtocolTest, AddRunAndReleaseNeverMeetAFalseInUse) {
  for (int i = 0; i < 1000; ++i) {
    const uint64_t buffer = session_.Add(Memfd(i % 3 == 0 ? 100 : 128))->value;
    ASSERT_EQ(rpc_.Run(Floor(buffer, buffer)).ok(), i % 3 != 0);
    ASSERT_TRUE(IsOk(session_.Ask({.kind = Kind::kReleaseBuffer, .value = buffer})));
  }
  EXPECT_EQ(daemon_.Counter("buffers"), 0);
}

TEST_F(ProtocolTest, InlineTensors) {
  v1::RunRequest request;
  request.mutable_call()->set_op("max");
  v1::Tensor& input = *request.mutable_call()->add_inputs();
  ToProto(TensorInfo::Strided(DType::kU8, {3}, {-2}, 5).value(), *input.mutable_info());
  input.set_data("zazbzc");
  EXPECT_EQ(remote_.Run(request).value().outputs(0).data(), "c");
  input.set_data("zazbz");
  EXPECT_TRUE(Fails(remote_.Run(request),
                    "max: input x: u8[3] overruns its data: it needs 6 bytes, and 5 were sent"));

  input.clear_data();
  std::vector<std::byte> bytes(7);
  const auto stream = [&](size_t size) {
    return remote_.RunStream(
        request, {std::span(bytes).first(size)},
        [&](const v1::RunReply&) { return Rpc::Pieces{std::span(bytes).first(1)}; }, {});
  };
  EXPECT_TRUE(IsOk(stream(6)));
  EXPECT_TRUE(Fails(stream(5), "the stream ended with 1 bytes"));
  EXPECT_TRUE(Fails(stream(7), "1 bytes more"));
  ToProto(Dense(DType::kU8, {int64_t{1} << 45}),
          *(input.mutable_info()->Clear(), input.mutable_info()));
  EXPECT_TRUE(Fails(stream(0), "max-daemon-bytes-per-user", StatusCode::kResourceExhausted));
  EXPECT_EQ(daemon_.Counter("daemon_bytes"), 0);
}

}  // namespace
}  // namespace tensord
