// Reads NumPy's .npy format, versions 1 to 3, and writes its header. tensorctl uses it for inputs,
// outputs and a program's constants, on the main thread.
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

// Describes a file's array from the start of the file, which must include the whole header.
StatusOr<TensorInfo> PeekNpy(std::string_view start);

// What goes before the dense elements. Channels become a last axis.
std::string NpyHeader(const TensorInfo& info);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_NPY_H_
