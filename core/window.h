// A Window is a nest of strided loops over up to four operands, outermost first. At each position,
// every operand has an offset: its origin plus its strides times the loop counters.
//
// It is the unit in which work is described and shared. An operator's planner makes one for a whole
// tensor, and the CPU backend cuts it into tiles, themselves Windows, which worker threads run. It
// is a value type that never allocates, and several threads may call its const methods.
#ifndef TENSORD_CORE_WINDOW_H_
#define TENSORD_CORE_WINDOW_H_

#include <array>
#include <cstdint>

#include "core/tensor_info.h"

namespace tensord {

class Window {
 public:
  // A tensor's axes, its channels, and room for an operator to split some of them.
  static constexpr int kMaxDims = kMaxRank + 4;
  static constexpr int kMaxOperands = 4;
  using Offsets = std::array<int64_t, kMaxOperands>;

  struct Dim {
    int64_t extent = 1;
    Offsets strides = {};
  };

  // A window of rank 0, which has one position.
  explicit Window(const Offsets& origin = {}) : origin_(origin) {}
  Window(const Window& other) { *this = other; }
  Window& operator=(const Window& other) {
    rank_ = other.rank_;
    origin_ = other.origin_;
    for (int i = 0; i < rank_; ++i) dims_[i] = other.dims_[i];
    return *this;
  }

  // Every value of a tensor, in bytes: one dimension for each axis, and a last one for the
  // channels.
  static Window Over(const TensorInfo& tensor) { return Over(tensor, tensor); }
  // The same for two tensors of equal shape and channels, as operands 0 and 1.
  static Window Over(const TensorInfo& first, const TensorInfo& second);

  // One dimension, along which the offset of operand 0 counts from 0 to count - 1.
  static Window Counting(int64_t count) {
    Window numbers;
    numbers.Append({count, {1}});
    return numbers;
  }

  int rank() const { return rank_; }
  const Dim& dim(int index) const { return dims_[index]; }
  Dim& dim(int index) { return dims_[index]; }
  // The dimension `skip` places out from the innermost, or one of extent 1 if there is none.
  Dim inner(int skip = 0) const { return skip < rank_ ? dims_[rank_ - 1 - skip] : Dim{}; }
  const Offsets& origin() const { return origin_; }
  Offsets& origin() { return origin_; }
  // The number of positions.
  int64_t size() const;
  // The greatest offset of `operand`, in a window that is not empty.
  int64_t Highest(int operand) const;

  // Adds an innermost dimension.
  void Append(const Dim& dim) { dims_[rank_++] = dim; }
  // Takes a dimension out, and returns it. The window that is left is the slice at its index 0.
  Dim Remove(int index);
  // Gives `operand` origin 0 and the strides of a dense row-major array over this window.
  void MakeDense(int operand, int64_t element_size);

  // The same offsets in the same order, in the fewest dimensions: those of extent 1 go, and two
  // neighbours merge if, for every operand, the outer stride is the inner stride times its extent.
  Window Collapsed() const;
  // The same offsets, collapsed, in the order in which `operand` lies in memory. Dimensions along
  // which it does not move come outermost.
  Window InMemoryOrder(int operand) const;

  // Indices [begin, end) of one dimension.
  Window Slice(int index, int64_t begin, int64_t end) const;
  // Part `part` of `parts` nearly equal ones along one dimension.
  Window Split(int index, int64_t part, int64_t parts) const;

  // Tiles cut the window into boxes of at most `most` positions, each a run of consecutive
  // positions. An empty window has none.
  int64_t CountTiles(int64_t most) const;
  Window Tile(int64_t index, int64_t most) const;

  // Calls visit(offsets) at each position of all but the innermost `skip` dimensions, in order.
  template <typename Visit>
  void ForEach(int skip, Visit&& visit) const {
    if (size() == 0) return;
    const int last = rank_ - skip - 1;
    if (last < 0) return void(visit(static_cast<const Offsets&>(origin_)));
    std::array<int64_t, kMaxDims> counter = {};
    Offsets at = origin_;
    while (true) {
      visit(static_cast<const Offsets&>(at));
      int d = last;
      for (; d >= 0 && ++counter[d] == dims_[d].extent; --d) {
        counter[d] = 0;
        Advance(at, dims_[d], 1 - dims_[d].extent);
      }
      if (d < 0) return;
      Advance(at, dims_[d], 1);
    }
  }

 private:
  // How to tile: `dim` is cut into `parts`. A tile takes one index of each dimension outside `dim`,
  // and the whole of each dimension inside it.
  struct Cut {
    int dim;
    int64_t parts;
  };
  Cut CutFor(int64_t most) const;
  void Narrow(int index, int64_t part, int64_t parts);

  static void Advance(Offsets& at, const Dim& dim, int64_t steps) {
    for (int i = 0; i < kMaxOperands; ++i) at[i] += steps * dim.strides[i];
  }

  int rank_ = 0;
  Offsets origin_;
  // Tiles are made by the thousand, so dimensions past the rank are neither cleared nor copied.
  union {
    Dim dims_[kMaxDims];
  };
};

}  // namespace tensord

#endif  // TENSORD_CORE_WINDOW_H_
