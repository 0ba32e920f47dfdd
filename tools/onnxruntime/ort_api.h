// What the plug-in's files share of ONNX Runtime's C interface: its table of functions, and ways to
// call them that turn a failure into an exception. provider.cc turns those back into statuses. For
// any thread, once the library has been loaded.
#ifndef TENSORD_TOOLS_ONNXRUNTIME_ORT_API_H_
#define TENSORD_TOOLS_ONNXRUNTIME_ORT_API_H_

#include <onnxruntime_c_api.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace tensord::provider {

// The oldest release that it works with. 1.23 does not say which graphs are the bodies of others.
inline constexpr uint32_t kOrtVersion = 24;

inline const OrtApi* api = nullptr;
// Before 1.27, a fused node lacks the values that a branch or a loop takes from around it.
inline bool fuses_subgraphs = false;

// Owns an object of a C interface.
template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline void Check(OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  if (status != nullptr) throw std::runtime_error(api->GetErrorMessage(status));
}

// Calls a function whose last parameter is its result.
template <typename... Parameters, typename... Arguments>
auto Get(OrtStatus* (*function)(Parameters...), Arguments... arguments) {
  using Last = std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>;
  std::remove_pointer_t<Last> result = {};
  Check(function(arguments..., &result));
  return result;
}

// Calls a pair of functions, of which the first counts and the second fills an array.
template <typename Owner, typename Item>
std::vector<Item> List(OrtStatus* (*count)(const Owner*, size_t*),
                       OrtStatus* (*fill)(const Owner*, Item*, size_t), const Owner* owner) {
  std::vector<Item> items(Get(count, owner));
  if (!items.empty()) Check(fill(owner, items.data(), items.size()));
  return items;
}

// Empty for an optional value that is left out.
inline std::string NameOf(const OrtValueInfo* value) {
  return value == nullptr ? "" : Get(api->GetValueInfoName, value);
}

struct TensorType {
  ONNXTensorElementDataType element;
  std::vector<int64_t> shape;
};

inline TensorType TypeOf(const OrtValue* tensor) {
  const Owned<OrtTensorTypeAndShapeInfo> info(Get(api->GetTensorTypeAndShape, tensor),
                                              api->ReleaseTensorTypeAndShapeInfo);
  return {Get(api->GetTensorElementType, info.get()),
          List<OrtTensorTypeAndShapeInfo>(api->GetDimensionsCount, api->GetDimensions, info.get())};
}

}  // namespace tensord::provider

#endif  // TENSORD_TOOLS_ONNXRUNTIME_ORT_API_H_
