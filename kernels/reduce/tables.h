// The vector kernels of the six reductions. Tables for Arm extensions are empty on x86.
#ifndef TENSORD_KERNELS_REDUCE_TABLES_H_
#define TENSORD_KERNELS_REDUCE_TABLES_H_

#include <span>

#include "kernels/reduce/reduce_kernel.h"

namespace tensord::ops::reduce {

std::span<const FoldKernel> NarrowSumKernels();
std::span<const FoldKernel> SumDotProdKernels();
std::span<const FoldKernel> SumKernels();
std::span<const FoldKernel> ProdKernels();
std::span<const FoldKernel> ExtremeFp16Kernels();
std::span<const FoldKernel> ExtremeKernels();

}  // namespace tensord::ops::reduce

#endif  // TENSORD_KERNELS_REDUCE_TABLES_H_
