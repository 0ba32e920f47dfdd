// nms's tuned plan. A scan makes a heap of candidates for each chunk of each list. Suppression then
// goes in rounds, each a parallel loop of bounded work, as many as the worst input needs; most
// inputs finish in the first.
#include <algorithm>
#include <bit>
#include <limits>
#include <memory>

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "core/element.h"
#include "kernels/base/isa.h"
#include "kernels/topk/nms.h"

namespace tensord::ops::nms {
namespace {

constexpr int64_t kChunk = 2048;
constexpr int64_t kScanValues = int64_t{1} << 15;
constexpr int64_t kRowsPerWindow = 4096;
// The work of a round, and of taking one candidate, counted in comparisons of two boxes.
constexpr int64_t kRoundWork = int64_t{1} << 21;
constexpr int64_t kCandidateWork = 512;

// A score in the upper half, and the complement of an index in the lower. Greater is better.
using Key = uint64_t;

Key MakeKey(float score, int64_t index) {
  constexpr uint32_t kSign = 1U << 31;
  const auto bits = std::bit_cast<uint32_t>(score);
  const uint32_t rank = bits < kSign ? kSign + bits : kSign - (bits - kSign);
  return Key{rank} << 32 | ~static_cast<uint32_t>(index);
}
Key WithIndex(Key key, int64_t index) { return key >> 32 << 32 | ~static_cast<uint32_t>(index); }
int64_t IndexOf(Key key) { return ~static_cast<uint32_t>(key); }

// An array in the scratch.
template <typename T>
struct Slot {
  Slot(int64_t& used, int64_t count) : offset(used) { used += RoundUp(count * sizeof(T), 64); }
  T* operator()(const CpuOperands& operands) const {
    return reinterpret_cast<T*>(operands.scratch + offset);
  }

  int64_t offset;
};

class Suppressor {
 public:
  explicit Suppressor(const Nms& nms)
      : nms_(nms),
        chunks_(CeilDiv(nms.length(), kChunk)),
        blocks_(CeilDiv(nms.limit, BoxBlock::kSize)),
        candidate_work_(kCandidateWork + 8 * chunks_),
        heaps_(bytes_, nms.lists() * nms.length()),
        heap_sizes_(bytes_, nms.lists() * chunks_),
        kept_(bytes_, nms.lists() * nms.limit),
        kept_boxes_(bytes_, nms.lists() * blocks_),
        counts_(bytes_, nms.lists()),
        rows_(bytes_, nms.lists() + 1),
        heads_(bytes_, nms.lists()),
        head_count_(bytes_, 1) {}

  static CpuPlan Plan(const std::shared_ptr<const Suppressor>& self) {
    const Nms& nms = self->nms_;
    CpuPlan plan = {.kernel = std::string(IsaName(kSimdIsa)) + "/nms",
                    .scratch_bytes = self->bytes_};
    const auto add = [&](const Window& window, int64_t grain, auto run) {
      plan.loops.push_back({window, grain, std::bind_front(run, self)});
    };
    Window pieces;  // Operands 0, 1 and 2 are the batch, the chunk and the class.
    pieces.Append({nms.scores.shape()[0], {1}});
    pieces.Append({self->chunks_, {0, 1}});
    pieces.Append({nms.classes(), {0, 0, 1}});
    // Where a box's scores are adjacent, fewer classes at a time would not fill the vector loop.
    const int64_t values = nms.scores.strides()[1] == sizeof(float) ? 2 * kScanValues : kScanValues;
    add(pieces, values / std::clamp(nms.length(), values / kChunk, kChunk), &Suppressor::Scan);

    const int64_t work = nms.pairs() + nms.length() * self->candidate_work_;
    for (int64_t round = 0; round < CeilDiv(work, kRoundWork); ++round)
      add(Window::Counting(nms.lists()), std::max<int64_t>(kRoundWork / work, 1),
          &Suppressor::Suppress);

    add(Window(), 1, &Suppressor::Count);
    for (int64_t row = 0; nms.by_score && row < nms.bound; row += kRowsPerWindow)
      add(Window({row}), 1, &Suppressor::Merge);
    add(Window::Counting(nms.bound), 8 * kRowsPerWindow, &Suppressor::Write);
    return plan;
  }

