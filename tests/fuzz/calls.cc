// A call socket: frames of any method, size and order, and a client that leaves in the middle.
#include <sys/socket.h>

#include "client/session.h"
#include "fuzz.h"
#include "proto/call_socket.h"
#include "rig.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord::fuzz {
namespace {

// The first message of a stream that sums 8 bytes, of which it has `sent`.
std::string SoundMessage(int sent) {
  v1::RunStreamRequest message;
  v1::Call& call = *message.mutable_request()->mutable_call();
  call.set_op("sum");
  v1::TensorInfo& info = *call.add_inputs()->mutable_info();
  info.set_dtype(v1::U8);
  info.add_shape(8);
  message.set_data(std::string(sent, 'x'));
  return message.SerializeAsString();
}

}  // namespace

void FuzzCalls(Draw& draw) {
  Rig& rig = Rig::Get();
  {
    const auto session = internal::Session::Open(rig.listeners->path()).value();
    const UniqueFd fd = session->OpenCallSocket().value().fd;
    std::string bytes;
    for (int count = 0; count < 6 && !draw.empty(); ++count) {
      const bool is_sound = draw.Below(2) == 0;
      const std::string body = is_sound ? SoundMessage(draw.Below(10)) : draw.Bytes(draw.Below(32));
      Frame frame = {.method = is_sound ? Method::kRunStream : static_cast<Method>(draw.Below(12)),
                     .is_last = static_cast<uint8_t>(draw.Below(3)),
                     .size = static_cast<uint32_t>(body.size())};
      if (draw.Below(16) == 15) frame.size = static_cast<uint32_t>(draw.Number());
      bytes.append(reinterpret_cast<const char*>(&frame), sizeof(frame)).append(body);
    }
    send(fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    shutdown(fd.get(), SHUT_WR);
    CallSocket frames(fd.get());
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    frames.set_deadline(deadline);
    Frame frame;
    for (std::string_view body; frames.ReadHeader(frame) && frames.ReadBody(frame.size, body);)
      Require(frame.code != static_cast<uint8_t>(StatusCode::kInternal), std::string(body));
    Require(std::chrono::steady_clock::now() < deadline, "the daemon keeps the socket");
  }
  rig.RequireEmpty();
}

}  // namespace tensord::fuzz
