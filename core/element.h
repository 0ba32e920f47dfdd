// Loads, stores and converts single tensor elements, at any alignment. This is for code whose speed
// matters little or whose type is known only at run time: reference kernels, the compiler when it
// reads a constant, and the ONNX importer. Any thread may call these.
#ifndef TENSORD_CORE_ELEMENT_H_
#define TENSORD_CORE_ELEMENT_H_

#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/dtype.h"

namespace tensord {

template <typename T>
T LoadElement(const std::byte* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return *from != std::byte{0};
  } else {
    T value;
    std::memcpy(&value, from, sizeof(T));
    return value;
  }
}

template <typename T>
void StoreElement(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof(T));
}

// Converts between element types. To an integer, floats truncate and saturate, and NaN gives 0;
// integers wrap. A complex number gives its real part.
template <typename To, typename From>
To ConvertElement(From value) {
  if constexpr (std::is_same_v<From, std::complex<float>>) {
    return ConvertElement<To>(value.real());
  } else if constexpr (std::is_class_v<From>) {
    return ConvertElement<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, std::complex<float>>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To::From(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return value <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
}

// Load and store an element of type `dtype`, converting as ConvertElement does.
template <typename Number>
Number LoadAs(DType dtype, const std::byte* from) {
  return VisitDType(dtype, [from]<typename T>(T /*tag*/) {
    return ConvertElement<Number>(LoadElement<T>(from));
  });
}

template <typename Number>
void StoreAs(DType dtype, Number number, std::byte* to) {
  VisitDType(dtype, [=]<typename T>(T /*tag*/) { StoreElement(ConvertElement<T>(number), to); });
}

}  // namespace tensord

#endif  // TENSORD_CORE_ELEMENT_H_
