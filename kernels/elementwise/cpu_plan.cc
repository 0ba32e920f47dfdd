// The vectorized CPU plan for an expression. It cuts the LoopNest into blocks, and runs the
// Bytecode on each. An operand that is contiguous in a block is used where it lies; any other goes
// through a buffer, which is filled again only when the block needs other values. So a scalar, or a
// value for each channel, costs next to nothing in either layout.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "kernels/base/move.h"
#include "kernels/elementwise/bytecode.h"
#include "kernels/elementwise/plans.h"

namespace tensord::expr {
namespace {

constexpr int64_t kMaxSlotBytes = 4096;
// For all slots together, most of which a block does not touch.
constexpr int64_t kBufferBytes = 32 << 10;
constexpr int64_t kCostPerWindow = 256 << 10;

using PerDim = std::array<int64_t, LoopNest::kMaxDims>;

class BlockRunner {
 public:
  BlockRunner(const Expr& expr, const OpContext& context)
      : nest_(expr, context),
        bytecode_(expr, nest_.operands),
        capacity_(std::min(kMaxSlotBytes, kBufferBytes / bytecode_.slots()) / bytecode_.width() /
                  kStep * kStep) {
    if (nest_.positions == 0) return;
    ChooseTile();
    blocks_ = 1;
    for (int d = 0; d < nest_.rank(); ++d) {
      counts_[d] = CeilDiv(nest_.dims[d].extent, tile_[d]);
      blocks_ *= counts_[d];
    }
    for (int i = 0; i < nest_.operands; ++i) in_place_[i] = IsContiguous(i);
  }

  int64_t blocks() const { return blocks_; }
  int64_t grain() const {
    // A block takes a while to set up, however small it is.
    const int64_t values = std::max<int64_t>(nest_.positions / std::max<int64_t>(blocks_, 1), 128);
    return CeilDiv(kCostPerWindow, values * bytecode_.cost());
  }
  bool is_direct() const {
    return std::all_of(in_place_.begin(), in_place_.begin() + nest_.operands, std::identity());
  }

  void operator()(const CpuOperands& operands, const Window& blocks) const {
    alignas(64) std::byte memory[kBufferBytes];
    Bytecode::Slots buffers = {};
    for (int i = 0; i < bytecode_.slots(); ++i)
      buffers[i] = memory + i * capacity_ * bytecode_.width();
    PerDim counter = {};
    for (int64_t d = 0, left = blocks.origin()[0]; left > 0; left /= counts_[d++])
      counter[d] = left % counts_[d];
    std::array<Held, LoopNest::kMaxOperands> held;
    for (int64_t left = blocks.size(); left > 0; --left) {
      RunBlock(BlockAt(counter), operands, buffers, held);
      for (int d = 0; d < nest_.rank() && ++counter[d] == counts_[d]; ++d) counter[d] = 0;
    }
  }

 private:
  struct Block {
    PerDim extents;
    int64_t count;
    LoopNest::PerOperand offsets;
  };
  // What an input's buffer holds: the first `count` values of rows of `width`.
  struct Held {
    int64_t offset = 0;
    int64_t width = 0;
    int64_t count = 0;
  };

  void ChooseTile() {
    tile_.fill(1);
    int64_t inside = 1;
    for (int d = 0; d < nest_.rank(); ++d) {
      const int64_t room = capacity_ / inside;
      if (nest_.dims[d].extent > room) {
        const int64_t unit = kStep / std::gcd(inside, kStep);  // Spares the block a tail.
        tile_[d] = room >= unit ? room / unit * unit : room;
        break;
      }
      inside *= tile_[d] = nest_.dims[d].extent;
    }
    // An input that is contiguous along another dimension is read in whole cache lines.
    const LoopNest::Dim& row = nest_.dims[0];
    for (int i = 1; i < nest_.operands; ++i) {
      for (int d = 1; d < nest_.rank() && std::abs(row.strides[i]) > nest_.sizes[i]; ++d) {
        const LoopNest::Dim& dim = nest_.dims[d];
        if (dim.strides[i] != nest_.sizes[i] || tile_[d] >= std::min(dim.extent, kStep)) continue;
        tile_.fill(1);
        tile_[d] = std::min(dim.extent, std::max(capacity_ / row.extent, kStep));
        tile_[0] = std::min(row.extent, capacity_ / tile_[d]);
        return;
      }
    }
  }

  bool IsContiguous(int operand) const {
    int64_t stride = nest_.sizes[operand];
    bool whole = true;  // Whether a block spans all of each dimension inside `d`.
    for (int d = 0; d < nest_.rank(); ++d) {
      if (tile_[d] == 1) continue;
      if (!whole || nest_.dims[d].strides[operand] != stride) return false;
      stride *= tile_[d];
      whole = counts_[d] == 1;
    }
    return true;
  }

