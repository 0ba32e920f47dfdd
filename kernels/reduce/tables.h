// The tables of vector kernels for sum, mean, prod, sum_square, min and max, each defined in a file
// that is built for its instruction set. reduce.cc searches them on the thread that plans the
// program. The tables for Arm extensions are empty on x86.
#ifndef TENSORD_KERNELS_REDUCE_TABLES_H_
#define TENSORD_KERNELS_REDUCE_TABLES_H_

#include <span>

#include "kernels/reduce/reduce_kernel.h"

namespace tensord::ops::reduce {

std::span<const ReduceKernel> NarrowSumKernels();
std::span<const ReduceKernel> SumDotProdKernels();
std::span<const ReduceKernel> SumKernels();
std::span<const ReduceKernel> ProdKernels();
std::span<const ReduceKernel> ExtremeFp16Kernels();
std::span<const ReduceKernel> ExtremeKernels();

}  // namespace tensord::ops::reduce

#endif  // TENSORD_KERNELS_REDUCE_TABLES_H_
