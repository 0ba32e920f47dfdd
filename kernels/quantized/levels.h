// How a quantized operator turns a number into a level: a value of i8 or u8. The operators of this
// folder share these attributes and this definition, and their planners keep a copy of Levels for
// the CPU workers. The functions are pure.
#ifndef TENSORD_KERNELS_QUANTIZED_LEVELS_H_
#define TENSORD_KERNELS_QUANTIZED_LEVELS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/operator.h"

namespace tensord::quantized {

// A table has an entry for each value of a byte.
inline constexpr int64_t kTableSize = 256;

constexpr bool IsByte(DType dtype) { return dtype == DType::kI8 || dtype == DType::kU8; }

// level = clamp(round(number) + zero_point, min, max). As Levels in levels.cl.
struct Levels {
  // The reference. Ties go to even, and NaN gives the zero point.
  int64_t Round(double number) const;

  int64_t zero_point = 0;
  int64_t min = 0;
  int64_t max = 0;
  int64_t is_signed = 0;
};

// Adds the attributes `dtype`, which has these choices, `zero_point`, `min` and `max`.
OperatorDescription WithLevels(OperatorDescription description,
                               const std::vector<std::string>& types);
DType ResultTypeOf(const OpContext& context);
// Checks them. They matter only if the result is of bytes.
StatusOr<Levels> LevelsOf(const OpContext& context);

// Checks that input `index` is of i8 or u8, with one channel, and not marked as quantized.
Status CheckBytes(const OpContext& context, int index, std::string_view name);

// An OpenCL program of `source` after levels.cl.
GpuProgram LevelsProgram(std::string_view source, std::string_view options = "");

}  // namespace tensord::quantized

#endif  // TENSORD_KERNELS_QUANTIZED_LEVELS_H_
