#ifndef TENSORD_SERVER_TRANSPORT_CONNECTIONS_H_
#define TENSORD_SERVER_TRANSPORT_CONNECTIONS_H_

#include <cstdint>
#include <optional>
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

 private:
  struct Entry {
    uint64_t inode = 0;
    std::optional<Caller> caller;
    Account::Lease lease;
  };

  Mutex mutex_;
  std::unordered_map<int, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_CONNECTIONS_H_
