// Single values as doubles, for references and for a plan's scalar steps.
#ifndef TENSORD_KERNELS_CPU_REAL_H_
#define TENSORD_KERNELS_CPU_REAL_H_

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "core/dtype.h"

namespace tensord {

// At any alignment. `dtype` is not bool or complex.
inline double LoadReal(DType dtype, const std::byte* from) {
  return VisitDType(dtype, [from]<typename T>(T value) -> double {
    std::memcpy(&value, from, sizeof(T));
    if constexpr (std::is_arithmetic_v<T>)
      return static_cast<double>(value);
    else if constexpr (sizeof(T) == 2)
      return static_cast<float>(value);
    else
      return value.real();
  });
}

// Rounds to a float type. An integer type must be able to hold the value.
inline void StoreReal(DType dtype, double real, std::byte* to) {
  VisitDType(dtype, [real, to]<typename T>(T value) {
    if constexpr (std::is_class_v<T> && sizeof(T) == 2)
      value = T::From(real);
    else
      value = static_cast<T>(real);
    std::memcpy(to, &value, sizeof(T));
  });
}

}  // namespace tensord

#endif  // TENSORD_KERNELS_CPU_REAL_H_
