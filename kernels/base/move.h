// The vectorized strided copy, for transposes and other changes of layout. It goes by element size
// alone, not by type. Kernels of most families call it on the CPU worker threads, to gather a tile
// into a buffer or scatter one back; moves.h makes whole plans of it.
#ifndef TENSORD_KERNELS_BASE_MOVE_H_
#define TENSORD_KERNELS_BASE_MOVE_H_

#include <cstddef>
#include <cstdint>

#include "core/window.h"

namespace tensord {

// CopyWindow, with vector transposes where the source and the target are contiguous along different
// dimensions. May read bytes that lie between source elements. Needs kSimdIsa.
void MoveSimd(const Window& window, int64_t size, const std::byte* from, std::byte* to);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_MOVE_H_
