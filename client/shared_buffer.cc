#include "client/shared_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <string>

#include "core/dcheck.h"
#include "core/dma_buf.h"
#include "core/errors.h"

namespace tensord::internal {
namespace {

std::atomic<uint64_t> buffers_made = 0;

// Without this check tmpfs would try to allocate it all, and wake the OOM killer.
Status CheckFitsMachine(int64_t size) {
  if (size <= PhysicalMemory()) return {};
  return Error(StatusCode::kResourceExhausted, "cannot allocate %d bytes; this machine has %d",
               size, PhysicalMemory());
}

// Evicted buffers count against no quota, so a process that has some is checked against the
// machine's free memory instead. A sixteenth of the memory is left to other processes.
Status CheckAvailable(int64_t size) {
  std::ifstream lines("/proc/meminfo");
  if (!lines) return {};
  int64_t available = 0;
  std::string name;
  for (int64_t kilobytes = 0; lines >> name >> kilobytes;) {
    if (name == "MemAvailable:" || name == "SwapFree:") available += kilobytes << 10;
    lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  if (size <= available - PhysicalMemory() / 16) return {};
  return Error(StatusCode::kResourceExhausted,
               "cannot allocate %d bytes; this machine has only %d left, so keep fewer results",
               size, available);
}

StatusOr<UniqueFd> MakeMemfd(int64_t size) {
  TD_RETURN_IF_ERROR(CheckFitsMachine(size));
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

StatusOr<std::shared_ptr<const SharedBuffer>> SharedBuffer::Map(UniqueFd memfd) {
  struct stat file = {};
  if (fstat(memfd.get(), &file) != 0) return SystemError("cannot read the memfd's size");
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Shared(memfd.get(), file.st_size, true));
  return std::shared_ptr<const SharedBuffer>(
      new SharedBuffer(std::move(memfd), std::move(mapping), file.st_ino));
}

StatusOr<std::shared_ptr<const SharedBuffer>> SharedBuffer::Create(int64_t size) {
  TD_ASSIGN_OR_RETURN(UniqueFd memfd, MakeMemfd(size));
  return Map(std::move(memfd));
}

StatusOr<std::shared_ptr<const SharedBuffer>> SharedBuffer::CreateIn(Session& session,
                                                                     int64_t size) {
  TD_RETURN_IF_ERROR(CheckFitsMachine(size));
  EvictStale(session);
  StatusOr<uint64_t> reservation = session.Reserve(size);
  while (reservation.status().code() == StatusCode::kResourceExhausted && MakeRoom(session, size))
    reservation = session.Reserve(size);
  if (reservation.status().code() == StatusCode::kUnavailable) {
    if (size <= session.quota()) return Create(size);
    return Error(StatusCode::kResourceExhausted,
                 "cannot allocate %d bytes; the last daemon's max-mapped-bytes settings allowed %d",
                 size, session.quota());
  }
  TD_RETURN_IF_ERROR(reservation.status());
  const Status available = session.has_evicted() ? CheckAvailable(size) : Status();
  auto buffer = available.ok() ? Create(size) : available;
  if (!buffer.ok()) {
    if (*reservation != 0) session.ReleaseBuffer(*reservation);
    return buffer;
  }
  (*buffer)->last_use_ = ++buffers_made;
  const Status added = (*buffer)->Add(session, *reservation).status();
  return added.ok() || added.code() == StatusCode::kUnavailable ? buffer : added;
}

StatusOr<std::shared_ptr<const SharedBuffer>> SharedBuffer::Import(int fd) {
  const int seals = fcntl(fd, F_GET_SEALS);
  const std::optional<DmaBufInfo> dma_buf = seals < 0 ? DescribeDmaBuf(fd) : std::nullopt;
  // If the memfd could shrink, its owner could crash this process with SIGBUS.
  if (!dma_buf && (seals < 0 || (seals & F_SEAL_SHRINK) == 0)) {
    return InvalidArgument(
        "descriptor %d is not a memfd that is sealed against shrinking, or a dma-buf", fd);
  }
  UniqueFd own(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!own.valid()) return SystemError("cannot copy the descriptor");
  if (!dma_buf) return Map(std::move(own));
  TD_ASSIGN_OR_RETURN(Mapping mapping,
                      Mapping::DmaBuf(std::move(own), dma_buf->size, dma_buf->writable));
  return std::shared_ptr<const SharedBuffer>(
      new SharedBuffer({}, std::move(mapping), dma_buf->identity));
}

SharedBuffer::~SharedBuffer() {
  if (stamp_.is_inherited()) return;
  for (const Added& added : added_) {
    if (const std::shared_ptr<Session> session = added.session.lock())
      session->ReleaseBuffer(added.id);
  }
}

Status SharedBuffer::MapOver(std::byte* address, int64_t offset, int64_t size) const {
  if (mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd(), offset) == address)
    return {};
  return SystemError("cannot map the memfd");
}

void SharedBuffer::Pin() const {
  ++pins_;
  last_use_.store(buffers_made.load(std::memory_order_relaxed), std::memory_order_relaxed);
}

std::vector<std::shared_ptr<const SharedBuffer>> SharedBuffer::Unpinned(Session& session) {
  std::multimap<uint64_t, std::shared_ptr<const SharedBuffer>> by_use;
  for (const std::shared_ptr<const SharedBuffer>& buffer : session.Buffers()) {
    if (buffer->pins_ == 0) by_use.emplace(buffer->last_use_, buffer);
  }
  std::vector<std::shared_ptr<const SharedBuffer>> buffers;
  for (auto& [use, buffer] : by_use) buffers.push_back(std::move(buffer));
  return buffers;
}

bool SharedBuffer::MakeRoom(Session& session, int64_t size) {
  if (size > session.quota()) return false;
  int64_t freed = 0;
  for (const auto& buffer : Unpinned(session)) {
    if (freed < size && buffer->Evict(session)) freed += buffer->size();
  }
  return freed > 0;
}

void SharedBuffer::EvictStale(Session& session) {
  const auto buffers = Unpinned(session);
  int64_t excess = -session.quota() / 16;
  for (const auto& buffer : buffers) excess += buffer->size();
  // The most recently used are spared: one call may make several buffers, and must not evict those
  // that every call uses.
  constexpr uint64_t kRecent = 2;
  for (const auto& buffer : buffers) {
    if (excess > 0 && buffer->last_use_ + kRecent <= buffers_made && buffer->Evict(session))
      excess -= buffer->size();
  }
}

bool SharedBuffer::Evict(Session& session) const {
  const MutexLock lock(mutex_);
  const auto added = std::ranges::find(added_, session.serial(), &Added::serial);
  if (pins_ > 0 || added == added_.end()) return false;
  session.ReleaseBuffer(added->id);
  session.set_has_evicted();
  added_.erase(added);
  return true;
}

StatusOr<uint64_t> SharedBuffer::IdIn(Session& session) const {
  TD_DCHECK(pins_ > 0);
  StatusOr<uint64_t> id = Add(session, 0);
  while (id.status().code() == StatusCode::kResourceExhausted && MakeRoom(session, size()))
    id = Add(session, 0);
  return id;
}

StatusOr<uint64_t> SharedBuffer::Add(Session& session, uint64_t reservation) const {
  const MutexLock lock(mutex_);
  for (const Added& added : added_) {
    if (added.serial == session.serial()) return added.id;
  }
  TD_ASSIGN_OR_RETURN(const uint64_t id, session.AddBuffer(*this, reservation));
  std::erase_if(added_, [](const Added& added) { return added.session.expired(); });
  added_.push_back({session.weak_from_this(), session.serial(), id});
  return id;
}

}  // namespace tensord::internal
