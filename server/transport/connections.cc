#include "server/transport/connections.h"

#include <sys/stat.h>

namespace tensord {
namespace {

// 0 unless `fd` is a socket.
uint64_t InodeOf(int fd) {
  struct stat file = {};
  return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

}  // namespace

void Connections::Add(int fd, std::optional<Caller> caller, Account::Lease lease) {
  const MutexLock lock(mutex_);
  entries_[fd] = {InodeOf(fd), std::move(caller), std::move(lease)};
}

std::optional<Caller> Connections::LocalCaller(int fd) {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(fd);
  return found == entries_.end() ? std::nullopt : found->second.caller;
}

void Connections::Prune() {
  const MutexLock lock(mutex_);
  std::erase_if(entries_,
                [](const auto& entry) { return InodeOf(entry.first) != entry.second.inode; });
}

}  // namespace tensord
