// The interface of a reduction's micro-kernels. A ReduceKernel applies one reducer to a plain
// matrix of one input type, along or across its rows. The planner picks one from a table
// (tables.h), and TileReducer calls it on the CPU workers. A "term" is an input value, and a
// "total" is the running result for one output.
#ifndef TENSORD_KERNELS_REDUCE_REDUCE_KERNEL_H_
#define TENSORD_KERNELS_REDUCE_REDUCE_KERNEL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "core/dtype.h"
#include "kernels/base/isa.h"
#include "kernels/reduce/reduction.h"

namespace tensord {

// The size of each array of totals, and how many totals of the widest type it holds.
inline constexpr int64_t kTotalsBytes = 16384;
inline constexpr int64_t kMaxTotals = kTotalsBytes / 8;

// Rows of contiguous values. A kernel reads max(columns, lanes) values of each row.
struct Block {
  Block Plane(int64_t index) const { return {data + index * plane_stride, rows, columns, stride}; }

  const std::byte* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;  // Between rows, in bytes.
  // `across` takes several such matrices, and gives their totals one after another.
  int64_t planes = 1;
  int64_t plane_stride = 0;
};

struct ReduceArgs {
  int64_t zero_point = 0;
  bool last_index = false;
  // Term i of a block has the index first_index + i * index_step.
  uint32_t first_index = 0;
  uint32_t index_step = 1;
};

// Totals so far, as one or two arrays aligned for their types. Going across fewer columns than
// `lanes` writes up to a vector past their ends.
struct Totals {
  template <typename T>
  T* First() const {
    return reinterpret_cast<T*>(first);
  }
  template <typename T>
  T* Second() const {
    return reinterpret_cast<T*>(second);
  }

  std::byte* first;
  std::byte* second;
};

// What the arrays of Totals hold. The first is of `type`.
struct TotalsFormat {
  enum class Second : uint8_t {
    kNone,
    kHighHalves,  // int64_t: the total is second * 2^32 + first.
    kExponents,   // int64_t: the total is first * 2^second.
    kIndices,     // uint32_t: the result; first is the extreme that it belongs to.
  };

  constexpr int64_t first_size() const { return SizeOf(type); }
  constexpr int64_t second_size() const {
    return second == Second::kNone ? 0 : second == Second::kIndices ? 4 : 8;
  }
  // The most totals that one call produces.
  constexpr int64_t capacity() const {
    return kTotalsBytes / std::max(first_size(), second_size());
  }
  Totals At(Totals totals, int64_t position) const {
    return {totals.first + position * first_size(), totals.second + position * second_size()};
  }

  DType type;
  Second second = Second::kNone;
};

struct ReduceKernel {
  static constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

  bool Serves(const Reduction& reduction) const {
    const int wanted = reduction.wrap_bits();
    return reducer == reduction.reducer && dtype == reduction.dtype &&
           reduction.terms.size() <= max_terms &&
           (wrap_bits == 0 || (wanted != 0 && wanted <= wrap_bits));
  }

  Isa needs;
  Reducer reducer;
  DType dtype;
  int wrap_bits;      // If not 0, only this many low bits of a total are right.
  int64_t max_terms;  // For one output; beyond it a total would overflow.

  int64_t lanes;
  int64_t max_rows;      // For one call of `across`.
  int64_t shortest_row;  // Below it, transposing and going across beats going along.
  TotalsFormat format;

  // One total for each row.
  void (*along)(const Block&, const ReduceArgs&, Totals);
  // One total for each column.
  void (*across)(const Block&, const ReduceArgs&, Totals);
  // Combines `count` totals of `from` into those of `into`. Indices in `from` count from
  // first_index.
  void (*merge)(Totals into, Totals from, int64_t count, const ReduceArgs&);
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_REDUCE_KERNEL_H_
