// The packets of the session socket: a SOCK_SEQPACKET Unix socket beside the gRPC one, which
// carries the file descriptors that gRPC cannot. client/session.h sends the requests, and the
// daemon's LocalServer gives one reply to each. Closing the connection frees all that the session
// holds.
#ifndef TENSORD_PROTO_SESSION_PROTOCOL_H_
#define TENSORD_PROTO_SESSION_PROTOCOL_H_

#include <cstdint>
#include <string>

namespace tensord::session_protocol {

inline constexpr uint32_t kMagic = 0x44534e54;  // "TNSD"
inline constexpr uint32_t kVersion = 1;

inline std::string SocketPath(const std::string& grpc_socket) { return grpc_socket + ".shm"; }

enum class Kind : uint32_t {
  // Must come first. The reply's text is the session's token, and its value the most bytes that
  // this user's buffers may have together.
  kHello = 1,
  // Comes with a memfd that is sealed against shrinking, with its pages allocated, or with a
  // dma-buf. The reply's
  // value names the buffer. One that cannot be written serves for inputs alone. The request's
  // `value` is 0, or names a reservation, which the buffer replaces.
  kAddBuffer = 2,
  // `value` names a buffer or a reservation. Runs in flight keep a buffer until they end.
  kReleaseBuffer = 3,
  // `value` names a buffer that holds a ring. The reply comes with the ring's doorbell socket.
  kAttachRing = 4,
  // Takes the quota for a buffer of `value` bytes, so that a refusal comes before its pages are
  // allocated. The reply's value names the reservation.
  kReserveBuffer = 5,
  // The reply comes with a call socket (call_socket.h). If its value is 1, the socket counts as a
  // connection, and may be kept. If it is 0, the socket counts as a call until it is closed.
  kOpenCallSocket = 6,
  // As the method Cancel, for the tag `value`. The reply's value is 1 if the run was found.
  kCancel = 7,
};

struct Request {
  uint32_t magic = kMagic;
  uint32_t version = kVersion;
  Kind kind = Kind::kHello;
  uint32_t reserved = 0;
  uint64_t value = 0;
};

struct Reply {
  uint32_t code = 0;  // A gRPC status code.
  uint32_t reserved = 0;
  uint64_t value = 0;
  char text[496] = {};  // Ends with a zero. The message, if `code` is not 0.
};

static_assert(sizeof(Request) == 24 && sizeof(Reply) == 512);

}  // namespace tensord::session_protocol

#endif  // TENSORD_PROTO_SESSION_PROTOCOL_H_
