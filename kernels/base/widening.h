// Converts values of any real type to a wide type (double or an unsigned integer) and back, so that
// one kernel serves every type. The scans use it, as do matmul and convolution for the types that
// have no kernels of their own. Widen and Narrow run on the CPU worker threads, and WideningProgram
// is for OpenCL planners.
#ifndef TENSORD_KERNELS_BASE_WIDENING_H_
#define TENSORD_KERNELS_BASE_WIDENING_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/dtype.h"
#include "kernels/base/gpu_plan.h"

namespace tensord {

// The floats, the integers and bool.
std::vector<DType> RealTypes();

// `rows` runs of `length` values. The strides, in bytes, are those of the tensor. `pitch` is the
// number of wide values from the start of one row to the next.
struct Runs {
  DType dtype;
  int64_t rows;
  int64_t length;
  int64_t row_stride;
  int64_t stride;
  int64_t pitch;
};

// `Wide` is double, uint64_t or uint32_t. Integers wrap, and a float is first truncated to one.
template <typename Wide>
void Widen(const Runs& runs, const std::byte* from, Wide* to);
template <typename Wide>
void Narrow(const Runs& runs, const Wide* from, std::byte* to);

// A program of `source` after widening.cl, which converts single values on OpenCL. It computes in
// f32 in place of double; or, with `doubles`, it emulates double at kEmulationCost times the cost.
GpuProgram WideningProgram(std::string_view source, bool doubles);
inline constexpr int64_t kEmulationCost = 16;

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_WIDENING_H_
