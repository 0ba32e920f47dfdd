// A Buffer is memory that tensors can lie in: usually a client's memfd or dma-buf, mapped into the
// daemon. It stays mapped, and counted against the client's quota, while any copy lives. Session
// makes it on LocalServer's thread, and runs share it on any thread.
#ifndef TENSORD_SERVER_SESSION_BUFFER_H_
#define TENSORD_SERVER_SESSION_BUFFER_H_

#include <cstdint>
#include <memory>

#include "core/files.h"
#include "core/status.h"
#include "server/session/quotas.h"

namespace tensord {

struct Buffer {
  // One buffer's share of the quotas.
  struct Reservation {
    static StatusOr<Reservation> Take(int64_t size, Account& account);

    Account::Lease count;
    Account::Lease bytes;
  };

  // Maps a client's dma-buf, or its memfd if no access to that can ever fault.
  static StatusOr<Buffer> FromDescriptor(int fd, Account& account);

  std::shared_ptr<const Mapping> memory;
  // The inode, which is equal for two mappings of one file; 0 for the daemon's own memory.
  uint64_t file = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SESSION_BUFFER_H_
