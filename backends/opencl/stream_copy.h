// A memcpy that bypasses the CPU's caches, for many bytes that a device will read next, and not
// this core. GpuRun fills staging buffers with it, on the work thread. It has no state.
#ifndef TENSORD_BACKENDS_OPENCL_STREAM_COPY_H_
#define TENSORD_BACKENDS_OPENCL_STREAM_COPY_H_

#include <cstddef>
#include <cstdint>

namespace tensord {

void StreamCopy(const std::byte* from, int64_t size, std::byte* to);

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_STREAM_COPY_H_
