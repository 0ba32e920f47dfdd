#include "core/dtype.h"

namespace tensord {

const char* DTypeName(DType dtype) {
  static constexpr std::array<const char*, kAllDTypes.size()> kNames = {
      "f32", "f16", "bf16", "f64", "i8",  "u8",   "i16",
      "u16", "i32", "u32",  "i64", "u64", "bool", "complex64"};
  const size_t index = static_cast<size_t>(dtype) - 1;
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::optional<DType> ParseDType(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (name == DTypeName(dtype)) return dtype;
  }
  return std::nullopt;
}

}  // namespace tensord
