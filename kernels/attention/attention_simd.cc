// Attention with vector kernels. A first loop packs the keys and the values as GEMM panels. Then
// each block of queries goes through the keys, a block at a time, with a running maximum and sum
// for its softmax, so that the scores never leave the first-level cache.
#include <cmath>
#include <cstring>
#include <memory>

#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/attention/attention.h"
#include "kernels/base/vector_math.h"
#include "kernels/conv/builder.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::ops::attention {
namespace {

namespace hn = simd::hn;
using Floats = simd::Vec<float>;

constexpr int64_t kLanes = simd::kLanes<float>;
constexpr int64_t kSize = sizeof(float);
constexpr int64_t kRows = 24;   // Queries in a block.
constexpr int64_t kKeys = 256;  // Keys in a block: whole panels.

std::byte* Bytes(float* values) { return reinterpret_cast<std::byte*>(values); }

void Gather(const std::byte* from, int64_t stride, int64_t count, float* to) {
  if (stride == kSize) return void(std::memcpy(to, from, count * kSize));
  for (int64_t i = 0; i < count; ++i) to[i] = LoadElement<float>(from + i * stride);
}

void Scale(float* values, int64_t count, float factor) {
  const simd::Tag<float> d;
  for (int64_t i = 0; i < count; i += kLanes)
    hn::Store(hn::Mul(hn::Load(d, values + i), hn::Set(d, factor)), d, values + i);
}

// One query's softmax so far.
struct Running {
  // Makes weights of the scores, and returns the factor for the sums of the keys before them.
  float Weigh(float* scores, int64_t count) {
    const simd::Tag<float> d;
    const int64_t padded = RoundUp(count, kLanes);
    std::fill(scores + count, scores + padded, -HUGE_VALF);
    Floats most = hn::Set(d, greatest);
    for (int64_t i = 0; i < padded; i += kLanes) most = hn::Max(most, hn::Load(d, scores + i));
    const float before = std::exchange(greatest, hn::GetLane(hn::MaxOfLanes(d, most)));
    const float shift = greatest == -HUGE_VALF ? 0 : greatest;
    Floats sums = hn::Zero(d);
    for (int64_t i = 0; i < padded; i += kLanes) {
      const Floats weights = simd::FastExp(hn::Sub(hn::Load(d, scores + i), hn::Set(d, shift)));
      hn::Store(weights, d, scores + i);
      sums = hn::Add(sums, weights);
    }
    const float factor = before == -HUGE_VALF ? 0 : std::exp(before - shift);
    total = total * factor + hn::GetLane(hn::SumOfLanes(d, sums));
    return factor;
  }

  float greatest = -HUGE_VALF;
  float total = 0;
};

// The heads that differ in an operand, which is packed once for each of them.
struct Packed {
  Packed(const Attention::Operand& operand, const Shape& all, int64_t offset, int64_t size)
      : heads(all), place{.offset = offset, .heads = operand.heads} {
    for (size_t i = all.size(); i-- > 0;) {
      if (operand.heads[i] == 0) heads[i] = 1;
      place.heads[i] = heads[i] == 1 ? 0 : count * size;
      count *= heads[i];
    }
    end = offset + count * size;
  }

  Shape heads;
  Attention::Operand place;  // In the scratch.
  int64_t count = 1;
  int64_t end;
};

class Kernel {
 public:
  Kernel(const Attention& attention, const gemm::GemmKernel& gemm)
      : a_(attention),
        gemm_(gemm),
        panel_(gemm.panel()),
        width_(RoundUp(a_.value_depth, gemm.lanes)),
        keys_(a_.k, a_.heads, 0, gemm::PanelBytes(gemm, a_.depth, a_.keys)),
        values_(a_.v, a_.heads, keys_.end, gemm::PanelBytes(gemm, a_.keys, a_.value_depth)) {}

  int64_t scratch_bytes() const { return values_.end; }
  int64_t key_blocks() const { return CeilDiv(a_.keys, kKeys); }
  int64_t num_packs() const { return (keys_.count + values_.count) * key_blocks(); }

