// The vector plan of a Grid. The output is made a row at a time, as a weighted sum of rows of the
// source. A source row is either a long contiguous run that needs no resampling, as channels are,
// or is first resampled along its length and cached for the next output rows.
#include <algorithm>
#include <cstring>
#include <memory>

#include "core/arithmetic.h"
#include "core/signature.h"
#include "kernels/base/simd.h"
#include "kernels/image/gather.h"
#include "kernels/image/grid.h"

namespace tensord::image {
namespace {

constexpr int64_t kChunk = 1024;  // The values in a piece of a row.
constexpr int64_t kLongRun = 48;
constexpr int64_t kMaxTableValues = 1 << 16;
constexpr int64_t kPairBlock = 16;  // First and second taps alternate in blocks this long.
constexpr int kMaxRows = 1 << Grid::kMaxBlended;

// The rows of the source that make one of the output.
struct Rows {
  int count;
  const std::byte* at[kMaxRows];
  float weights[kMaxRows];
};

}  // namespace
}  // namespace tensord::image

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using image::kPairBlock;
using image::Rows;

template <typename T>
HWY_INLINE Vec<float> LoadFloats(const std::byte* from) {
  if constexpr (std::is_integral_v<T>) {
    return hn::ConvertTo(Tag<float>(), LoadAs<T>(Tag<int32_t>(), from));
  } else {
    return LoadAs<T>(Tag<float>(), from);
  }
}

template <typename T>
HWY_INLINE void StoreFloats(Vec<float> v, std::byte* to) {
  if constexpr (std::is_integral_v<T>) {
    StoreBytes(hn::DemoteTo(hn::Rebind<T, Tag<float>>(), hn::NearestInt(v)), to);
  } else {
    StoreAs<T>(v, to);
  }
}

// Needs at least a vector of values. A kRows of 0 serves any number.
template <typename From, typename To, int kRows>
void SumFixed(const Rows& given, int64_t count, std::byte* to) {
  const Tag<float> d;
  const Rows rows = given;  // A copy that stores cannot alias.
  const auto sum_at = [&](int64_t i) INLINE_LAMBDA {
    auto sum =
        hn::Mul(LoadFloats<From>(rows.at[0] + i * sizeof(From)), hn::Set(d, rows.weights[0]));
    for (int r = 1; r < (kRows == 0 ? rows.count : kRows); ++r) {
      sum = hn::MulAdd(LoadFloats<From>(rows.at[r] + i * sizeof(From)), hn::Set(d, rows.weights[r]),
                       sum);
    }
    return sum;
  };
  int64_t i = 0;
  for (; i + 2 * kLanes<float> <= count; i += 2 * kLanes<float>) {
    const auto first = sum_at(i);
    const auto second = sum_at(i + kLanes<float>);
    StoreFloats<To>(first, to + i * sizeof(To));
    StoreFloats<To>(second, to + (i + kLanes<float>)*sizeof(To));
  }
  for (; i < count; i += kLanes<float>) {
    const int64_t at = std::min(i, count - kLanes<float>);
    StoreFloats<To>(sum_at(at), to + at * sizeof(To));
  }
}

template <typename From, typename To>
void Sum(const Rows& rows, int64_t count, std::byte* to) {
  if (rows.count == 2) return SumFixed<From, To, 2>(rows, count, to);
  if (rows.count == 4) return SumFixed<From, To, 4>(rows, count, to);
  SumFixed<From, To, 0>(rows, count, to);
}

