// top_k's tuned plan. A scan keeps only the terms that beat the k-th best so far. Long rows are cut
// into chunks, whose sorted lists are merged in pairs, with a parallel loop for each level of
// merging.
#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "kernels/base/isa.h"
#include "kernels/topk/scan.h"
#include "kernels/topk/top_k.h"

namespace tensord::ops::top_k {
namespace {

using enum TopK::Operand;

constexpr int64_t kRoom = 4096;        // Entries that a scan may hold, and that a window may sort.
constexpr int64_t kLongChunk = 32768;  // For k up to kSmallK.
constexpr int64_t kSmallK = 1024;
constexpr int64_t kLongestStep = 1024;

// A term's rank in the upper half, and its index in the lower. Less is better.
using Entry = unsigned __int128;

int64_t IndexOf(Entry entry) { return static_cast<int64_t>(static_cast<uint64_t>(entry)); }

// Maps a value's bits to a number that orders as the result must.
class Ranker {
 public:
  Ranker(DType dtype, bool largest)
      : sign_(uint64_t{1} << (8 * SizeOf(dtype) - 1)),
        infinity_(IsFloat(dtype) ? (sign_ - 1) >> FractionBits(dtype) << FractionBits(dtype) : 0),
        flip_((IsSignedInteger(dtype) ? sign_ : 0) ^ (largest ? ~uint64_t{0} : 0)) {}

  uint64_t operator()(uint64_t bits) const {
    if (infinity_ == 0) return bits ^ flip_;
    const uint64_t magnitude = bits & ~sign_;
    const uint64_t number = (bits & sign_) != 0 ? sign_ - magnitude : sign_ + magnitude;
    return (magnitude > infinity_ ? ~uint64_t{0} : number) ^ flip_;
  }

 private:
  uint64_t sign_;
  uint64_t infinity_;
  uint64_t flip_;
};

// Leaves the best min(k, end - begin) of a row's terms [begin, end) in `best`, sorted.
template <typename Bits>
void Select(const TopK& top, const std::byte* row, int64_t begin, int64_t end,
            std::array<Entry, kRoom>& best) {
  const Ranker rank(top.dtype, top.largest);
  const int64_t stride = top.terms.strides[kX];
  const bool vectors = top.dtype == DType::kF32 && stride == sizeof(float);
  const float sign = top.largest ? 1 : -1;
  float bar_value = std::numeric_limits<float>::quiet_NaN();
  Entry bar = ~Entry{0};
  int64_t count = 0;
  const auto offer = [&](int64_t index) {
    Bits bits;
    std::memcpy(&bits, row + index * stride, sizeof(bits));
    best[count] = Entry{rank(bits)} << 64 | static_cast<uint64_t>(index);
    count += best[count] < bar ? 1 : 0;
  };
  for (int64_t i = begin; i < end;) {
    // The bar (the k-th best so far) rises quickly at first, so the steps start short.
    const int64_t step = std::min({std::max<int64_t>(i - begin, 16), kLongestStep, end - i});
    if (vectors && count >= top.k) {
      std::array<uint16_t, kLongestStep> hits;
      const int64_t found = FindAbove(row + i * stride, step, sign, bar_value, hits.data());
      for (int64_t h = 0; h < found; ++h) offer(i + hits[h]);
    } else {
      for (int64_t j = i; j < i + step; ++j) offer(j);
    }
    i += step;
    if (count < 2 * top.k && i < end) continue;
    if (count <= top.k) break;
    std::nth_element(best.begin(), best.begin() + top.k - 1, best.begin() + count);
    count = top.k;
    bar = best[count - 1];
    if (!vectors) continue;
    std::memcpy(&bar_value, row + IndexOf(bar) * stride, sizeof(float));
    bar_value *= sign;
  }
  std::sort(best.begin(), best.begin() + count);
}

auto* SelectFor(DType dtype) {
  const int size = SizeOf(dtype);
  return size == 1   ? Select<uint8_t>
         : size == 2 ? Select<uint16_t>
         : size == 4 ? Select<uint32_t>
                     : Select<uint64_t>;
}

// Sorted lists in the scratch: for each row, one for each `span` terms.
struct Level {
  Level(const TopK& top, int64_t span, int64_t first)
      : terms(top.terms.extent),
        span(span),
        lists(CeilDiv(terms, span)),
        pitch(std::min(top.k, span)),
        first(first) {}

