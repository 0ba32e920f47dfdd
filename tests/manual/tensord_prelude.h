// The includes and helpers that the tensord examples in the manual's page on Arm Compute Library
// take for granted. from_acl_test.py puts this in front of the examples when it compiles them.
#include <tensord/tensord.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <vector>

using namespace tensord;
using Singles = std::vector<float>;
using Indices = std::vector<int32_t>;

template <typename T>
void Fill(const Tensor& tensor, const std::vector<T>& values) {
  std::ranges::copy(values, tensor.values<T>().begin());
}

template <typename T>
std::vector<T> Values(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}