  Block BlockAt(const PerDim& counter) const {
    Block block;
    block.count = 1;
    block.offsets = nest_.origin;
    for (int d = 0; d < nest_.rank(); ++d) {
      const LoopNest::Dim& dim = nest_.dims[d];
      const int64_t first = counter[d] * tile_[d];
      block.count *= block.extents[d] = std::min(tile_[d], dim.extent - first);
      for (int i = 0; i < nest_.operands; ++i) block.offsets[i] += first * dim.strides[i];
    }
    return block;
  }

  // Copies between an operand's memory and its buffer: in for an input, and out for the output.
  void Move(const Block& block, int operand, std::byte* memory, std::byte* buffer) const {
    const int side = operand == 0 ? 1 : 0;
    Window window;
    for (int d = nest_.rank() - 1; d >= 0; --d) {
      const int64_t stride = nest_.dims[d].strides[operand];
      if (tile_[d] > 1) window.Append({block.extents[d], {stride, stride}});
    }
    window.MakeDense(1 - side, nest_.sizes[operand]);
    MoveSimd(window, nest_.sizes[operand], side == 0 ? memory : buffer,
             side == 0 ? buffer : memory);
  }

  void RunBlock(const Block& block, const CpuOperands& operands, const Bytecode::Slots& buffers,
                std::array<Held, LoopNest::kMaxOperands>& held) const {
    std::byte* output = operands.outputs[0] + block.offsets[0];
    Bytecode::Slots slots = buffers;
    if (in_place_[0]) slots[0] = output;
    const int64_t width = block.extents[0];
    for (int i = 1; i < nest_.operands; ++i) {
      std::byte* input = operands.inputs[i - 1] + block.offsets[i];
      if (in_place_[i]) {
        slots[i] = input;
      } else if (held[i].offset != block.offsets[i] || held[i].count < block.count ||
                 (held[i].width != width && (held[i].width < width || width < block.count))) {
        Move(block, i, input, buffers[i]);
        held[i] = {block.offsets[i], width, block.count};
        if (block.count % kStep != 0) ClearEnd(i, block.count, buffers[i]);
      }
    }
    const int64_t body = block.count / kStep * kStep;
    if (body > 0) bytecode_.Run(slots, body);
    if (body < block.count) RunTail(body, block.count - body, slots, buffers);
    if (!in_place_[0]) Move(block, 0, output, buffers[0]);
  }

  // Zeroes the buffer from `count` up to a multiple of kStep, since stale subnormals there would
  // slow the kernels down.
  void ClearEnd(int operand, int64_t count, std::byte* buffer) const {
    std::memset(buffer + count * nest_.sizes[operand], 0,
                (kStep - count % kStep) * nest_.sizes[operand]);
  }

  // Runs the last values of a block, fewer than kStep. Micro-kernels take whole multiples of kStep,
  // so these always go through the buffers.
  void RunTail(int64_t begin, int64_t count, const Bytecode::Slots& slots,
               const Bytecode::Slots& buffers) const {
    Bytecode::Slots tails = buffers;
    for (int i = 0; i < nest_.operands; ++i) {
      const int64_t size = nest_.sizes[i];
      tails[i] += begin * size;
      if (i == 0 || !in_place_[i]) continue;
      std::memcpy(tails[i], slots[i] + begin * size, count * size);
      ClearEnd(i, count, tails[i]);
    }
    bytecode_.Run(tails, kStep);
    if (in_place_[0])
      std::memcpy(slots[0] + begin * nest_.sizes[0], tails[0], count * nest_.sizes[0]);
  }

  LoopNest nest_;
  Bytecode bytecode_;
  int64_t capacity_;  // The most values in a block.
  PerDim tile_ = {};
  PerDim counts_ = {};  // Of blocks.
  int64_t blocks_ = 0;
  std::array<bool, LoopNest::kMaxOperands> in_place_ = {};
};

}  // namespace

CpuPlan PlanCpu(std::string_view name, const Expr& expr, const OpContext& context, IsaSet isa) {
  if (!isa.Has(kSimdIsa)) return PlanReference(name, expr, context);
  const BlockRunner runner(expr, context);
  const Window blocks = Window::Counting(runner.blocks());
  return {.kernel = absl::StrFormat("%s/%s_%s/%s", IsaName(kSimdIsa), name,
                                    DTypeName(context.inputs[0].dtype()),
                                    runner.is_direct() ? "direct" : "buffered"),
          .loops = {{blocks, runner.grain(), runner}}};
}

}  // namespace tensord::expr
