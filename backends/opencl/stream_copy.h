#ifndef TENSORD_BACKENDS_OPENCL_STREAM_COPY_H_
#define TENSORD_BACKENDS_OPENCL_STREAM_COPY_H_

#include <cstddef>
#include <cstdint>

namespace tensord {

// As memcpy, for many bytes that a device will read next, and not this core.
void StreamCopy(const std::byte* from, int64_t size, std::byte* to);

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_STREAM_COPY_H_
