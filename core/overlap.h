// Tests of whether strided tensors share bytes. The client and the daemon use them before a run, to
// find outputs that overlap themselves or other tensors. They are pure, so any thread may call
// them.
//
// The general problem is NP-hard, so after a bounded search these answer true; crops, slices and
// permutations of ordinary tensors get the exact answer.
#ifndef TENSORD_CORE_OVERLAP_H_
#define TENSORD_CORE_OVERLAP_H_

#include <cstdint>

#include "core/tensor_info.h"

namespace tensord {

// Whether two elements of the tensor share a byte.
bool OverlapsItself(const TensorInfo& tensor);

// Whether an element of `a` and one of `b` share a byte, when the memory of `b` starts `distance`
// bytes after that of `a`.
bool Overlap(const TensorInfo& a, const TensorInfo& b, int64_t distance = 0);

// Whether each element of `a` is the same bytes as that element of `b`: exact in-place.
bool SameElements(const TensorInfo& a, const TensorInfo& b, int64_t distance = 0);

}  // namespace tensord

#endif  // TENSORD_CORE_OVERLAP_H_
