// The table of the connections that gRPC and the HTTP server serve, by descriptor: who is behind
// each, and the quota that it holds. gRPC does not say when it closes one, so Prune finds out by
// checking the descriptors. LocalServer's thread adds connections, gRPC threads look them up, and
// the main thread closes silent ones. Thread-safe.
#ifndef TENSORD_SERVER_TRANSPORT_CONNECTIONS_H_
#define TENSORD_SERVER_TRANSPORT_CONNECTIONS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/mutex.h"
#include "server/session/caller.h"

namespace tensord {

// Of the peer of a TCP connection, as NoteCall takes them.
std::pair<std::string, std::string> AddressAndPortOf(int fd);

class Connections {
 public:
  // `caller` is given for a local connection.
  void Add(int fd, std::optional<Caller> caller, Account::Lease lease);
  // The local caller on `fd`, which must be the connection of a call in progress.
  std::optional<Caller> LocalCaller(int fd);
  // Forgets those that have been closed.
  void Prune();

  // Call it before adding a remote connection. If the peer's address already has half of `limit`
  // connections, or the quota `is_full`, an idle connection is closed to make room. Fails if the
  // address has its half and none of them is idle.
  Status MakeRoomFor(int fd, int64_t limit, const std::function<bool()>& is_full);
  // Notes that the remote connection from this address and port has made an authorized call.
  void NoteCall(const std::string& address, const std::string& port);
  // Closes the remote connections that have had no such call, and sent nothing for `timeout`.
  void CloseSilent(std::chrono::nanoseconds timeout);

 private:
  struct Entry {
    uint64_t inode = 0;
    std::optional<Caller> caller;
    Account::Lease lease;
    // These are for a remote connection.
    std::string endpoint = {};  // Its address and port.
    // Its IPv4 address, or its IPv6 /64 prefix, which a host cannot choose.
    std::string network = {};
    bool has_called = false;
  };
  using Entries = std::unordered_map<int, Entry>;

  Entries::iterator Forget(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Closes the most silent remote connection of `network`, or of any if that is empty. Those that
  // never called go first. False if none is idle.
  bool CloseMostSilent(const std::string& network) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int> yet_to_call_ ABSL_GUARDED_BY(mutex_);  // By endpoint.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_CONNECTIONS_H_
