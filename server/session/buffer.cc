#include "server/session/buffer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "core/errors.h"

namespace tensord {

StatusOr<Buffer::Reservation> Buffer::Reservation::Take(int64_t size, Account& account) {
  Reservation reservation;
  TD_ASSIGN_OR_RETURN(reservation.count, account.Take(Resource::kBuffers, 1));
  TD_ASSIGN_OR_RETURN(reservation.bytes, account.Take(Resource::kMappedBytes, size));
  return reservation;
}

StatusOr<Buffer> Buffer::FromMemfd(int fd, Account& account) {
  // Seals come first: asking for them cannot wait on a file system that the client controls.
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0)
    return InvalidArgument("buffer: the descriptor is not a memfd; it must come from memfd_create");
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

  struct Held {
    Reservation quota;
    Mapping mapping;
  } held;
  TD_ASSIGN_OR_RETURN(held.quota, Reservation::Take(file.st_size, account));
  if (const int64_t allocated = int64_t{file.st_blocks} * 512; allocated < file.st_size) {
    return InvalidArgument(
        "buffer: only %d of the memfd's %d bytes have pages; all must, so call fallocate",
        allocated, file.st_size);
  }
  const bool writable = (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) == 0 &&
                        (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
  TD_ASSIGN_OR_RETURN(held.mapping, Mapping::Shared(fd, file.st_size, writable));
  const auto owner = std::make_shared<const Held>(std::move(held));
  return Buffer{{owner, &owner->mapping}, file.st_ino};
}

}  // namespace tensord
