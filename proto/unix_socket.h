// Helpers for Unix sockets: connecting, passing a descriptor with a packet, and a ring's doorbell
// (see ring_layout.h). The client library and the daemon's transport both call them, on any thread.
// Every descriptor is close-on-exec.
#ifndef TENSORD_PROTO_UNIX_SOCKET_H_
#define TENSORD_PROTO_UNIX_SOCKET_H_

#include <poll.h>
#include <sys/un.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "core/files.h"
#include "core/status.h"

namespace tensord {

inline constexpr const char* kDefaultSocket = "/run/tensord/tensord.sock";

StatusOr<sockaddr_un> UnixAddress(const std::string& path);

// Connecting, sending and receiving each give up after `timeout_seconds`.
StatusOr<UniqueFd> ConnectUnix(const std::string& path, int type, int timeout_seconds);

// Whether poll reports `events`, an error or a hang-up by `until`. Signals do not end the wait.
bool AwaitSocket(int socket, int16_t events, std::chrono::steady_clock::time_point until);

// Sends one packet, with a descriptor unless `fd` is negative.
Status SendPacket(int socket, const void* data, size_t size, int fd = -1);

struct Packet {
  size_t size = 0;  // As sent, though only `capacity` bytes were kept. 0 when the peer has closed.
  UniqueFd fd;      // The first descriptor that came with the packet. Others are closed.
};
StatusOr<Packet> ReceivePacket(int socket, void* data, size_t capacity);

// From Linux 6.16 on, keeps the peer from sending descriptors.
void RefuseDescriptors(int socket);

// If the peer has set its flag `asleep`, clears the flag and wakes the peer. Never blocks.
void RingDoorbell(std::atomic<uint32_t>& asleep, int doorbell);
// Discards waiting bytes. False if the peer has closed. Never blocks.
bool DrainDoorbell(int doorbell);

}  // namespace tensord

#endif  // TENSORD_PROTO_UNIX_SOCKET_H_
