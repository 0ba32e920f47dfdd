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

// The connections that gRPC serves, by descriptor. gRPC does not say when it closes one, so that is
// found by looking. Thread-safe.
class Connections {
 public:
  // `caller` is given for a local connection.
  void Add(int fd, std::optional<Caller> caller, Account::Lease lease);
  // For a descriptor that a call in progress came by.
  std::optional<Caller> LocalCaller(int fd);
  // Forgets those that have been closed.
  void Prune();

  // Before a remote connection is added. If its address has half of `limit`, or the quota
  // `is_full`, an idle connection is closed for it. Fails if the address has its half in use.
  Status MakeRoomFor(int fd, int64_t limit, const std::function<bool()>& is_full);
  // A remote caller has been admitted on the connection from there.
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
    std::string network = {};   // Its address; of an IPv6 one, the part that a host cannot choose.
    bool has_called = false;
  };
  using Entries = std::unordered_map<int, Entry>;

  Entries::iterator Forget(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Of one network, or of any if that is empty.
  bool CloseMostSilent(const std::string& network) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int> yet_to_call_ ABSL_GUARDED_BY(mutex_);  // By endpoint.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_CONNECTIONS_H_
