// Linux's dma-bufs, in which cameras, decoders and GPUs hand out frames. One has a fixed size, and
// the CPU may touch it only between two ioctls, which wait for the devices and maintain the caches.
// The client library and the daemon's Buffer use this, on any thread.
#ifndef TENSORD_CORE_DMA_BUF_H_
#define TENSORD_CORE_DMA_BUF_H_

#include <cstdint>
#include <optional>

#include "core/status.h"

namespace tensord {

struct DmaBufInfo {
  int64_t size = 0;
  bool writable = false;  // Through this descriptor.
  uint64_t identity = 0;  // Equal for two descriptors of one buffer, and never a memfd's inode.
};

// Nothing for any other descriptor. It never waits for a file system that another user controls.
std::optional<DmaBufInfo> DescribeDmaBuf(int fd);

// The first may wait for a device.
Status BeginCpuAccess(int dma_buf, bool writes);
void EndCpuAccess(int dma_buf, bool writes);

}  // namespace tensord

#endif  // TENSORD_CORE_DMA_BUF_H_
