#include "core/dma_buf.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/errors.h"
#include "core/files.h"

namespace tensord {
namespace {

bool Sync(int dma_buf, uint64_t step, bool writes) {
  dma_buf_sync sync = {step | (writes ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ)};
  while (ioctl(dma_buf, DMA_BUF_IOCTL_SYNC, &sync) != 0) {
    if (errno != EINTR && errno != EAGAIN) return false;
  }
  return true;
}

}  // namespace

std::optional<DmaBufInfo> DescribeDmaBuf(int fd) {
  // The name rules out files whose fdinfo is slow to make, as an epoll's can be. A client can
  // imitate it, but not that text, which the kernel writes without asking the file system.
  std::error_code error;
  const auto name = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), error);
  if (!name.native().starts_with("/dmabuf:")) return std::nullopt;
  const StatusOr<std::string> text = ReadFile("/proc/self/fdinfo/" + std::to_string(fd), 1 << 16);
  struct statfs system = {};
  struct stat file = {};
  if (!text.ok() || text->find("\nexp_name:") == std::string::npos || fstatfs(fd, &system) != 0 ||
      system.f_type != DMA_BUF_MAGIC || fstat(fd, &file) != 0)
    return std::nullopt;
  return DmaBufInfo{lseek(fd, 0, SEEK_END), (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR,
                    file.st_ino | uint64_t{1} << 63};
}

Status BeginCpuAccess(int dma_buf, bool writes) {
  return Sync(dma_buf, DMA_BUF_SYNC_START, writes)
             ? Status()
             : SystemError("the dma-buf's driver does not let the CPU reach it");
}

void EndCpuAccess(int dma_buf, bool writes) { Sync(dma_buf, DMA_BUF_SYNC_END, writes); }

}  // namespace tensord
