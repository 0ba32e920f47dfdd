#include "kernels/base/moves.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/dcheck.h"
#include "kernels/base/move.h"

namespace tensord {
namespace {

using Kind = GpuOperand::Kind;

// Cuts a window into boxes whose contiguous runs are about as long in the source as in the target.
class Blocks {
 public:
  Blocks(const Window& window, int64_t most) : window_(window.InMemoryOrder(1)) {
    sides_.fill(1);
    if (window_.size() == 0) return;
    const Order source = InnermostFirst(0);
    const Order target = InnermostFirst(1);
    for (int64_t size = 1;;) {
      const Run shorter = std::min(RunIn(target), RunIn(source));
      if (shorter.open < 0) break;
      int64_t& side = sides_[shorter.open];
      const int64_t longer = std::min(2 * side, window_.dim(shorter.open).extent);
      size = size / side * longer;
      if (size > most) break;
      side = longer;
    }
    count_ = 1;
    for (int i = 0; i < window_.rank(); ++i) count_ *= CeilDiv(window_.dim(i).extent, sides_[i]);
  }

  int64_t count() const { return count_; }

  Window Block(int64_t index) const {
    Window block = window_;
    for (int i = window_.rank() - 1; i >= 0; --i) {
      const int64_t extent = window_.dim(i).extent;
      if (sides_[i] == extent) continue;
      const int64_t parts = CeilDiv(extent, sides_[i]);
      const int64_t begin = index % parts * sides_[i];
      block = block.Slice(i, begin, std::min(begin + sides_[i], extent));
      index /= parts;
    }
    return block;
  }

 private:
  using Order = std::array<int, Window::kMaxDims>;
  struct Run {
    bool operator<(const Run& other) const { return length < other.length; }

    int64_t length = 1;
    int open = -1;  // The dimension that would lengthen it.
  };

  Order InnermostFirst(int operand) const {
    Order order;
    std::iota(order.begin(), order.end(), 0);
    const auto distance = [&](int i) {
      const int64_t stride = window_.dim(i).strides[operand];
      return stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(stride);
    };
    std::stable_sort(order.begin(), order.begin() + window_.rank(),
                     [&](int a, int b) { return distance(a) < distance(b); });
    return order;
  }

  Run RunIn(const Order& order) const {
    Run run;
    for (int i = 0; i < window_.rank() && run.open < 0; ++i) {
      run.length *= sides_[order[i]];
      if (sides_[order[i]] < window_.dim(order[i]).extent) run.open = order[i];
    }
    return run;
  }

  Window window_;
  std::array<int64_t, Window::kMaxDims> sides_;
  int64_t count_ = 0;
};

int64_t ScratchBytes(const std::vector<Move>& moves, int64_t size) {
  int64_t bytes = 0;
  for (const Move& move : moves) {
    if (move.to.kind == Kind::kScratch && move.window.size() > 0)
      bytes = std::max(bytes, move.window.Highest(1) + size);
  }
  return bytes;
}

std::array<std::vector<Move>, 2> InPhases(const std::vector<Move>& moves) {
  std::array<std::vector<Move>, 2> phases;
  for (const Move& move : moves) phases[move.from.kind == Kind::kScratch ? 1 : 0].push_back(move);
  return phases;
}

}  // namespace

ParallelLoop MoveLoop(const std::vector<Move>& moves, int64_t size, IsaSet isa) {
  struct Part {
    int64_t end;  // The blocks of all parts are numbered in one sequence.
    Blocks blocks;
    GpuOperand from;
    GpuOperand to;
  };
  const int64_t most = std::max<int64_t>(kWindowBytes / size, 1);
  std::vector<Part> parts;
  int64_t count = 0;
  int64_t values = 0;
  for (const Move& move : moves) {
    const Blocks blocks(move.window, most);
    count += blocks.count();
    values += move.window.size();
    parts.push_back({count, blocks, move.from, move.to});
  }
  const Window numbers = Window::Counting(count);
  const auto copy = isa.Has(kSimdIsa) ? MoveSimd : CopyWindow;
  auto run = [parts = std::move(parts), size, copy](const CpuOperands& operands,
                                                    const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& number) {
      const Part& part = *std::ranges::upper_bound(parts, number[0], {}, &Part::end);
      copy(part.blocks.Block(number[0] - (part.end - part.blocks.count())), size,
           MemoryOf(operands, part.from), MemoryOf(operands, part.to));
    });
  };
  return {numbers, values <= most ? std::max<int64_t>(count, 1) : 1, std::move(run)};
}

void AddMoveLaunches(const Move& move, int64_t size, const GpuLimits& limits,
                     std::vector<GpuLaunch>& launches) {
  TD_DCHECK(size == 1 || size == 2 || size == 4 || size == 8);
  const DType bits = size == 1   ? DType::kU8
                     : size == 2 ? DType::kU16
                     : size == 4 ? DType::kU32
                                 : DType::kU64;
  for (GpuLaunch& launch : MapLaunches("T apply(T x) { return x; }\n", bits, move.window, limits)) {
    launch.operands = {move.from, move.to};
    launches.push_back(std::move(launch));
  }
}

CpuPlan PlanCpuMoves(const std::vector<Move>& moves, int64_t size, IsaSet isa) {
  const char* name = IsaName(isa.Has(kSimdIsa) ? kSimdIsa : Isa::kScalar);
  CpuPlan plan = {.kernel = absl::StrFormat("%s/move_x%d", name, 8 * size),
                  .scratch_bytes = ScratchBytes(moves, size)};
  for (const std::vector<Move>& phase : InPhases(moves)) {
    if (!phase.empty()) plan.loops.push_back(MoveLoop(phase, size, isa));
  }
  return plan;
}

GpuPlan PlanGpuMoves(const std::vector<Move>& moves, int64_t size, const GpuLimits& limits) {
  GpuPlan plan = {.kernel = absl::StrFormat("opencl/move_x%d", 8 * size),
                  .scratch_bytes = ScratchBytes(moves, size)};
  for (const std::vector<Move>& phase : InPhases(moves)) {
    for (const Move& move : phase) AddMoveLaunches(move, size, limits, plan.launches);
  }
  return plan;
}

}  // namespace tensord
