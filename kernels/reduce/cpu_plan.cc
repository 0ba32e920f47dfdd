#include "kernels/reduce/cpu_plan.h"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <memory>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/reduce/reference.h"
#include "kernels/reduce/tile_reducer.h"

namespace tensord {
namespace {

// Further operands of the kept window, used when the terms are split between windows.
constexpr int kSplit = 2;     // Which part of the terms.
constexpr int kPosition = 3;  // Which output, counted densely.

constexpr int64_t kMaxScratchBytes = int64_t{4} << 20;

Strategy ChooseStrategy(const Reduction& reduction, const ReduceKernel& kernel) {
  const int64_t size = SizeOf(reduction.dtype);
  const Window::Dim row = reduction.terms.inner();
  const Window::Dim outputs = reduction.kept.inner();
  const bool few_outputs = reduction.kept.size() < kernel.lanes;
  // Short rows are fast only a vector of them at a time.
  const int64_t shortest = few_outputs                      ? kernel.lanes
                           : outputs.extent >= kernel.lanes ? kernel.shortest_row
                                                            : 4 * kernel.lanes;
  if (row.strides[0] == size && row.extent >= shortest) return Strategy::kAlong;
  if (outputs.strides[0] == size) {
    if (outputs.extent < 4 * kernel.lanes && row.strides[0] == outputs.extent * size) {
      const int64_t group = InterleavedTerms(kernel, outputs.extent);
      // Merging the wide row's totals into one for each output costs as much as reading several
      // kilobytes.
      const bool long_enough =
          reduction.terms.size() >= std::max(4 * group, few_outputs ? 0 : 8192 / row.strides[0]);
      if (group * outputs.extent <= kMaxTotals && row.extent >= group && long_enough) {
        return Strategy::kInterleaved;
      }
    }
    // Leaving lanes unused beats a transpose, the more so the cheaper a step is.
    const bool planes = (IsArg(reduction.reducer) ? 2 : 4) * outputs.extent >= kernel.lanes &&
                        reduction.kept.inner(1).extent >= 4;
    if (outputs.extent >= kernel.lanes || planes) return Strategy::kAcross;
  }
  return few_outputs ? Strategy::kPackedAlong : Strategy::kPackedAcross;
}

// Makes the longest of the innermost `among` dimensions the innermost.
void PutLongestInnermost(Window& window, int among) {
  int longest = 0;
  for (int skip = 1; skip < among; ++skip) {
    if (window.inner(skip).extent > window.inner(longest).extent) longest = skip;
  }
  if (longest > 0) window.Append(window.Remove(window.rank() - 1 - longest));
}

// How a reduction is cut up. All of it follows from the shapes.
class Schedule {
 public:
  Schedule(const Reduction& reduction, const ReduceKernel& kernel)
      : reduction_(reduction), kernel_(kernel), strategy_(ChooseStrategy(reduction, kernel)) {
    const int64_t size = SizeOf(reduction.dtype);
    const int64_t terms = reduction.terms.size();
    const int64_t outputs = reduction.kept.size();
    const int64_t row = reduction.kept.inner().extent;
    if (strategy_ == Strategy::kAcross && !IsArg(reduction.reducer)) {
      PutLongestInnermost(reduction_.terms, reduction.terms.rank());
    }

    // `together` outputs lie side by side in memory, so they should be in the same window.
    int64_t together = 1;
    tile_ = std::min(kMaxTotals, 8192 / size);
    if (strategy_ == Strategy::kAcross) {
      tile_ = std::min(MostOutputs(reduction, kernel), 8192 / size);
      together = row < 4 * kernel.lanes ? std::min(outputs, 4 * row) : std::min(row, tile_);
    } else if (strategy_ == Strategy::kInterleaved) {
      together = tile_ = row;
    } else if (strategy_ != Strategy::kAlong) {
      const int64_t narrow = row < kernel.lanes ? row : 1;
      const int64_t least = std::min(tile_, 4 * kernel.lanes * narrow);
      tile_ = std::clamp(kPackBytes / terms / kPackAlignment * kPackAlignment / size, least, tile_);
      together = std::min(outputs, tile_);
    }

    // Each split stores a total for each output, so splits must be long and few.
    const int64_t most_splits = std::max<int64_t>(1, kMaxScratchBytes / total_size() / outputs);
    split_terms_ =
        std::max({kWindowBytes / (together * size), int64_t{128}, CeilDiv(terms, most_splits)});
    if (terms <= split_terms_ + split_terms_ / 2) split_terms_ = terms;
    splits_ = reduction_.terms.CountTiles(split_terms_);
    grain_ = std::max(together, kWindowBytes / size / split_terms_);
    if (splits_ > 1) reduction_.kept.MakeDense(kPosition, 1);
  }