// Blends gathered pairs into floats, up to the end of a block.
template <typename T>
void BlendPairs(const std::byte* pairs, const float* weights, int64_t count, std::byte* to) {
  const Tag<float> d;
  for (int64_t block = 0; block < count; block += kPairBlock) {
    for (int64_t i = block; i < block + kPairBlock; i += kLanes<float>) {
      const auto first = LoadFloats<T>(pairs + (block + i) * sizeof(T));
      const auto second = LoadFloats<T>(pairs + (block + i + kPairBlock) * sizeof(T));
      const auto weight = hn::LoadU(d, weights + i);
      const auto sum = hn::MulAdd(second, weight, hn::Mul(first, hn::Sub(hn::Set(d, 1), weight)));
      StoreBytes(hn::IfThenElse(hn::Eq(weight, hn::Zero(d)), first, sum), to + i * sizeof(float));
    }
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::image {
namespace {

struct Kernels {
  DType dtype;
  void (*sum)(const Rows&, int64_t, std::byte*);
  void (*sum_floats)(const Rows&, int64_t, std::byte*);
  void (*blend_pairs)(const std::byte*, const float*, int64_t, std::byte*);
};

template <typename T>
constexpr Kernels kRow = {kDTypeOf<T>, simd::Sum<T, T>, simd::Sum<float, T>, simd::BlendPairs<T>};
constexpr Kernels kKernels[] = {kRow<float>, kRow<Float16>, kRow<BFloat16>, kRow<int8_t>,
                                kRow<uint8_t>};

struct Table {
  Gather gather;
  std::vector<float> weights;  // Empty if there is one tap.
};

// The gather and the weights for a row that has two dimensions: the resampled one, `along`, and
// within each of its positions `inside` (a few channels, say).
Table MakeTable(const Grid::Dim& along, const Grid::Dim& inside, int64_t size) {
  const bool pairs = along.axis.kind != Axis::kNearest;
  const int64_t count = along.axis.out * inside.axis.out;
  const int64_t padded = RoundUp(count, kPairBlock);
  std::vector<int64_t> picks(padded * size * (pairs ? 2 : 1));
  Table table;
  for (int64_t i = 0; i < padded; ++i) {
    const int64_t value = std::min(i, count - 1);
    const Tap tap = along.At(value / inside.axis.out);
    const int64_t within = value % inside.axis.out * inside.from_stride;
    const int64_t slot = pairs ? i + i / kPairBlock * kPairBlock : i;
    for (int64_t byte = 0; byte < size; ++byte) {
      picks[slot * size + byte] = tap.index * along.from_stride + within + byte;
      if (pairs)
        picks[(slot + kPairBlock) * size + byte] = tap.next() * along.from_stride + within + byte;
    }
    if (pairs) table.weights.push_back(tap.weight);
  }
  table.gather = Gather(picks);
  return table;
}

class RowMaker {
 public:
  RowMaker(Grid grid, const Kernels* kernels)
      : grid_(std::move(grid)),
        kernels_(kernels),
        size_(SizeOf(grid_.dtype)),
        blends_(grid_.blends()) {
    std::vector<Grid::Dim>& dims = grid_.dims;
    along_ = dims.back();
    dims.pop_back();
    const bool copied = along_.axis.is_identity();
    is_run_ = copied && along_.from_stride == size_ && along_.axis.out >= kLongRun;
    if (copied && along_.axis.out < kLongRun && !dims.empty()) {
      inside_ = std::exchange(along_, dims.back());
      dims.pop_back();
    }
    if (dims.empty()) dims.emplace_back();
    length_ = along_.axis.out * inside_.axis.out;
    is_dense_ = along_.to_stride == size_ * inside_.axis.out &&
                (inside_.axis.out == 1 || inside_.to_stride == size_);
  }

  bool Prepare(const Weights& weights) {
    if (is_run_) return true;
    if (length_ > kMaxTableValues) return false;
    std::string key = "grid";
    AppendBytes(key, ParamsOf(along_), ParamsOf(inside_), size_);
    const int64_t span = std::abs(along_.from_stride) * (along_.axis.in - 1) +
                         std::abs(inside_.from_stride) * (inside_.axis.in - 1);
    const StatusOr<std::shared_ptr<const Table>> table = weights.Share<Table>(
        key, Gather::Footprint(2 * length_ * size_, span) + length_ * 4,
        [this] { return std::make_shared<const Table>(MakeTable(along_, inside_, size_)); });
    if (table.ok()) table_ = *table;
    return table.ok();
  }

  // Operand 0 counts pieces of a row, and operand 1 counts rows.
  Window window() const {
    int64_t rows = 1;
    for (const Grid::Dim& dim : grid_.dims) rows *= dim.axis.out;
    Window window;
    window.Append({CeilDiv(length_, chunk()), {1, 0}});
    window.Append({rows, {0, 1}});
    return window;
  }
  int64_t grain() const {
    const int64_t loads = (is_run_ ? 1 : table_->gather.depth()) + (is_dense_ ? 0 : 4);
    return std::max<int64_t>(kWindowBytes / ((std::min(length_, chunk()) + 32) * size_ * loads), 4);
  }

  void Run(const CpuOperands& operands, const Window& tile) const {
    tile.ForEach(1, [&](const Window::Offsets& at) {
      RunPiece(operands, at[0] * chunk(), at[1], tile.inner().extent);
    });
  }

 private:
  // Resampled rows, by where their sources are.
  struct Cache {
    alignas(64) std::byte values[kMaxRows][kChunk * sizeof(float)];
    const std::byte* sources[kMaxRows] = {};
  };

  // Without blending only one row is cached, and it may fill the whole Cache.
  int64_t chunk() const { return size_ == 1 && !blends_ ? 8 * kChunk : kChunk; }

  static std::string ParamsOf(const Grid::Dim& dim) {
    return {reinterpret_cast<const char*>(&dim), sizeof(dim)};
  }

  static void Spread(const Grid::Dim& dim, int64_t index, const Rows& from, Rows& to) {
    const Tap tap = dim.At(index);
    const int count = from.count;
    for (int r = 0; r < count; ++r) {
      const std::byte* at = from.at[r] + tap.index * dim.from_stride;
      if (tap.weight != 0) {
        to.at[count + r] = at + dim.from_stride;
        to.weights[count + r] = from.weights[r] * tap.weight;
      }
      to.at[r] = at;
      to.weights[r] = from.weights[r] * (1 - tap.weight);
    }
    to.count = tap.weight != 0 ? 2 * count : count;
  }

  void RunPiece(const CpuOperands& operands, int64_t begin, int64_t row, int64_t rows_left) const {
    const int64_t count = std::min(chunk(), length_ - begin);
    const Grid::Dim& last = grid_.dims.back();
    Cache cache;
    while (rows_left > 0) {
      Rows outer = {1, {operands.inputs[0] + grid_.from}, {1}};
      std::byte* to = operands.outputs[0] + grid_.to;
      int64_t rest = row / last.axis.out;
      for (int64_t d = std::ssize(grid_.dims) - 2; d >= 0; rest /= grid_.dims[d--].axis.out) {
        const Grid::Dim& dim = grid_.dims[d];
        Spread(dim, rest % dim.axis.out, outer, outer);
        to += rest % dim.axis.out * dim.to_stride;
      }
      for (int64_t i = row % last.axis.out; i < last.axis.out && rows_left > 0;
           ++i, ++row, --rows_left) {
        Rows rows;
        Spread(last, i, outer, rows);
        MakeRow(rows, begin, count, cache, to + i * last.to_stride);
      }
    }
  }

  void MakeRow(Rows& rows, int64_t begin, int64_t count, Cache& cache, std::byte* to) const {
    constexpr int64_t kLeast = simd::kLanes<float>;
    alignas(64) std::byte buffer[kChunk * sizeof(float)];
    // A last piece that is too short for a vector takes in some of the one before.
    const int64_t overlap = is_run_ ? std::max<int64_t>(kLeast - count, 0) : 0;
    if (is_run_) {
      for (int r = 0; r < rows.count; ++r) rows.at[r] += (begin - overlap) * size_;
    } else {
      Resample(rows, begin, count, cache);
    }
    const std::byte* values = rows.at[0];
    const bool floats = !is_run_ && !table_->weights.empty();
    if (rows.count > 1 || floats) {
      const auto sum = floats ? kernels_->sum_floats : kernels_->sum;
      if (is_dense_ && count >= kLeast) return sum(rows, count, to + begin * size_);
      sum(rows, std::max(count, kLeast), buffer);
      values = buffer;
    }
    values += overlap * size_;
    if (is_dense_) return void(std::memcpy(to + begin * size_, values, count * size_));
    const int64_t width = inside_.axis.out;
    for (int64_t i = 0, x = begin / width, c = begin % width; i < count; ++i) {
      std::memcpy(to + x * along_.to_stride + c * inside_.to_stride, values + i * size_, size_);
      if (++c == width) c = 0, ++x;
    }
  }

  // Points each row to its resampled piece.
  void Resample(Rows& rows, int64_t begin, int64_t count, Cache& cache) const {
    const Grid::Dim& last = grid_.dims.back();
    const int64_t ahead = last.from_stride * (last.axis.in / last.axis.out + 1);
    const Rows sources = rows;
    const std::span wanted(sources.at, sources.count);
    // One row may fill the whole Cache, as values of 8 bytes need.
    auto* const room = reinterpret_cast<std::byte*>(cache.values);
    for (int r = 0; r < rows.count; ++r) {
      auto* slot = std::ranges::find(cache.sources, wanted[r]);
      const bool is_made = slot != std::end(cache.sources);
      if (!is_made) {
        slot = std::ranges::find_if(cache.sources, [&](const std::byte* source) {
          return std::ranges::find(wanted, source) == wanted.end();
        });
        *slot = wanted[r];
      }
      std::byte* values = room + (slot - cache.sources) * sizeof(cache.values[0]);
      rows.at[r] = values;
      if (is_made) continue;
      if (table_->weights.empty()) {
        table_->gather.Run(wanted[r], ahead, begin * size_, count * size_, values);
        continue;
      }
      alignas(64) std::byte pairs[2 * kChunk * sizeof(float)];
      table_->gather.Run(wanted[r], ahead, 2 * begin * size_,
                         2 * RoundUp(count, kPairBlock) * size_, pairs);
      kernels_->blend_pairs(pairs, &table_->weights[begin], count, values);
    }
  }

  Grid grid_;  // Without the dimensions of a row.
  const Kernels* kernels_;
  int64_t size_;
  bool blends_;
  Grid::Dim along_;
  Grid::Dim inside_;
  int64_t length_;
  bool is_run_;
  bool is_dense_;  // In the output.
  std::shared_ptr<const Table> table_;
};

}  // namespace

std::optional<ParallelLoop> GridSimd(const Grid& grid, const Weights& weights) {
  const Kernels* kernels = std::ranges::find(kKernels, grid.dtype, &Kernels::dtype);
  if (kernels == std::end(kKernels) && grid.blends()) return std::nullopt;
  RowMaker maker(grid, kernels);
  if (!maker.Prepare(weights)) return std::nullopt;
  return ParallelLoop{maker.window(), maker.grain(), std::bind_front(&RowMaker::Run, maker)};
}

}  // namespace tensord::image