  void Pack(const CpuOperands& operands, int64_t index) const {
    const int64_t head = index / key_blocks();
    const int64_t first = index % key_blocks() * kKeys;
    const int64_t count = std::min(kKeys, a_.keys - first);
    head < keys_.count ? PackKeys(operands, head, first, count)
                       : PackValues(operands, head - keys_.count, first, count);
  }

  void Attend(const CpuOperands& operands, int64_t head, int64_t first, int64_t rows) const {
    alignas(64) float queries[kRows * kMaxDepth];
    alignas(64) float sums[kRows * kMaxDepth];
    alignas(64) float scores[kRows * kKeys];
    Running running[kRows];
    const int64_t pitch = RoundUp(a_.depth, kLanes);
    const std::byte* q = operands.inputs[0] + a_.q.At(head, a_.heads) + first * a_.q.row;
    for (int64_t i = 0; i < rows; ++i) {
      std::fill_n(queries + (i + 1) * pitch - kLanes, kLanes, 0);
      Gather(q + i * a_.q.row, a_.q.column, a_.depth, queries + i * pitch);
    }
    Scale(queries, rows * pitch, a_.scale);
    const std::byte* keys = operands.scratch + keys_.place.At(head, a_.heads);
    const std::byte* values = operands.scratch + values_.place.At(head, a_.heads);
    for (int64_t key = 0; key < a_.keys; key += kKeys) {
      const int64_t count = std::min(kKeys, a_.keys - key);
      const int64_t columns = RoundUp(count, gemm_.lanes);
      gemm::Multiply(gemm_,
                     {.rows = rows,
                      .columns = columns,
                      .depth = a_.depth,
                      .a = {Bytes(queries), pitch * kSize},
                      .b = keys + key * a_.depth * kSize,
                      .panel_stride = a_.depth * gemm_.term_bytes()},
                     {{Bytes(scores), columns * kSize}});
      Mask(operands, head, first, rows, key, count, {Bytes(scores), columns * kSize});
      for (int64_t i = 0; i < rows; ++i) {
        const float factor = running[i].Weigh(scores + i * columns, count);
        if (key > 0) Scale(sums + i * width_, width_, factor);
      }
      gemm::Multiply(
          gemm_,
          {.rows = rows,
           .columns = width_,
           .depth = count,
           .a = {Bytes(scores), columns * kSize},
           .b = values + key * gemm_.term_bytes(),
           .panel_stride = a_.keys * gemm_.term_bytes()},
          {{Bytes(sums), width_ * kSize}, {key > 0 ? Bytes(sums) : nullptr, width_ * kSize}});
    }
    std::byte* y = operands.outputs[0] + a_.y.At(head, a_.heads) + first * a_.y.row;
    for (int64_t i = 0; i < rows; ++i)
      Finish(sums + i * width_, running[i].total, y + i * a_.y.row);
  }

 private:
  void PackKeys(const CpuOperands& operands, int64_t head, int64_t first, int64_t count) const {
    const std::byte* from = operands.inputs[1] + a_.k.At(head, keys_.heads);
    std::byte* to = operands.scratch + keys_.place.At(head, keys_.heads);
    for (int64_t key = first; key < first + count; key += panel_) {
      const int64_t columns = std::min(panel_, first + count - key);
      std::byte* panel = to + key * a_.depth * kSize;
      if (columns < panel_) std::memset(panel, 0, a_.depth * gemm_.term_bytes());
      Window move({key * a_.k.row});
      move.Append({a_.depth, {a_.k.column, gemm_.term_bytes()}});
      move.Append({columns, {a_.k.row, kSize}});
      gemm::Convert(move, DType::kF32, from, DType::kF32, panel);
    }
  }

  void PackValues(const CpuOperands& operands, int64_t head, int64_t first, int64_t count) const {
    const std::byte* from = operands.inputs[2] + a_.v.At(head, values_.heads);
    std::byte* to = operands.scratch + values_.place.At(head, values_.heads);
    for (int64_t column = 0; column < a_.value_depth; column += panel_) {
      const int64_t columns = std::min(panel_, a_.value_depth - column);
      std::byte* panel = to + column * a_.keys * kSize + first * gemm_.term_bytes();
      if (columns < panel_) std::memset(panel, 0, count * gemm_.term_bytes());
      Window move({first * a_.v.row + column * a_.v.column});
      move.Append({count, {a_.v.row, gemm_.term_bytes()}});
      move.Append({columns, {a_.v.column, kSize}});
      gemm::Convert(move, DType::kF32, from, DType::kF32, panel);
    }
  }

