#include "client/shared_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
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

SharedBuffer::~SharedBuffer() {
  if (const std::shared_ptr<Session> session = InForkedChild() ? nullptr : session_.lock())
    session->ReleaseBuffer(id_);
}

StatusOr<uint64_t> SharedBuffer::IdIn(Session& session) const {
  const MutexLock lock(mutex_);
  if (session_serial_ == session.serial()) return id_;
  TD_ASSIGN_OR_RETURN(id_, session.AddBuffer(memfd_.get()));
  session_ = session.weak_from_this();
  session_serial_ = session.serial();
  return id_;
}

}  // namespace tensord::internal
