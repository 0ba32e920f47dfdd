// NumPy's .npy format, versions 1 to 3.
#ifndef TENSORD_TOOLS_TENSORCTL_NPY_H_
#define TENSORD_TOOLS_TENSORCTL_NPY_H_

#include <string>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

// An array, and the memory that it lies in.
struct Array {
  TensorInfo info;
  std::string memory;
};

bool IsNpy(std::string_view file);

// The array keeps the file's bytes, made little-endian, and describes Fortran order by its strides.
// Two opaque bytes, which is how NumPy saves a bfloat16, are read as bf16.
StatusOr<Array> ParseNpy(std::string file);

// The array that a file holds, from its start alone, if that has all of its header.
StatusOr<TensorInfo> PeekNpy(std::string_view start);

// What goes before the dense elements. Channels become a last axis.
std::string NpyHeader(const TensorInfo& info);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_NPY_H_
