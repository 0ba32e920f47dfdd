// The session socket: packets, and the descriptors that come with them.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <tuple>

#include "fuzz.h"
#include "proto/ring_layout.h"
#include "proto/session_protocol.h"
#include "proto/unix_socket.h"
#include "rig.h"

namespace tensord::fuzz {
namespace {

UniqueFd AnyDescriptor(Draw& draw) {
  const int kind = draw.Below(6);
  if (kind == 0) {
    UniqueFd ring = SoundMemfd(sizeof(ring::Layout));
    const uint32_t header[] = {ring::kMagic, ring::kVersion};
    Require(pwrite(ring.get(), header, sizeof(header), 0) > 0, "cannot write");
    return ring;
  }
  if (kind == 1) return {};
  if (kind == 2)
    return UniqueFd(open(draw.Pick({"/dev/zero", "/", "/proc/self/exe"}), O_RDONLY | O_CLOEXEC));
  if (kind == 3) return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  UniqueFd fd(memfd_create(
      "fuzz",
      MFD_CLOEXEC | draw.Pick<unsigned>({MFD_ALLOW_SEALING, 0, MFD_ALLOW_SEALING | MFD_HUGETLB})));
  std::ignore = ftruncate(fd.get(), draw.Number());
  std::ignore = fallocate(fd.get(), 0, 0, draw.Below(256) * 64);
  fcntl(fd.get(), F_ADD_SEALS, draw.Below(32));
  return fd;
}

}  // namespace

void FuzzSession(Draw& draw) {
  namespace protocol = session_protocol;
  Rig& rig = Rig::Get();
  {
    const UniqueFd socket =
        ConnectUnix(protocol::SocketPath(rig.listeners->path()), SOCK_SEQPACKET, 20).value();
    std::vector<uint64_t> buffers = {0};
    for (int count = 0; count == 0 || (count < 12 && !draw.empty()); ++count) {
      const protocol::Request request = {
          .kind = static_cast<protocol::Kind>(count == 0 ? 1 : draw.Below(9)),
          .value = buffers[draw.Below(static_cast<int>(buffers.size()))]};
      std::string packet(reinterpret_cast<const char*>(&request), sizeof(request));
      if (draw.Below(16) == 15) packet[draw.Below(sizeof(request))] = draw.Any<char>();
      if (draw.Below(16) == 15) packet.resize(draw.Below(64));
      if (!SendPacket(socket.get(), packet.data(), packet.size(), AnyDescriptor(draw).get()).ok())
        break;
      protocol::Reply reply;
      const StatusOr<Packet> answer = ReceivePacket(socket.get(), &reply, sizeof(reply));
      Require(answer.ok() || errno == ECONNRESET, "the daemon does not answer");
      if (!answer.ok() || answer->size == 0) break;
      Require(answer->size == sizeof(reply) &&
                  reply.code != static_cast<uint32_t>(StatusCode::kInternal),
              reply.text);
      if (reply.value != 0) buffers.push_back(reply.value);
      if (answer->fd.valid()) (void)SendPacket(answer->fd.get(), "x", 1, AnyDescriptor(draw).get());
    }
  }
  rig.RequireEmpty();
}

}  // namespace tensord::fuzz
