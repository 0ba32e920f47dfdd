#include "importers/common/snapshot.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "core/errors.h"

namespace tensord::importer {
namespace {

constexpr int64_t kLeastOnDisk = int64_t{1} << 20;

// A copy must leave half of the free space, and stay within RLIMIT_FSIZE, past which a write would
// kill the process.
bool HasRoom(int file, uint64_t size) {
  struct statvfs system = {};
  rlimit limit = {};
  return fstatvfs(file, &system) == 0 && size <= system.f_bavail * system.f_frsize / 2 &&
         getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

// Returns an invalid descriptor if there is no room for a copy, as on a board whose root is
// read-only.
UniqueFd CopyToDisk(int fd, int64_t size) {
  const char* folder = secure_getenv("TMPDIR");
  UniqueFd copy(open(folder != nullptr && *folder != '\0' ? folder : "/var/tmp",
                     O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  if (!copy.valid() || !HasRoom(copy.get(), size)) return {};
  if (ioctl(copy.get(), FICLONE, fd) == 0) return copy;
  for (off_t done = 0; done < size;) {
    if (TEMP_FAILURE_RETRY(sendfile(copy.get(), fd, &done, size - done)) <= 0) return {};
  }
  return copy;
}

Status Changed() {
  return {StatusCode::kAborted, "it changed while it was read; load it once it has been written"};
}

StatusOr<Snapshot> Copy(int fd, int64_t size) {
  if (const UniqueFd copy = size >= kLeastOnDisk ? CopyToDisk(fd, size) : UniqueFd();
      copy.valid()) {
    TD_ASSIGN_OR_RETURN(Mapping bytes, Mapping::Shared(copy.get(), size, false));
    return Snapshot{std::move(bytes), true};
  }
  if (size > PhysicalMemory() / 2) {
    return Error(
        StatusCode::kResourceExhausted,
        "there is no room for a copy of its %d bytes; set TMPDIR to a folder that has some", size);
  }
  TD_ASSIGN_OR_RETURN(Mapping bytes, Mapping::Anonymous(size));
  for (int64_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(fd, bytes.data() + done, size - done, done));
    if (count <= 0) return count < 0 ? SystemError("reading it") : Changed();
    done += count;
  }
  return Snapshot{std::move(bytes)};
}

}  // namespace

StatusOr<Snapshot> Snapshot::Take(int fd) {
  struct stat before = {};
  struct stat after = {};
  if (fstat(fd, &before) != 0) return SystemError("reading it");
  TD_ASSIGN_OR_RETURN(Snapshot snapshot, Copy(fd, before.st_size));
  if (fstat(fd, &after) != 0) return SystemError("reading it");
  if (after.st_size != before.st_size || after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != before.st_mtim.tv_nsec) {
    return Changed();
  }
  return snapshot;
}

}  // namespace tensord::importer
