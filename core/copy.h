// Strided copies in portable scalar code, for any thread. The client and tensorctl pack tensors
// with them, the compiler reads constants, and the OpenCL backend fills its staging buffers.
// kernels/base/move.h has the vectorized form.
#ifndef TENSORD_CORE_COPY_H_
#define TENSORD_CORE_COPY_H_

#include <cstddef>
#include <cstdint>

#include "core/tensor_info.h"
#include "core/window.h"

namespace tensord {

// At each position of `window`, copies `size` bytes from `from` plus the offset of operand 0 to
// `to` plus the offset of operand 1.
void CopyWindow(const Window& window, int64_t size, const std::byte* from, std::byte* to);

// Copies between two tensors of equal type, shape and channels that do not overlap. The pointers
// are to the starts of their memory. Writes no padding.
void CopyTensor(const TensorInfo& from_info, const std::byte* from, const TensorInfo& to_info,
                std::byte* to);

}  // namespace tensord

#endif  // TENSORD_CORE_COPY_H_
