#include "tools/tensorctl/numbers.h"

#include "absl/strings/str_cat.h"

namespace tensord {
namespace {

template <typename Use>
void ForEachNumber(const Tensor& dense, Use use) {
  VisitDType(dense.info().dtype(), [&](auto tag) {
    using T = decltype(tag);
    if constexpr (std::is_arithmetic_v<T>) {
      for (const T value : dense.values<T>()) use(+value);
    } else if constexpr (!std::is_same_v<T, std::complex<float>>) {
      for (const T value : dense.values<T>()) use(static_cast<float>(value));
    }
  });
}

}  // namespace

std::vector<float> ToFloats(const Tensor& dense) {
  std::vector<float> floats;
  floats.reserve(dense.info().num_elements());
  ForEachNumber(dense, [&](auto number) { floats.push_back(static_cast<float>(number)); });
  return floats;
}

std::vector<float> ToRealNumbers(const Tensor& dense,
                                 const std::optional<Quantization>& quantization) {
  std::vector<float> floats = ToFloats(dense);
  if (!quantization) return floats;
  const auto zero = static_cast<double>(quantization->zero_points[0]);
  for (float& x : floats) x = static_cast<float>((x - zero) * quantization->scales[0]);
  return floats;
}

std::string ToText(const Tensor& dense) {
  std::string text;
  ForEachNumber(dense,
                [&](auto number) { absl::StrAppend(&text, text.empty() ? "" : " ", number); });
  return text;
}

}  // namespace tensord
