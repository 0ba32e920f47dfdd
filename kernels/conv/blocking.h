// Cuts a batch of GEMMs into blocks of the output, sized so that a block or a few make one window
// (the unit of work that a CPU worker claims). The CPU strategies build a Blocking on the thread
// that plans the program; it is immutable, and the workers index it.
#ifndef TENSORD_KERNELS_CONV_BLOCKING_H_
#define TENSORD_KERNELS_CONV_BLOCKING_H_

#include <cstdint>

#include "kernels/conv/gemm_kernel.h"

namespace tensord::gemm {

struct Range {
  int64_t begin;
  int64_t count;
};

// Part `index` of `parts` nearly equal ones of [0, total), cut at multiples of `unit`.
Range PartOf(int64_t total, int64_t unit, int64_t index, int64_t parts);

// The output blocks of `matrices` GEMMs of [m, k] by [k, n]. They are made of the kernel's
// whole tiles and panels.
class Blocking {
 public:
  struct Piece {
    int64_t matrix;
    Range rows;
    Range columns;
  };

  // No block has more rows than `most_rows`, which is at least kMaxTileRows.
  Blocking(const GemmKernel& kernel, int64_t matrices, int64_t m, int64_t n, int64_t k,
           int64_t most_rows);

  int64_t count() const { return matrices_ * row_parts_ * column_parts_; }
  // How many blocks make a window.
  int64_t grain() const { return grain_; }
  Piece operator[](int64_t index) const;

 private:
  int64_t tile_;
  int64_t panel_;
  int64_t matrices_;
  int64_t m_;
  int64_t n_;
  int64_t row_parts_;
  int64_t column_parts_;
  int64_t grain_;
};

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_BLOCKING_H_
