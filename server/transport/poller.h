// A thin wrapper of epoll, which waits for descriptors to become readable. Closing a descriptor
// removes it. LocalServer and RingServer have one each. Only the owner's thread calls Wait; any
// thread may call the rest.
#ifndef TENSORD_SERVER_TRANSPORT_POLLER_H_
#define TENSORD_SERVER_TRANSPORT_POLLER_H_

#include <array>
#include <span>

#include "core/files.h"
#include "core/status.h"

namespace tensord {

class Poller {
 public:
  static StatusOr<Poller> Create();

  Status Add(int fd) const;
  void Remove(int fd) const;
  // Makes Wait return.
  void Interrupt() const;
  // The descriptors that are ready, valid until the next call.
  std::span<const int> Wait(bool block);

 private:
  static constexpr int kMostEvents = 64;

  UniqueFd epoll_;
  UniqueFd interrupt_;
  std::array<int, kMostEvents> ready_ = {};
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_POLLER_H_
