#include "server/transport/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "core/errors.h"

namespace tensord {

StatusOr<Poller> Poller::Create() {
  Poller poller;
  poller.epoll_ = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
  poller.interrupt_ = UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!poller.epoll_.valid() || !poller.interrupt_.valid())
    return SystemError("cannot make an epoll set");
  TD_RETURN_IF_ERROR(poller.Add(poller.interrupt_.get()));
  return poller;
}

Status Poller::Add(int fd) const {
  epoll_event event = {.events = EPOLLIN, .data = {.fd = fd}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0
             ? Status()
             : SystemError("cannot watch a socket");
}

void Poller::Remove(int fd) const { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void Poller::Interrupt() const { eventfd_write(interrupt_.get(), 1); }

std::span<const int> Poller::Wait(bool block) {
  std::array<epoll_event, kMostEvents> events;
  const int count = epoll_wait(epoll_.get(), events.data(), kMostEvents, block ? -1 : 0);
  size_t ready = 0;
  for (int i = 0; i < count; ++i) {
    if (eventfd_t ignored = 0; events[i].data.fd == interrupt_.get()) {
      eventfd_read(interrupt_.get(), &ignored);
    } else {
      ready_[ready++] = events[i].data.fd;
    }
  }
  return std::span(ready_).first(ready);
}

}  // namespace tensord
