#include "core/window.h"

#include <algorithm>
#include <limits>

#include "core/arithmetic.h"

namespace tensord {
namespace {

bool RunsOn(const Window::Dim& outer, const Window::Dim& inner) {
  for (int i = 0; i < Window::kMaxOperands; ++i) {
    if (outer.strides[i] != inner.strides[i] * inner.extent) return false;
  }
  return true;
}

}  // namespace

Window Window::Over(const TensorInfo& first, const TensorInfo& second) {
  Window window({first.offset(), second.offset()});
  for (int i = 0; i < first.rank(); ++i) {
    window.Append({first.shape()[i], {first.strides()[i], second.strides()[i]}});
  }
  window.Append({first.channels(), {SizeOf(first.dtype()), SizeOf(second.dtype())}});
  return window;
}

int64_t Window::size() const {
  int64_t size = 1;
  for (int i = 0; i < rank_; ++i) size *= dims_[i].extent;
  return size;
}

int64_t Window::Highest(int operand) const {
  int64_t highest = origin_[operand];
  for (int i = 0; i < rank_; ++i)
    highest += std::max<int64_t>(dims_[i].strides[operand], 0) * (dims_[i].extent - 1);
  return highest;
}

Window::Dim Window::Remove(int index) {
  const Dim removed = dims_[index];
  --rank_;
  for (int i = index; i < rank_; ++i) dims_[i] = dims_[i + 1];
  return removed;
}

void Window::MakeDense(int operand, int64_t element_size) {
  origin_[operand] = 0;
  for (int i = rank_ - 1; i >= 0; --i) {
    dims_[i].strides[operand] = element_size;
    element_size *= dims_[i].extent;
  }
}

Window Window::Collapsed() const {
  Window result(origin_);
  if (size() == 0) {
    result.Append({.extent = 0});
    return result;
  }
  for (int i = 0; i < rank_; ++i) {
    const Dim& dim = dims_[i];
    if (dim.extent == 1) continue;
    if (result.rank_ > 0 && RunsOn(result.dims_[result.rank_ - 1], dim)) {
      Dim& merged = result.dims_[result.rank_ - 1];
      merged = {merged.extent * dim.extent, dim.strides};
    } else {
      result.Append(dim);
    }
  }
  return result;
}

Window Window::InMemoryOrder(int operand) const {
  Window result = Collapsed();
  const auto key = [operand](const Dim& dim) {
    return dim.strides[operand] == 0 ? std::numeric_limits<int64_t>::max() : dim.strides[operand];
  };
  for (int i = 0; i < result.rank_; ++i) {
    Dim& dim = result.dims_[i];
    if (dim.strides[operand] < 0) {
      Advance(result.origin_, dim, dim.extent - 1);
      for (int64_t& stride : dim.strides) stride = -stride;
    }
    for (int j = i; j > 0 && key(result.dims_[j - 1]) < key(result.dims_[j]); --j) {
      std::swap(result.dims_[j - 1], result.dims_[j]);
    }
  }
  return result.Collapsed();
}

Window Window::Slice(int index, int64_t begin, int64_t end) const {
  Window result = *this;
  Advance(result.origin_, dims_[index], begin);
  result.dims_[index].extent = end - begin;
  return result;
}

void Window::Narrow(int index, int64_t part, int64_t parts) {
  Dim& dim = dims_[index];
  const int64_t length = dim.extent / parts;
  const int64_t longer = dim.extent % parts;
  Advance(origin_, dim, part * length + std::min(part, longer));
  dim.extent = length + (part < longer ? 1 : 0);
}

Window Window::Split(int index, int64_t part, int64_t parts) const {
  Window result = *this;
  result.Narrow(index, part, parts);
  return result;
}

Window::Cut Window::CutFor(int64_t most) const {
  int64_t inside = 1;
  for (int i = rank_ - 1; i >= 0; --i) {
    if (inside * dims_[i].extent > most) return {i, CeilDiv(dims_[i].extent, most / inside)};
    inside *= dims_[i].extent;
  }
  return {-1, 1};
}

int64_t Window::CountTiles(int64_t most) const {
  if (size() == 0) return 0;
  const Cut cut = CutFor(most);
  int64_t count = cut.parts;
  for (int i = 0; i < cut.dim; ++i) count *= dims_[i].extent;
  return count;
}

Window Window::Tile(int64_t index, int64_t most) const {
  Window result = *this;
  const Cut cut = CutFor(most);
  for (int i = cut.dim; i >= 0; --i) {
    const int64_t parts = i == cut.dim ? cut.parts : dims_[i].extent;
    result.Narrow(i, index % parts, parts);
    index /= parts;
  }
  return result;
}

}  // namespace tensord
