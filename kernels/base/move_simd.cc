// MoveSimd (move.h), and the vector kernels among which it chooses: transposes, interleaving, short
// rows, every second element, and broadcasts.

#include <cstring>

#include "core/arithmetic.h"
#include "core/copy.h"
#include "kernels/base/move.h"
#include "kernels/base/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

// Element [r][c] of the source goes to [c][r] of the target. Strides are between rows, in bytes.
struct Matrix {
  int64_t rows;
  int64_t columns;
  int64_t from_stride;
  int64_t to_stride;
};

// Dense rows of 2 to 4 elements.
template <typename T, int kColumns>
void Deinterleave(const Matrix matrix, const std::byte* from, std::byte* to) {
  const Tag<T> d;
  const auto split = [&](int64_t row) INLINE_LAMBDA {
    const T* source = reinterpret_cast<const T*>(from + row * kColumns * sizeof(T));
    Prefetch(Ahead(from + row * kColumns * sizeof(T)), kColumns * kVectorBytes);
    Vec<T> v[kColumns];
    if constexpr (kColumns == 2) hn::LoadInterleaved2(d, source, v[0], v[1]);
    if constexpr (kColumns == 3) hn::LoadInterleaved3(d, source, v[0], v[1], v[2]);
    if constexpr (kColumns == 4) hn::LoadInterleaved4(d, source, v[0], v[1], v[2], v[3]);
    for (int c = 0; c < kColumns; ++c)
      StoreBytes(v[c], to + c * matrix.to_stride + row * sizeof(T));
  };
  const int64_t last = matrix.rows - kLanes<T>;
#pragma GCC unroll 2
  for (int64_t row = 0; row < last; row += kLanes<T>) split(row);
  split(last);
}

// The reverse: 2 to 4 rows, to a dense target.
template <typename T, int kRows>
void Interleave(const Matrix matrix, const std::byte* from, std::byte* to) {
  const Tag<T> d;
  for (int64_t next = 0; next < matrix.columns; next += kLanes<T>) {
    const int64_t column = std::min(next, matrix.columns - kLanes<T>);
    T* target = reinterpret_cast<T*>(to + column * matrix.to_stride);
    Vec<T> v[kRows];
    for (int r = 0; r < kRows; ++r)
      v[r] = LoadBytes(d, from + r * matrix.from_stride + column * sizeof(T));
    if constexpr (kRows == 2) hn::StoreInterleaved2(v[0], v[1], d, target);
    if constexpr (kRows == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, target);
    if constexpr (kRows == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, target);
  }
}

template <typename T>
constexpr int64_t kBlock = 16 / sizeof(T);

// Transposes 16 bytes of each of kLanes rows, and stores columns [kBegin, min(kEnd, columns)).
// The compiler drops the shuffles that only other columns need.
template <typename T, int kBegin = 0, int kEnd = kBlock<T>>
HWY_INLINE void TransposeBlock(const Matrix& matrix, int64_t columns, const std::byte* from,
                               std::byte* to) {
  constexpr int kSide = kBlock<T>;
  const Tag<T> d;
  Vec<T> v[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i, StepOn(from, matrix.from_stride)) {
    if constexpr (kVectorBytes == 16) {
      v[i] = LoadBytes(d, from);
    } else {
      const hn::Half<Tag<T>> half;
      v[i] =
          hn::Combine(d, LoadBytes(half, from + kSide * matrix.from_stride), LoadBytes(half, from));
    }
  }
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    Vec<T> zipped[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = hn::InterleaveLower(d, v[i], v[i + kSide / 2]);
      zipped[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) v[i] = zipped[i];
  }
  to += kBegin * matrix.to_stride;
#pragma GCC unroll 16
  for (int i = kBegin; i < kEnd; ++i, StepOn(to, matrix.to_stride)) {
    if (i < columns) StoreBytes(v[i], to);
  }
}

// Needs a vector's worth of rows, and 16 readable bytes at the start of each.
template <typename T>
void TransposeBlocks(const Matrix matrix, const std::byte* from, std::byte* to) {
  constexpr int kHalf = kBlock<T> / 2;
  const int64_t last_block = std::max<int64_t>(matrix.columns - kBlock<T>, 0);
  const bool dense = matrix.from_stride == matrix.columns * static_cast<int64_t>(sizeof(T));
  for (int64_t next = 0; next < matrix.rows; next += kLanes<T>) {
    const int64_t row = std::min(next, matrix.rows - kLanes<T>);
    const std::byte* source = from + row * matrix.from_stride;
    std::byte* target = to + row * sizeof(T);
    if (dense) Prefetch(Ahead(source), kLanes<T> * matrix.from_stride);
    if (matrix.columns <= kHalf) {
      TransposeBlock<T, 0, kHalf>(matrix, matrix.columns, source, target);
      continue;
    }
    if (matrix.columns < kBlock<T>) {
      TransposeBlock<T>(matrix, matrix.columns, source, target);
      continue;
    }
    for (int64_t c = 0; c < matrix.columns; c += kBlock<T>) {
      const int64_t column = std::min(c, last_block);
      const std::byte* block = source + column * sizeof(T);
      if (c - column >= kHalf) {
        TransposeBlock<T, kHalf>(matrix, kBlock<T>, block, target + column * matrix.to_stride);
      } else {
        TransposeBlock<T>(matrix, kBlock<T>, block, target + column * matrix.to_stride);
      }
    }
  }
}

