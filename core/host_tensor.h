// HostTensor says where in host memory one input or output of a run starts. The scheduler hands a
// list of them to a backend, on the thread that does the work; shapes and strides are in the
// executable, not here. Holding a HostTensor keeps its memory mapped.
#ifndef TENSORD_CORE_HOST_TENSOR_H_
#define TENSORD_CORE_HOST_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/files.h"

namespace tensord {

struct HostTensor {
  std::byte* data() const { return memory->data() + offset; }

  std::shared_ptr<const Mapping> memory;
  int64_t offset = 0;
};

}  // namespace tensord

#endif  // TENSORD_CORE_HOST_TENSOR_H_