  static CpuPlan Plan(const std::shared_ptr<const Schedule>& self) {
    constexpr const char* kNames[] = {"along", "across", "interleaved", "packed_along",
                                      "packed_across"};
    CpuPlan plan = {.kernel = absl::StrFormat("%s/%s/%s", IsaName(self->kernel_.needs),
                                              self->reduction_.name(),
                                              kNames[static_cast<int>(self->strategy_)])};
    const Window& kept = self->reduction_.kept;
    const auto reducer = [self](const CpuOperands& operands, const Window& window) {
      self->Reduce(operands, window);
    };
    if (self->splits_ == 1) {
      plan.loops = {{kept, self->grain_, reducer}};
      return plan;
    }
    Window parts(kept.origin());
    parts.Append({self->splits_, {}});
    parts.dim(0).strides[kSplit] = 1;
    for (int i = 0; i < kept.rank(); ++i) parts.Append(kept.dim(i));
    const auto merge = [self](const CpuOperands& operands, const Window& window) {
      self->Merge(operands, window);
    };
    plan.loops = {
        {parts, std::min(self->grain_, kept.size()), reducer},
        {kept,
         std::clamp<int64_t>(kWindowBytes / self->total_size() / self->splits_, 64, kMaxTotals),
         merge}};
    plan.scratch_bytes = self->splits_ * self->stored_outputs() * self->total_size();
    return plan;
  }

 private:
  int64_t total_size() const { return kernel_.format.first_size() + kernel_.format.second_size(); }
  // Rounded up so that every array in scratch is aligned.
  int64_t stored_outputs() const { return RoundUp(reduction_.kept.size(), 8); }

  Totals Stored(std::byte* scratch, int64_t split, int64_t position) const {
    const TotalsFormat format = kernel_.format;
    std::byte* first = scratch + split * stored_outputs() * total_size();
    return {first + position * format.first_size(),
            first + stored_outputs() * format.first_size() + position * format.second_size()};
  }

  // Floats are added in blocks of f32, which may overflow though the result fits. The CPU's
  // overflow flag detects that at no cost for each value.
  void Reduce(const CpuOperands& operands, const Window& window) const {
    const Window terms = reduction_.terms.Tile(window.origin()[kSplit], split_terms_);
    const bool watches = reduction_.reducer == tensord::Reducer::kSum &&
                         (reduction_.dtype == DType::kF32 || reduction_.dtype == DType::kBF16);
    if (watches && std::fetestexcept(FE_OVERFLOW) != 0) std::feclearexcept(FE_OVERFLOW);
    ReduceTiles(operands, window, terms);
    if (watches && std::fetestexcept(FE_OVERFLOW) != 0) AddAgainInDouble(operands, window, terms);
  }

  // Replaces only what is not finite, so that no output depends on its neighbours.
  void AddAgainInDouble(const CpuOperands& operands, const Window& window,
                        const Window& terms) const {
    window.ForEach(0, [&](const Window::Offsets& at) {
      const bool whole = splits_ == 1;
      std::byte* to = whole ? operands.outputs[0] + at[1]
                            : Stored(operands.scratch, at[kSplit], at[kPosition]).first;
      if (std::isfinite(LoadAs<double>(whole ? reduction_.last.output : kernel_.format.type, to)))
        return;
      double total = 0;
      terms.ForEach(0, [&](const Window::Offsets& term) {
        total += LoadAs<double>(reduction_.dtype, operands.inputs[0] + at[0] + term[0]);
      });
      whole ? reduction_.last.StoreReal({total}, to) : StoreAs(kernel_.format.type, total, to);
    });
  }

  void ReduceTiles(const CpuOperands& operands, const Window& window, const Window& terms) const {
    TileReducer tile_reducer(reduction_, kernel_, operands.inputs[0]);
    const int64_t split = window.origin()[kSplit];
    for (int64_t i = 0, count = window.CountTiles(tile_); i < count; ++i) {
      Window tile = window.Tile(i, tile_);
      if (splits_ == 1 && strategy_ == Strategy::kPackedAcross &&
          tile.inner().extent < kernel_.lanes) {
        PutLongestInnermost(tile, 2);  // So that packing is a transpose.
      }
      if (splits_ == 1) {
        tile_reducer.ReduceInto(strategy_, tile, terms, operands.outputs[0]);
      } else {
        tile_reducer.Reduce(strategy_, tile, terms);
        tile_reducer.Save(Stored(operands.scratch, split, tile.origin()[kPosition]), tile.size());
      }
    }
  }

  void Merge(const CpuOperands& operands, const Window& tile) const {
    TileReducer tile_reducer(reduction_, kernel_, operands.inputs[0]);
    const int64_t position = tile.origin()[kPosition];
    tile_reducer.Load(Stored(operands.scratch, 0, position), tile.size());
    for (int64_t split = 1; split < splits_; ++split) {
      tile_reducer.Merge(Stored(operands.scratch, split, position), tile.size());
    }
    tile_reducer.Finish(tile, operands.outputs[0]);
  }

  Reduction reduction_;
  const ReduceKernel& kernel_;
  Strategy strategy_;
  int64_t tile_;         // The most outputs that a TileReducer takes at once.
  int64_t grain_;        // The most outputs in a window.
  int64_t split_terms_;  // The most terms of an output in a window.
  int64_t splits_;
};

}  // namespace

CpuPlan PlanCpuReduction(const Reduction& reduction,
                         std::initializer_list<std::span<const ReduceKernel>> tables, IsaSet isa) {
  const ReduceKernel* kernel =
      SelectKernel(tables, isa, [&](const ReduceKernel& row) { return row.Serves(reduction); });
  if (kernel == nullptr || reduction.terms.size() == 0 || reduction.kept.size() == 0) {
    return PlanReferenceReduction(reduction);
  }
  return Schedule::Plan(std::make_shared<const Schedule>(reduction, *kernel));
}

}  // namespace tensord