// Goes in strips of a few columns. A strip's target rows then stay in the first-level cache until
// their lines are full, even if their stride is a power of two.
template <typename T>
void TransposeStrips(const Matrix matrix, const std::byte* from, std::byte* to) {
  constexpr int64_t kSide = std::max<int64_t>(kBlock<T>, 8);
  constexpr int64_t kPanel = 64;
  for (int64_t top = 0; top < matrix.rows; top += kPanel) {
    const int64_t bottom = std::min(top + kPanel, matrix.rows);
    for (int64_t left = 0; left < matrix.columns; left += kSide) {
      const int64_t right = std::min(left + kSide, matrix.columns);
      for (int64_t r = top; r < bottom; r += kLanes<T>) {
        const int64_t row = std::min(r, matrix.rows - kLanes<T>);
        for (int64_t c = left; c < right; c += kBlock<T>) {
          const int64_t column = std::min(c, matrix.columns - kBlock<T>);
          TransposeBlock<T>(matrix, kBlock<T>, from + row * matrix.from_stride + column * sizeof(T),
                            to + column * matrix.to_stride + row * sizeof(T));
        }
      }
    }
  }
}

template <typename T>
void Transpose(const Matrix matrix, const std::byte* from, std::byte* to) {
  constexpr int64_t kSize = sizeof(T);
  if (matrix.rows >= kLanes<T> && matrix.from_stride == matrix.columns * kSize) {
    if (matrix.columns == 2) return Deinterleave<T, 2>(matrix, from, to);
    if (matrix.columns == 3) return Deinterleave<T, 3>(matrix, from, to);
    if (matrix.columns == 4) return Deinterleave<T, 4>(matrix, from, to);
  }
  if (matrix.columns >= kLanes<T> && matrix.to_stride == matrix.rows * kSize) {
    if (matrix.rows == 2) return Interleave<T, 2>(matrix, from, to);
    if (matrix.rows == 3) return Interleave<T, 3>(matrix, from, to);
    if (matrix.rows == 4) return Interleave<T, 4>(matrix, from, to);
  }
  if (matrix.rows >= kLanes<T> && matrix.columns > std::max<int64_t>(kBlock<T>, 8) &&
      matrix.to_stride % 512 == 0)
    return TransposeStrips<T>(matrix, from, to);
  // A 16-byte load of a short row runs on into the next rows, so the last rows must be copied
  // element by element.
  Matrix body = matrix;
  if (const int64_t overrun = 16 - matrix.columns * kSize; overrun > 0) {
    body.rows = matrix.from_stride > 0 ? matrix.rows - CeilDiv(overrun, matrix.from_stride) : 0;
  }
  if (body.rows < kLanes<T>) body.rows = 0;
  TransposeBlocks<T>(body, from, to);
  for (int64_t r = body.rows; r < matrix.rows; ++r) {
    for (int64_t c = 0; c < matrix.columns; ++c) {
      std::memcpy(to + c * matrix.to_stride + r * kSize, from + r * matrix.from_stride + c * kSize,
                  kSize);
    }
  }
}

// Rows of at least 16 bytes, too short to be worth a call to memcpy each.
template <class D>
void CopyRows(const Matrix matrix, const std::byte* from, std::byte* to) {
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(D()));
  const int64_t last = matrix.columns - kStep;
  if (last == 0) {
#pragma GCC unroll 4
    for (int64_t r = 0; r < matrix.rows; ++r)
      StoreBytes(LoadBytes(D(), from + r * matrix.from_stride), to + r * matrix.to_stride);
    return;
  }
  for (int64_t r = 0; r < matrix.rows; ++r) {
    const std::byte* source = from + r * matrix.from_stride;
    std::byte* target = to + r * matrix.to_stride;
    Prefetch(Ahead(source), matrix.columns);
    for (int64_t i = 0; i < last; i += kStep) StoreBytes(LoadBytes(D(), source + i), target + i);
    StoreBytes(LoadBytes(D(), source + last), target + last);
  }
}

