// Plain strided copies.
#ifndef TENSORD_CORE_COPY_H_
#define TENSORD_CORE_COPY_H_

#include <cstddef>
#include <cstdint>

#include "core/tensor_info.h"
#include "core/window.h"

namespace tensord {

// At each position, copies `size` bytes from operand 0 of `from` to operand 1 of `to`.
void CopyWindow(const Window& window, int64_t size, const std::byte* from, std::byte* to);

// Copies between two tensors of equal type, shape and channels that do not overlap. The pointers
// are to the starts of their memory. Writes no padding.
void CopyTensor(const TensorInfo& from_info, const std::byte* from, const TensorInfo& to_info,
                std::byte* to);

}  // namespace tensord

#endif  // TENSORD_CORE_COPY_H_
