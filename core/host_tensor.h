// A tensor of one run, as the scheduler hands it to a backend.
#ifndef TENSORD_CORE_HOST_TENSOR_H_
#define TENSORD_CORE_HOST_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/files.h"

namespace tensord {

// Where the memory of an input or output starts. Holding it keeps the memory mapped.
struct HostTensor {
  std::byte* data() const { return memory->data() + offset; }

  std::shared_ptr<const Mapping> memory;
  int64_t offset = 0;
};

}  // namespace tensord

#endif  // TENSORD_CORE_HOST_TENSOR_H_
