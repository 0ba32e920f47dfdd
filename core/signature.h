// AppendBytes serializes values into a byte string that identifies them, to be a cache key or the
// input of a hash. The compiler, the kernels that pack weights, the daemon's caches and the client
// build their keys with it. It has no state, so any thread may call it.
#ifndef TENSORD_CORE_SIGNATURE_H_
#define TENSORD_CORE_SIGNATURE_H_

#include <cstdint>
#include <string>
#include <type_traits>

namespace tensord {

// Appends numbers, enums, and strings or vectors of numbers. The last two are led by their length,
// so different values never give the same bytes.
template <typename T, typename... Rest>
void AppendBytes(std::string& bytes, const T& value, const Rest&... rest) {
  if constexpr (std::is_scalar_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  } else {
    AppendBytes(bytes, static_cast<uint32_t>(value.size()));
    if (!value.empty())
      bytes.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof(value[0]));
  }
  if constexpr (sizeof...(rest) > 0) AppendBytes(bytes, rest...);
}

}  // namespace tensord

#endif  // TENSORD_CORE_SIGNATURE_H_