 private:
  Key* Heap(const CpuOperands& operands, int64_t list, int64_t chunk) const {
    return heaps_(operands) + list * nms_.length() + chunk * kChunk;
  }

  // Calls offer(kind, box) for all of a tile's scores that may pass. Both count from `first`.
  template <typename Offer>
  void FindCandidates(const std::byte* first, int64_t kinds, int64_t boxes, Offer offer) const {
    const std::vector<int64_t>& strides = nms_.scores.strides();
    const bool by_box = strides[1] == sizeof(float) && strides[2] != sizeof(float);
    const int64_t length = by_box ? kinds : boxes;
    const bool vectors =
        nms_.scores.dtype() == DType::kF32 && (by_box || strides[2] == sizeof(float));
    const float bar = nms_.score_threshold.value_or(std::numeric_limits<float>::quiet_NaN());
    std::array<uint16_t, kChunk> hits;
    for (int64_t row = 0; row < (by_box ? boxes : kinds); ++row) {
      const int64_t found =
          vectors ? FindAbove(first + row * strides[by_box ? 2 : 1], length, 1, bar, hits.data())
                  : length;
      for (int64_t h = 0; h < found; ++h) {
        const int64_t i = vectors ? hits[h] : h;
        by_box ? offer(i, row) : offer(row, i);
      }
    }
  }

  // The plan's parallel loops are Scan, Suppress, Count, Merge and Write.
  void Scan(const CpuOperands& operands, const Window& tile) const {
    const int64_t kinds = tile.inner().extent;
    const std::vector<int64_t>& strides = nms_.scores.strides();
    tile.ForEach(1, [&](const Window::Offsets& at) {
      const int64_t chunk = at[1];
      const int64_t list = at[0] * nms_.classes() + at[2];
      const int64_t box = chunk * kChunk;
      const std::byte* first = nms_.ScoreAt(operands, at[0], at[2], box);
      const auto size = [&](int64_t kind) -> int64_t& {
        return heap_sizes_(operands)[(list + kind) * chunks_ + chunk];
      };
      for (int64_t kind = 0; kind < kinds; ++kind) size(kind) = 0;
      FindCandidates(
          first, kinds, std::min(kChunk, nms_.length() - box), [&](int64_t kind, int64_t i) {
            const auto score = static_cast<float>(
                LoadAs<double>(nms_.scores.dtype(), first + kind * strides[1] + i * strides[2]));
            if (nms_.Passes(score))
              Heap(operands, list + kind, chunk)[size(kind)++] = MakeKey(score, box + i);
          });
      for (int64_t kind = 0; kind < kinds; ++kind) {
        Key* heap = Heap(operands, list + kind, chunk);
        std::make_heap(heap, heap + size(kind));
        if (chunk == 0) counts_(operands)[list + kind] = 0;
      }
    });
  }

  // Takes a list's best candidate. Returns 0, which is never a key, if none is left.
  Key Pop(const CpuOperands& operands, int64_t list) const {
    int64_t* sizes = heap_sizes_(operands) + list * chunks_;
    Key best = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      if (sizes[chunk] > 0) best = std::max(best, *Heap(operands, list, chunk));
    }
    if (best == 0) return 0;
    const int64_t chunk = IndexOf(best) / kChunk;
    Key* heap = Heap(operands, list, chunk);
    std::pop_heap(heap, heap + sizes[chunk]--);
    return best;
  }

