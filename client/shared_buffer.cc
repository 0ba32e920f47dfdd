#include "client/shared_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/errors.h"

namespace tensord::internal {
namespace {

StatusOr<UniqueFd> MakeMemfd(int64_t size) {
  // tmpfs would try, and wake the OOM killer.
  if (const int64_t memory = sysconf(_SC_PHYS_PAGES) * PageSize(); size > memory) {
    return Error(StatusCode::kResourceExhausted, "cannot allocate %d bytes; this machine has %d",
                 size, memory);
  }
  UniqueFd fd(memfd_create("tensord", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // The pages are allocated here, so that this process pays for them.
  if (!fd.valid() || TEMP_FAILURE_RETRY(fallocate(fd.get(), 0, 0, size)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    const int error = errno;
    return SystemError(absl::StrFormat("cannot make a memfd of %d bytes", size), error);
  }
  return fd;
}

}  // namespace

StatusOr<std::shared_ptr<const SharedBuffer>> SharedBuffer::Create(int64_t size) {
  TD_ASSIGN_OR_RETURN(UniqueFd memfd, MakeMemfd(size));
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Shared(memfd.get(), size, true));
  return std::shared_ptr<const SharedBuffer>(
      new SharedBuffer(std::move(memfd), std::move(mapping)));
}

StatusOr<std::shared_ptr<const SharedBuffer>> SharedBuffer::Import(int fd) {
  // One that could shrink would let its owner crash this process.
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0)
    return InvalidArgument("descriptor %d is not a memfd that is sealed against shrinking", fd);
  UniqueFd own(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  struct stat file = {};
  if (!own.valid() || fstat(own.get(), &file) != 0)
    return SystemError("cannot copy the descriptor");
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Shared(own.get(), file.st_size, true));
  return std::shared_ptr<const SharedBuffer>(new SharedBuffer(std::move(own), std::move(mapping)));
}

SharedBuffer::~SharedBuffer() {
  for (const Added& added : added_) {
    if (const std::shared_ptr<Session> session = InForkedChild() ? nullptr : added.session.lock())
      session->ReleaseBuffer(added.id);
  }
}

StatusOr<uint64_t> SharedBuffer::IdIn(Session& session) const {
  const MutexLock lock(mutex_);
  for (const Added& added : added_) {
    if (added.serial == session.serial()) return added.id;
  }
  TD_ASSIGN_OR_RETURN(const uint64_t id, session.AddBuffer(memfd_.get()));
  std::erase_if(added_, [](const Added& added) { return added.session.expired(); });
  added_.push_back({session.weak_from_this(), session.serial(), id});
  return id;
}

}  // namespace tensord::internal
