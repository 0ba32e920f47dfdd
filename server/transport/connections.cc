#include "server/transport/connections.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/errors.h"
#include "core/files.h"

namespace tensord {
namespace {

// gRPC pings a peer that has a call in progress each minute, so one this silent has none.
constexpr std::chrono::minutes kIdle{2};

// 0 unless `fd` is a socket.
uint64_t InodeOf(int fd) {
  struct stat file = {};
  return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

std::string Endpoint(const std::string& address, const std::string& port) {
  return address.substr(0, address.find('%')) + " " + port;  // Less any zone.
}

struct Peer {
  std::string address;
  std::string port;
  std::string network;
};

Peer PeerOf(int fd) {
  sockaddr_in6 v6 = {};
  socklen_t size = sizeof(v6);
  getpeername(fd, reinterpret_cast<sockaddr*>(&v6), &size);
  // The port is at the same place for both families, and an IPv4 address follows it.
  const bool is_v4 = v6.sin6_family == AF_INET || IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr);
  const void* bytes = v6.sin6_family == AF_INET ? static_cast<void*>(&v6.sin6_flowinfo)
                                                : v6.sin6_addr.s6_addr + (is_v4 ? 12 : 0);
  const auto text = [&] {
    char address[INET6_ADDRSTRLEN] = {};
    inet_ntop(is_v4 ? AF_INET : AF_INET6, bytes, address, sizeof(address));
    return std::string(address);
  };
  Peer peer = {text(), std::to_string(ntohs(v6.sin6_port))};
  if (!is_v4) std::fill_n(v6.sin6_addr.s6_addr + 8, 8, 0);
  peer.network = text();
  return peer;
}

std::chrono::milliseconds SilenceOf(int fd) {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return std::chrono::milliseconds(info.tcpi_last_data_recv);
}

// gRPC may close the descriptor at any moment, and its number may then be another file's.
void HangUp(int fd, uint64_t inode) {
  const UniqueFd own(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (own.valid() && InodeOf(own.get()) == inode) shutdown(own.get(), SHUT_RDWR);
}

}  // namespace

std::pair<std::string, std::string> AddressAndPortOf(int fd) {
  const Peer peer = PeerOf(fd);
  return {peer.address, peer.port};
}

void Connections::Add(int fd, std::optional<Caller> caller, Account::Lease lease) {
  const Peer peer = caller ? Peer() : PeerOf(fd);
  const std::string endpoint = Endpoint(peer.address, peer.port);
  const MutexLock lock(mutex_);
  if (const auto old = entries_.find(fd); old != entries_.end()) Forget(old);
  if (!caller) yet_to_call_[endpoint] = fd;
  entries_[fd] = {InodeOf(fd), std::move(caller), std::move(lease), endpoint, peer.network};
}

Connections::Entries::iterator Connections::Forget(Entries::iterator entry) {
  const auto waiting = yet_to_call_.find(entry->second.endpoint);
  if (waiting != yet_to_call_.end() && waiting->second == entry->first) yet_to_call_.erase(waiting);
  return entries_.erase(entry);
}

std::optional<Caller> Connections::LocalCaller(int fd) {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(fd);
  return found == entries_.end() ? std::nullopt : found->second.caller;
}

void Connections::Prune() {
  const MutexLock lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end();)
    entry = InodeOf(entry->first) != entry->second.inode ? Forget(entry) : std::next(entry);
}

bool Connections::CloseMostSilent(const std::string& network) {
  auto chosen = entries_.end();
  std::pair<bool, std::chrono::milliseconds> worst = {false, kIdle};
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const Entry& own = entry->second;
    if (own.caller || (!network.empty() && own.network != network)) continue;
    if (const std::pair silence(!own.has_called, SilenceOf(entry->first)); silence > worst) {
      worst = silence;
      chosen = entry;
    }
  }
  if (chosen == entries_.end()) return false;
  HangUp(chosen->first, chosen->second.inode);
  Forget(chosen);
  return true;
}

Status Connections::MakeRoomFor(int fd, int64_t limit, const std::function<bool()>& is_full) {
  const std::string network = PeerOf(fd).network;
  const int64_t most = std::max<int64_t>(limit / 2, 1);
  const auto has_most = [&](const Entries& entries) {
    return std::ranges::count_if(
               entries, [&](const auto& entry) { return entry.second.network == network; }) >= most;
  };
  {
    const MutexLock lock(mutex_);
    if (!has_most(entries_) && !is_full()) return {};
  }
  Prune();
  const MutexLock lock(mutex_);
  if (has_most(entries_) && !CloseMostSilent(network)) {
    return Error(StatusCode::kResourceExhausted,
                 "%s has %d connections, half of what the setting max-connections-per-user allows",
                 network, most);
  }
  if (is_full()) CloseMostSilent("");
  return {};
}

void Connections::NoteCall(const std::string& address, const std::string& port) {
  const MutexLock lock(mutex_);
  if (yet_to_call_.empty()) return;
  if (const auto node = yet_to_call_.extract(Endpoint(address, port)))
    entries_.at(node.mapped()).has_called = true;
}

void Connections::CloseSilent(std::chrono::nanoseconds timeout) {
  const MutexLock lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const auto& [fd, own] = *entry;
    const bool silent = !own.caller && !own.has_called && SilenceOf(fd) >= timeout;
    if (silent) HangUp(fd, own.inode);
    entry = silent ? Forget(entry) : std::next(entry);
  }
}

}  // namespace tensord