// Takes every second element of each row, of more than a vector's worth.
template <typename T>
void Decimate(const Matrix matrix, const std::byte* from, std::byte* to) {
  const Tag<T> d;
  const int64_t last = (matrix.columns - kLanes<T>)*sizeof(T);
  for (int64_t r = 0; r < matrix.rows; ++r) {
    const std::byte* source = from + r * matrix.from_stride;
    std::byte* target = to + r * matrix.to_stride;
    for (int64_t i = 0; i < last; i += kVectorBytes) {
      const std::byte* pairs = source + 2 * i;
      StoreBytes(hn::ConcatEven(d, LoadBytes(d, pairs + kVectorBytes), LoadBytes(d, pairs)),
                 target + i);
    }
    // The row ends with an element that is wanted, so the last load starts one element earlier and
    // takes the odd lanes. It then reads nothing past the row.
    const std::byte* pairs = source + 2 * last - sizeof(T);
    StoreBytes(hn::ConcatOdd(d, LoadBytes(d, pairs + kVectorBytes), LoadBytes(d, pairs)),
               target + last);
  }
}

// Fills each row of the target, of at least 16 bytes, with one element of the source.
template <typename T>
void Splat(const Matrix matrix, const std::byte* from, std::byte* to) {
  const int64_t last = matrix.columns * sizeof(T) - 16;
  for (int64_t r = 0; r < matrix.rows; ++r) {
    T value;
    std::memcpy(&value, from + r * matrix.from_stride, sizeof(T));
    const auto v = hn::Set(hn::Full128<T>(), value);
    std::byte* target = to + r * matrix.to_stride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < last; i += 16) StoreBytes(v, target + i);
    StoreBytes(v, target + last);
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord {

void MoveSimd(const Window& window, int64_t size, const std::byte* from, std::byte* to) {
  Window rest = window.InMemoryOrder(0);
  if (rest.inner().strides[0] == size && rest.inner().strides[1] == size) {
    size *= rest.Remove(rest.rank() - 1).extent;
  }
  const auto for_each = [&](auto* kernel, const simd::Matrix& matrix) {
    rest.ForEach(0, [&](const Window::Offsets& at) { kernel(matrix, from + at[0], to + at[1]); });
  };

  const bool is_lane = size <= 8 && std::has_single_bit(static_cast<uint64_t>(size));
  for (int i = 0; is_lane && i < rest.rank() && rest.dim(i).strides[0] == 0; ++i) {
    if (rest.dim(i).strides[1] != size || rest.dim(i).extent * size < 16) continue;
    const Window::Dim columns = rest.Remove(i);
    const Window::Dim rows = rest.rank() > 0 ? rest.Remove(rest.rank() - 1) : Window::Dim();
    return for_each(size == 1   ? simd::Splat<uint8_t>
                    : size == 2 ? simd::Splat<uint16_t>
                    : size == 4 ? simd::Splat<uint32_t>
                                : simd::Splat<uint64_t>,
                    {rows.extent, columns.extent, rows.strides[0], rows.strides[1]});
  }
  if (is_lane && size <= 4 && rest.inner().strides[0] == 2 * size &&
      rest.inner().strides[1] == size && rest.inner().extent * size > simd::kVectorBytes) {
    const Window::Dim columns = rest.Remove(rest.rank() - 1);
    const Window::Dim rows = rest.rank() > 0 ? rest.Remove(rest.rank() - 1) : Window::Dim();
    return for_each(size == 1   ? simd::Decimate<uint8_t>
                    : size == 2 ? simd::Decimate<uint16_t>
                                : simd::Decimate<uint32_t>,
                    {rows.extent, columns.extent, rows.strides[0], rows.strides[1]});
  }
  constexpr int64_t kLongRun = 512;
  if (size >= 16 && size <= kLongRun && rest.rank() > 0) {
    // The longer of two dimensions makes the better inner loop.
    const int skip = rest.inner(1).extent > rest.inner().extent ? 1 : 0;
    const Window::Dim rows = rest.Remove(rest.rank() - 1 - skip);
    return for_each(size >= simd::kVectorBytes ? simd::CopyRows<simd::Tag<uint8_t>>
                                               : simd::CopyRows<simd::hn::Full128<uint8_t>>,
                    {rows.extent, size, rows.strides[0], rows.strides[1]});
  }
  if (is_lane && rest.inner().strides[0] == size) {
    for (int i = 0; i < rest.rank() - 1; ++i) {
      const int64_t extent = rest.dim(i).extent;
      const bool interleaves = extent <= 4 && rest.inner().strides[1] == extent * size &&
                               rest.inner().extent * size >= simd::kVectorBytes;
      if (rest.dim(i).strides[1] != size || (extent * size < simd::kVectorBytes && !interleaves))
        continue;
      const Window::Dim columns = rest.Remove(rest.rank() - 1);
      const Window::Dim rows = rest.Remove(i);
      return for_each(size == 1   ? simd::Transpose<uint8_t>
                      : size == 2 ? simd::Transpose<uint16_t>
                      : size == 4 ? simd::Transpose<uint32_t>
                                  : simd::Transpose<uint64_t>,
                      {rows.extent, columns.extent, rows.strides[0], columns.strides[1]});
    }
  }
  CopyWindow(rest, size, from, to);
}

}  // namespace tensord