  // Applies the mask and then the bias to a block of scores.
  void Mask(const CpuOperands& operands, int64_t head, int64_t first, int64_t rows, int64_t key,
            int64_t count, gemm::RowsOf<std::byte> block) const {
    for (const std::optional<Attention::Operand>* operand : {&a_.mask, &a_.bias}) {
      if (!operand->has_value()) continue;
      const auto [row, column] = std::pair((*operand)->row, (*operand)->column);
      const std::byte* from = operands.inputs[(*operand)->input] + (*operand)->At(head, a_.heads) +
                              first * row + key * column;
      for (int64_t i = 0; i < rows; ++i, from += row) {
        auto* scores = reinterpret_cast<float*>(block.From(i).start);
        if (operand == &a_.mask) {
          for (int64_t j = 0; j < count; ++j)
            scores[j] = LoadElement<bool>(from + j * column) == a_.keeps ? scores[j] : a_.fill;
        } else if (column == kSize) {
          for (int64_t j = 0; j < count; ++j) scores[j] += LoadElement<float>(from + j * kSize);
        } else {
          for (int64_t j = 0; j < count; ++j) scores[j] += LoadElement<float>(from + j * column);
        }
      }
    }
  }

  void Finish(float* sums, float total, std::byte* y) const {
    if (a_.zeros_nan && !(total > 0)) {
      std::fill_n(sums, width_, 0);
    } else {
      Scale(sums, width_, 1 / total);
    }
    if (a_.y.column == kSize) return void(std::memcpy(y, sums, a_.value_depth * kSize));
    for (int64_t i = 0; i < a_.value_depth; ++i) StoreElement(sums[i], y + i * a_.y.column);
  }

  const Attention a_;
  const gemm::GemmKernel& gemm_;
  const int64_t panel_;
  const int64_t width_;  // Of a row of sums: whole vectors.
  const Packed keys_;
  const Packed values_;
};

}  // namespace
}  // namespace tensord::ops::attention
HWY_AFTER_NAMESPACE();

namespace tensord::ops::attention {

CpuPlan PlanSimd(const Attention& a, IsaSet isa) {
  const gemm::GemmKernel& gemm = *gemm::SelectGemm(DType::kF32, isa);
  const auto kernel = std::make_shared<const Kernel>(a, gemm);
  const int64_t depth = a.depth + a.value_depth;
  const ParallelLoop pack = {
      Window::Counting(kernel->num_packs()),
      CeilDiv(kWindowBytes / 4, std::min(a.keys, kKeys) * depth * 2),
      [kernel](const CpuOperands& operands, const Window& tile) {
        tile.ForEach(0, [&](const Window::Offsets& at) { kernel->Pack(operands, at[0]); });
      }};
  // A score's exponential costs about as much as this many multiply-adds.
  constexpr int64_t kExpCost = 24;
  const int64_t blocks = CeilDiv(a.queries, kRows);
  const int64_t rows = CeilDiv(a.queries, blocks);
  const int64_t work = rows * a.keys * (depth + kExpCost);
  const ParallelLoop attend = {
      Window::Counting(a.num_heads() * blocks),
      std::max<int64_t>(gemm::WorkPerWindow(a.num_heads() * blocks * work) / work, 1),
      [kernel, blocks, rows, queries = a.queries](const CpuOperands& operands, const Window& tile) {
        tile.ForEach(0, [&](const Window::Offsets& at) {
          const int64_t first = at[0] % blocks * rows;
          if (first < queries)
            kernel->Attend(operands, at[0] / blocks, first, std::min(rows, queries - first));
        });
      }};
  return {std::string(IsaName(gemm.needs)) + "/attention_f32/blocks",
          {pack, attend},
          kernel->scratch_bytes()};
}

}  // namespace tensord::ops::attention
