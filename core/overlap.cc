#include "core/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "core/arithmetic.h"
#include "core/window.h"

namespace tensord {
namespace {

// Sums of the form stride_0 * n_0 + stride_1 * n_1 + ..., with 0 <= n_i <= most_i.
class Sums {
 public:
  void Add(int64_t stride, int64_t most) {
    if (stride == 0 || most <= 0) return;
    stride = std::abs(stride);
    int i = 0;
    while (i < count_ && terms_[i].stride > stride) ++i;
    if (i == count_ || terms_[i].stride != stride) {
      for (int j = count_++; j > i; --j) terms_[j] = terms_[j - 1];
      terms_[i] = {stride, 0};
    }
    terms_[i].most += most;
    reach_ += stride * most;
  }

  // Whether a sum lies in [low, high], or the search gave up.
  bool MayReach(int64_t low, int64_t high) { return Search(0, reach_, low, high); }

 private:
  struct Term {
    int64_t stride;
    int64_t most;
  };

  // `reach` is the greatest sum of the terms from `index` on.
  bool Search(int index, int64_t reach, int64_t low, int64_t high) {
    if (high < 0 || low > reach) return false;
    if (low <= 0 || --budget_ < 0) return true;
    int64_t unit = 0;
    for (int i = index; i < count_; ++i) unit = std::gcd(unit, terms_[i].stride);
    if (RoundUp(low, unit) > high) return false;
    const auto [stride, most] = terms_[index];
    const int64_t rest = reach - stride * most;
    const int64_t last = std::min(most, high / stride);
    for (int64_t n = CeilDiv(std::max<int64_t>(low - rest, 0), stride); n <= last; ++n) {
      if (Search(index + 1, rest, low - n * stride, high - n * stride)) return true;
    }
    return false;
  }

  std::array<Term, size_t{2}* kMaxRank> terms_ = {};  // Greatest stride first.
  int count_ = 0;
  int64_t reach_ = 0;
  int budget_ = 500;
};

}  // namespace

bool OverlapsItself(const TensorInfo& tensor) {
  if (tensor.is_dense()) return false;
  // Take the outermost dimension in which the indices of two values differ. They differ by 1 or
  // more there, and by any amount, of either sign, in the dimensions inside it.
  const Window window = Window::Over(tensor).InMemoryOrder(0);
  for (int first = 0; first < window.rank(); ++first) {
    Sums sums;
    sums.Add(window.dim(first).strides[0], window.dim(first).extent - 2);
    int64_t least = window.dim(first).strides[0];
    for (int i = first + 1; i < window.rank(); ++i) {
      sums.Add(window.dim(i).strides[0], 2 * (window.dim(i).extent - 1));
      least -= window.dim(i).strides[0] * (window.dim(i).extent - 1);
    }
    const int64_t near = SizeOf(tensor.dtype()) - 1;
    if (sums.MayReach(-near - least, near - least)) return true;
  }
  return false;
}

bool Overlap(const TensorInfo& a, const TensorInfo& b, int64_t distance) {
  const ByteRange other = {b.extent().begin + distance, b.extent().end + distance};
  if (std::max(a.extent().begin, other.begin) >= std::min(a.extent().end, other.end)) return false;
  // Counting a's elements up from its lowest and b's down from its highest gives every term of the
  // sum a positive sign.
  Sums sums;
  for (const TensorInfo* tensor : {&a, &b}) {
    for (int i = 0; i < tensor->rank(); ++i) sums.Add(tensor->strides()[i], tensor->shape()[i] - 1);
  }
  const int64_t gap = other.end - b.element_size() - a.extent().begin;
  return sums.MayReach(gap - a.element_size() + 1, gap + b.element_size() - 1);
}

bool SameElements(const TensorInfo& a, const TensorInfo& b, int64_t distance) {
  if (a.offset() != b.offset() + distance || a.shape() != b.shape() ||
      a.element_size() != b.element_size()) {
    return false;
  }
  for (int i = 0; i < a.rank(); ++i) {
    if (a.shape()[i] > 1 && a.strides()[i] != b.strides()[i]) return false;
  }
  return true;
}

}  // namespace tensord