  void Suppress(const CpuOperands& operands, const Window& tile) const {
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const int64_t list = at[0];
      BoxBlock* blocks = kept_boxes_(operands) + list * blocks_;
      int64_t count = counts_(operands)[list];
      for (int64_t work = 0; work < kRoundWork && count < nms_.limit;) {
        const Key key = Pop(operands, list);
        if (key == 0) break;
        work += candidate_work_ + count;
        const Box box = nms_.ReadBox(operands, list / nms_.classes(), IndexOf(key));
        if (OverlapsAny(box, blocks, CeilDiv(count, BoxBlock::kSize), nms_.iou_threshold)) continue;
        BoxBlock& block = blocks[count / BoxBlock::kSize];
        const int64_t lane = count % BoxBlock::kSize;
        if (lane == 0) block = {};
        for (const int axis : {0, 1}) {
          block.low[axis][lane] = box.low[axis];
          block.high[axis][lane] = box.high[axis];
        }
        block.area[lane] = box.area;
        kept_(operands)[list * nms_.limit + count++] = key;
      }
      counts_(operands)[list] = count;
    });
  }

  void Count(const CpuOperands& operands, const Window& /*tile*/) const {
    int64_t total = 0;
    int64_t heads = 0;
    for (int64_t list = 0; list < nms_.lists(); ++list) {
      const int64_t count = counts_(operands)[list];
      rows_(operands)[list] = nms_.by_score ? 0 : total;
      total += count;
      if (nms_.by_score && count > 0)
        heads_(operands)[heads++] = WithIndex(kept_(operands)[list * nms_.limit], list);
    }
    std::make_heap(heads_(operands), heads_(operands) + heads);
    *head_count_(operands) = heads;
    rows_(operands)[nms_.lists()] = std::min(total, nms_.bound);
    nms_.WriteCount(operands, std::min(total, nms_.bound));
  }

  void WriteKept(const CpuOperands& operands, int64_t row, int64_t list, int64_t place) const {
    const int64_t box = IndexOf(kept_(operands)[list * nms_.limit + place]);
    nms_.WriteRow(operands, row, {list / nms_.classes(), list % nms_.classes(), box});
  }

  void Merge(const CpuOperands& operands, const Window& tile) const {
    Key* heads = heads_(operands);
    int64_t& size = *head_count_(operands);
    const int64_t end = std::min(tile.origin()[0] + kRowsPerWindow, nms_.bound);
    for (int64_t row = tile.origin()[0]; row < end && size > 0; ++row) {
      const int64_t list = IndexOf(heads[0]);
      std::pop_heap(heads, heads + size--);
      int64_t& place = rows_(operands)[list];
      WriteKept(operands, row, list, place++);
      if (place == counts_(operands)[list]) continue;
      heads[size++] = WithIndex(kept_(operands)[list * nms_.limit + place], list);
      std::push_heap(heads, heads + size);
    }
  }

  // Writes every output row that Merge did not write.
  void Write(const CpuOperands& operands, const Window& tile) const {
    const int64_t* starts = rows_(operands);
    const int64_t total = starts[nms_.lists()];
    const int64_t begin = tile.origin()[0];
    const int64_t end = begin + tile.size();
    for (int64_t row = begin; !nms_.by_score && row < std::min(end, total); ++row) {
      const int64_t list = std::upper_bound(starts, starts + nms_.lists(), row) - starts - 1;
      WriteKept(operands, row, list, row - starts[list]);
    }
    for (int64_t row = std::max(begin, total); row < end; ++row)
      nms_.WriteRow(operands, row, {-1, -1, -1});
  }

  Nms nms_;
  int64_t chunks_;
  int64_t blocks_;
  int64_t candidate_work_;
  int64_t bytes_ = 0;
  Slot<Key> heaps_;
  Slot<int64_t> heap_sizes_;
  Slot<Key> kept_;
  Slot<BoxBlock> kept_boxes_;
  Slot<int64_t> counts_;
  // Each list's first row or, in a merge, how many of its boxes are written. Then the total.
  Slot<int64_t> rows_;
  Slot<Key> heads_;  // A heap of each list's next score, with the list as its index.
  Slot<int64_t> head_count_;
};

}  // namespace

CpuPlan PlanRounds(const Nms& nms) {
  TD_DCHECK(nms.bound > 0);
  return Suppressor::Plan(std::make_shared<const Suppressor>(nms));
}

}  // namespace tensord::ops::nms
