// The micro-kernels from which an expression is put together on the CPU: one loop over contiguous
// values for each opcode and lane (see LaneOf). Bytecode looks them up while planning, and the CPU
// worker threads call them. All need kSimdIsa to run, but not to be looked up.
#ifndef TENSORD_KERNELS_ELEMENTWISE_MICRO_KERNELS_H_
#define TENSORD_KERNELS_ELEMENTWISE_MICRO_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/elementwise/expr.h"

namespace tensord::expr {

inline constexpr int64_t kStep = 16;

// Takes a multiple of kStep contiguous values, at any alignment. `to` may be an argument whose
// values have the same size. Arguments that the opcode lacks are the same as `a`.
using MicroKernel = void (*)(const std::byte* a, const std::byte* b, const std::byte* c,
                             std::byte* to, int64_t count, const Settings& settings);

// For any opcode after kCast, on f32 lanes.
MicroKernel RealKernel(Opcode code);
// The same for the other lanes.
MicroKernel PlainKernel(Opcode code, DType lane);
// The same on i8 or u8 values as they are stored, for the opcodes that are common on images. Else
// null.
MicroKernel ByteKernel(Opcode code, DType dtype);

// To the lane of the type `to`.
MicroKernel CastKernel(DType from_lane, DType to);
// From a type to its lane, and back. Null if they are the same.
MicroKernel WidenKernel(DType dtype);
MicroKernel NarrowKernel(DType dtype);

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_MICRO_KERNELS_H_
