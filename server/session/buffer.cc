#include "server/session/buffer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "core/dma_buf.h"
#include "core/errors.h"

namespace tensord {
namespace {

struct Held {
  Buffer::Reservation quota;
  Account::Lease descriptor;
  Mapping mapping;
};

Buffer BufferOf(Held held, uint64_t file) {
  const auto owner = std::make_shared<const Held>(std::move(held));
  return Buffer{{owner, &owner->mapping}, file};
}

// The client makes the ioctls round the CPU's access, since they can wait for ever on its fences.
StatusOr<Buffer> FromDmaBuf(int fd, const DmaBufInfo& info, Account& account) {
  Held held;
  TD_ASSIGN_OR_RETURN(held.quota, Buffer::Reservation::Take(info.size, account));
  // A GPU imports it by its descriptor, and the quota of connections is what bounds those.
  TD_ASSIGN_OR_RETURN(held.descriptor, account.Take(Resource::kConnections, 1));
  UniqueFd own(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!own.valid()) return SystemError("buffer: cannot keep the dma-buf");
  TD_ASSIGN_OR_RETURN(held.mapping, Mapping::DmaBuf(std::move(own), info.size, info.writable));
  return BufferOf(std::move(held), info.identity);
}

}  // namespace

StatusOr<Buffer::Reservation> Buffer::Reservation::Take(int64_t size, Account& account) {
  Reservation reservation;
  TD_ASSIGN_OR_RETURN(reservation.count, account.Take(Resource::kBuffers, 1));
  TD_ASSIGN_OR_RETURN(reservation.bytes, account.Take(Resource::kMappedBytes, size));
  return reservation;
}

StatusOr<Buffer> Buffer::FromDescriptor(int fd, Account& account) {
  // Seals come first: asking for them cannot wait on a file system that the client controls.
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0) {
    if (const auto dma_buf = DescribeDmaBuf(fd)) return FromDmaBuf(fd, *dma_buf, account);
    return InvalidArgument("buffer: the descriptor is not a memfd or a dma-buf");
  }
  if ((seals & F_SEAL_SHRINK) == 0) {
    return InvalidArgument(
        "buffer: the memfd is not sealed against shrinking; it needs MFD_ALLOW_SEALING and "
        "F_SEAL_SHRINK");
  }
  struct statfs system = {};
  struct stat file = {};
  if (fstatfs(fd, &system) != 0 || fstat(fd, &file) != 0)
    return SystemError("buffer: cannot examine the memfd");
  if (system.f_type != TMPFS_MAGIC)
    return InvalidArgument(
        "buffer: the memfd uses huge pages, which can fault; it must be on tmpfs");
  if (file.st_size == 0)
    return InvalidArgument("buffer: the memfd is empty; it must have at least one byte");

  Held held;
  TD_ASSIGN_OR_RETURN(held.quota, Reservation::Take(file.st_size, account));
  if (const int64_t allocated = int64_t{file.st_blocks} * 512; allocated < file.st_size) {
    return InvalidArgument(
        "buffer: only %d of the memfd's %d bytes have pages; all must, so call fallocate",
        allocated, file.st_size);
  }
  const bool writable = (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) == 0 &&
                        (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
  TD_ASSIGN_OR_RETURN(held.mapping, Mapping::Shared(fd, file.st_size, writable));
  return BufferOf(std::move(held), file.st_ino);
}

}  // namespace tensord
