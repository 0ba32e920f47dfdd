// One f32, f16 or bf16 at any alignment.
#ifndef TENSORD_KERNELS_GEMM_ELEMENT_H_
#define TENSORD_KERNELS_GEMM_ELEMENT_H_

#include <cstddef>
#include <cstring>

#include "core/dtype.h"

namespace tensord::gemm {

inline float LoadElement(DType dtype, const std::byte* from) {
  const auto load = [from](auto value) {
    std::memcpy(&value, from, sizeof(value));
    return static_cast<float>(value);
  };
  if (dtype == DType::kF32) return load(float{});
  return dtype == DType::kF16 ? load(Float16{}) : load(BFloat16{});
}

inline void StoreElement(DType dtype, double value, std::byte* to) {
  const auto store = [to](auto rounded) { std::memcpy(to, &rounded, sizeof(rounded)); };
  if (dtype == DType::kF32) return store(static_cast<float>(value));
  dtype == DType::kF16 ? store(Float16::From(value)) : store(BFloat16::From(value));
}

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_GEMM_ELEMENT_H_