  // A list past the last is empty.
  int64_t Length(int64_t list) const { return std::clamp<int64_t>(terms - list * span, 0, pitch); }
  Entry* List(const CpuOperands& operands, int64_t row, int64_t list) const {
    return reinterpret_cast<Entry*>(operands.scratch) + first + (row * lists + list) * pitch;
  }

  int64_t terms;
  int64_t span;
  int64_t lists;
  int64_t pitch;
  int64_t first;  // In entries.
};

// Writes places [begin, end) of the merger of two lists.
void MergePart(const Entry* a, int64_t a_length, const Entry* b, int64_t b_length, int64_t begin,
               int64_t end, Entry* to) {
  int64_t i = std::max<int64_t>(begin - b_length, 0);  // How many of `a` come before `begin`.
  for (int64_t high = std::min(begin, a_length); i < high;) {
    const int64_t middle = (i + high) / 2;
    if (a[middle] < b[begin - middle - 1]) {
      i = middle + 1;
    } else {
      high = middle;
    }
  }
  for (int64_t place = begin, j = begin - i; place < end; ++place)
    to[place] = j == b_length || (i < a_length && a[i] < b[j]) ? a[i++] : b[j++];
}

ParallelLoop MergeLoop(int64_t rows, const Level& from, const Level& to) {
  Window places;
  places.Append({rows, {1}});
  places.Append({to.lists, {0, 1}});
  places.Append({to.pitch, {0, 0, 1}});
  const auto run = [from, to](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(1, [&](const Window::Offsets& at) {
      const auto [row, list, begin, unused] = at;
      const int64_t end = std::min(begin + tile.inner().extent, to.Length(list));
      if (begin >= end) return;
      MergePart(from.List(operands, row, 2 * list), from.Length(2 * list),
                from.List(operands, row, 2 * list + 1), from.Length(2 * list + 1), begin, end,
                to.List(operands, row, list));
    });
  };
  return {places, 4 * kRoom, run};
}

// The rows, with an innermost dimension that only kNumber moves along.
Window EachRowTimes(const TopK& top, int64_t count) {
  Window window = top.rows;
  window.Append({count});
  window.MakeDense(kNumber, 1);
  return window;
}

}  // namespace

CpuPlan PlanSelection(const TopK& top) {
  TD_DCHECK(top.k > 0);
  const int64_t chunk = top.k <= kSmallK ? kLongChunk : kRoom;
  Level level(top, chunk, 0);
  CpuPlan plan = {.kernel =
                      absl::StrFormat("%s/top_k_%s/%s", IsaName(kSimdIsa), DTypeName(top.dtype),
                                      level.lists > 1 ? "merge" : "scan")};
  const auto scan = [top, level, select = SelectFor(top.dtype)](const CpuOperands& operands,
                                                                const Window& tile) {
    std::array<Entry, kRoom> best;
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const int64_t list = at[kNumber] % level.lists;
      select(top, operands.inputs[0] + at[kX], list * level.span,
             std::min((list + 1) * level.span, level.terms), best);
      if (level.lists > 1) {
        std::copy_n(best.begin(), level.Length(list), level.List(operands, 0, at[kNumber]));
        return;
      }
      for (int64_t i = 0; i < top.k; ++i) top.Write(operands, at, i, IndexOf(best[i]));
    });
  };
  const int64_t cost = std::min(chunk, level.terms) + 8 * level.pitch + 32;
  plan.loops.push_back({EachRowTimes(top, level.lists), CeilDiv(kLongChunk, cost), scan});
  if (level.lists == 1) return plan;

  // Levels take turns in two halves of the scratch.
  int64_t half = 0;
  for (int64_t span = chunk; span < 2 * level.terms; span *= 2) {
    const Level one(top, span, 0);
    half = std::max(half, top.rows.size() * one.lists * one.pitch);
  }
  plan.scratch_bytes = 2 * half * static_cast<int64_t>(sizeof(Entry));
  while (level.lists > 1) {
    const Level next(top, 2 * level.span, half - level.first);
    plan.loops.push_back(MergeLoop(top.rows.size(), level, next));
    level = next;
  }
  const auto write = [top, level](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) {
      top.Write(operands, at, at[kNumber] % top.k,
                IndexOf(level.List(operands, 0, 0)[at[kNumber]]));
    });
  };
  plan.loops.push_back({EachRowTimes(top, top.k), kRoom, write});
  return plan;
}

}  // namespace tensord::ops::top_k
