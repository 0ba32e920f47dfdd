// A call socket carries the requests and replies of tensord.v1 between the library and a local
// daemon, one call after another, without gRPC, whose threads do not survive a fork. The session
// socket hands one out. This is its framing, which client/local_calls.h and the daemon's CallServer
// both use. One thread at a time may use a CallSocket.
//
// A call is one or more frames each way. The client's frames hold the method's request messages.
// The daemon's hold the replies, except its last, which holds the status.
#ifndef TENSORD_PROTO_CALL_SOCKET_H_
#define TENSORD_PROTO_CALL_SOCKET_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace google::protobuf {
class MessageLite;
}

namespace tensord {

enum class Method : uint16_t {
  kPing = 1,
  kInfo = 2,
  kListOperators = 3,
  kPrepare = 4,
  kPrepareStream = 5,
  kPublish = 6,
  kListModels = 7,
  kValidate = 8,
  kRun = 9,
  kRunStream = 10,
};

// The header of a frame.
struct Frame {
  Method method = {};   // From the client. Only that of a call's first frame is read.
  uint8_t code = 0;     // In the daemon's last frame: a gRPC status code. The body is its message.
  uint8_t is_last = 0;  // This side sends no more in this call.
  uint32_t size = 0;    // Of the body, which follows.
};
static_assert(sizeof(Frame) == 8);

// A transfer returns false if the peer has closed or the deadline has passed. The socket is then of
// no further use.
class CallSocket {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // It does not own `fd`.
  explicit CallSocket(int fd) : fd_(fd) {}

  void set_deadline(Time deadline) { deadline_ = deadline; }

  // Queues a frame for Flush, and sets its size.
  void Append(Frame frame, const google::protobuf::MessageLite& body);
  void Append(Frame frame, std::string_view body);
  bool Flush();

  bool ReadHeader(Frame& frame) const;
  // The view lasts until the next call. Memory is taken only as the bytes arrive.
  bool ReadBody(uint32_t size, std::string_view& body);
  bool SkipBody(uint32_t size);
  // Frees what a large frame has left in the buffers.
  void Trim();

  // Whether there is something to read, or the peer has closed, by `until`.
  bool AwaitInput(Time until) const;
  bool has_peer_closed() const;

 private:
  bool Receive(char* data, size_t size) const;

  int fd_;
  Time deadline_ = Time::max();
  std::string input_;
  std::string output_;
};

}  // namespace tensord

#endif  // TENSORD_PROTO_CALL_SOCKET_H_
