// The includes and helpers that the manual's Arm Compute Library examples take for granted.
// from_acl_test.py puts this in front of the examples when it compiles them.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <vector>

#include "arm_compute/runtime/NEON/NEFunctions.h"
#include "arm_compute/runtime/Tensor.h"

using namespace arm_compute;
using Singles = std::vector<float>;
using Indices = std::vector<int32_t>;

template <typename T>
void Fill(Tensor& tensor, const std::vector<T>& values) {
  std::copy(values.begin(), values.end(), reinterpret_cast<T*>(tensor.buffer()));
}

template <typename T>
std::vector<T> Values(const Tensor& tensor) {
  const T* first = reinterpret_cast<const T*>(tensor.buffer());
  return {first, first + tensor.info()->tensor_shape().total_size()};
}

// Along the innermost axis of one row.
template <typename Out, typename In>
Out Reduce(ReductionOperation op, DataType type, const std::vector<In>& row) {
  Tensor x;
  Tensor y;
  x.allocator()->init(TensorInfo(TensorShape(row.size()), 1, type, QuantizationInfo(1, 0)));
  NEReductionOperation reduce;
  reduce.configure(&x, &y, 0, op);
  x.allocator()->allocate();
  y.allocator()->allocate();
  Fill(x, row);
  reduce.run();
  return Values<Out>(y)[0];
}
