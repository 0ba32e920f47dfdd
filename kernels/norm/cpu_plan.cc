// The CPU plan of softmax and the norms. Groups that fit in the cache are measured and rescaled in
// one parallel loop. Longer ones are cut into chunks, and take three: to measure the chunks, to
// merge their statistics, and to rescale. A mean or a variance that overflows f32 is recomputed in
// f64.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/norm/block_walker.h"
#include "kernels/norm/normalization.h"

namespace tensord {
namespace {

using Kind = Normalization::Kind;
using enum NormalizationLayout::Operand;

constexpr int64_t kWindowValues = int64_t{1} << 16;

float* FloatsAt(std::byte* memory, int64_t offset) {
  return reinterpret_cast<float*>(memory + offset);
}

// Three lists of floats, as in Coefficients.
struct Lists {
  float* shifts;
  float* scales;
  float* offsets;
};

// The Statistics of one group, or of a chunk of it.
struct Summary {
  double centre;
  double spread;
};

class Normalizer {
 public:
  Normalizer(const Normalization& normalization, const NormalizationLayout& layout,
             const BlockKernel& kernel)
      : kind_(normalization.kind),
        epsilon_(static_cast<float>(normalization.epsilon)),
        by_term_(normalization.has_term_parameters() && !layout.parameters.empty()),
        layout_(layout),
        kernel_(kernel),
        walker_(layout, kernel),
        measure_(kind_ == Kind::kSoftmax      ? kernel.exponentials
                 : kind_ == Kind::kLogSoftmax ? kernel.excesses
                 : kind_ == Kind::kRms        ? kernel.squares
                                              : kernel.moments),
        apply_(kind_ == Kind::kSoftmax ? kernel.exponential : kernel.linear) {
    if (by_term_) {
      for (size_t i = 0; i < 2; ++i) term_floats_[i] = PlaceFloats(i);
    }
    if (kind_ == Kind::kBatch) {
      coefficients_ = normalization.inputs[1].num_elements();
    } else if (walker_.chunks() > 1) {
      coefficients_ = layout.groups.size();
      statistics_at_ = layout_.Reserve(sizeof(Summary) * coefficients_ * walker_.chunks());
    }
    coefficients_at_ = layout_.Reserve(3 * sizeof(float) * coefficients_);
  }

  static CpuPlan Plan(const std::shared_ptr<const Normalizer>& self, IsaSet isa) {
    const NormalizationLayout& layout = self->layout_;
    CpuPlan plan = {.scratch_bytes = layout.scratch_bytes};
    const auto add = [&](const Window& window, int64_t grain, auto run) {
      plan.loops.push_back({window, grain, std::bind_front(run, self)});
    };
    const auto numbers = [](int64_t count) {
      Window window;
      window.Append({count, {1}});
      return window;
    };
    for (const auto& [move, size] : layout.before)
      plan.loops.push_back(MoveLoop({move}, size, isa));
    if (std::ranges::count(self->term_floats_, true, &TermFloats::converted) > 0)
      add(numbers(layout.terms.extent), kWindowValues / 4, &Normalizer::Convert);

    const Window pieces = self->walker_.Pieces();
    const int64_t chunks = self->walker_.chunks();
    const int64_t grain = self->walker_.PiecesIn(kWindowValues);
    if (self->kind_ == Kind::kBatch) {
      add(numbers(self->coefficients_), kWindowValues / 16, &Normalizer::FromParameters);
      add(pieces, grain, &Normalizer::Rescale);
    } else if (chunks == 1) {
      add(pieces, grain, &Normalizer::Normalize);
    } else {
      add(pieces, grain, &Normalizer::Measure);
      add(layout.groups, CeilDiv(kWindowValues / 8, chunks), &Normalizer::Merge);
      add(pieces, grain, &Normalizer::Rescale);
    }
    if (layout.after) plan.loops.push_back(MoveLoop({layout.after->move}, layout.after->size, isa));
    return plan;
  }

 private:
  // Where the terms' gains or biases lie as contiguous floats.
  struct TermFloats {
    GpuOperand memory = kScratchOperand;
    int64_t origin = 0;
    bool converted = false;
  };

  TermFloats PlaceFloats(size_t i) {
    if (i < layout_.parameters.size()) {
      const NormalizationLayout::Parameter& given = layout_.parameters[i];
      if (given.dtype == DType::kF32 && given.stride == sizeof(float))
        return {given.memory, given.origin};
    }
    return {kScratchOperand, layout_.Reserve(sizeof(float) * layout_.terms.extent), true};
  }

  // Reads `count` values of a parameter, `step` apart from `first` on. An absent one is 0.
  void ReadParameter(const CpuOperands& operands, size_t which, int64_t first, int64_t step,
                     int64_t count, float* to) const {
    if (which >= layout_.parameters.size()) return void(std::fill_n(to, count, 0));
    const auto& [memory, dtype, origin, stride] = layout_.parameters[which];
    const std::byte* from = MemoryOf(operands, memory) + origin + first * stride;
    if (dtype == DType::kF32 && step * stride == sizeof(float))
      return void(std::memcpy(to, from, count * sizeof(float)));
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<float>(LoadAs<double>(dtype, from + i * step * stride));
  }

  Lists SavedLists(const CpuOperands& operands, int64_t index) const {
    float* first = FloatsAt(operands.scratch, coefficients_at_) + index;
    return {first, first + coefficients_, first + 2 * coefficients_};
  }

  Summary& SavedSummary(const CpuOperands& operands, int64_t chunk, int64_t group) const {
    return reinterpret_cast<Summary*>(operands.scratch +
                                      statistics_at_)[chunk * coefficients_ + group];
  }

  bool is_exponential() const { return kind_ <= Kind::kLogSoftmax; }

  // The moments of one group of a block.
  Summary MeasureInF64(const NormalizationBlock& block, int64_t group) const {
    const int64_t size = SizeOf(kernel_.dtype);
    const int64_t terms = kernel_.across ? block.rows : block.length;
    const auto value = [&](int64_t i) {
      const int64_t at =
          kernel_.across ? i * block.x_stride + group * size : group * block.x_stride + i * size;
      return LoadAs<double>(kernel_.dtype, block.x + at);
    };
    Summary summary = {};
    for (int64_t i = 0; kind_ != Kind::kRms && i < terms; ++i) summary.centre += value(i);
    summary.centre /= static_cast<double>(terms);
    for (int64_t i = 0; i < terms && !std::isnan(summary.spread); ++i) {
      const double distance = value(i) - summary.centre;
      summary.spread += distance * distance;
    }
    return summary;
  }

  // Sets the first of each list from a group's moments.
  void FinishInF64(const CpuOperands& operands, int64_t channel, Summary summary,
                   Lists lists) const {
    float gain = 1;
    float bias = 0;
    if (kind_ == Kind::kInstance) {
      ReadParameter(operands, 0, channel, 0, 1, &gain);
      ReadParameter(operands, 1, channel, 0, 1, &bias);
    }
    const double scale =
        gain / std::sqrt(summary.spread / static_cast<double>(layout_.terms.extent) + epsilon_);
    // Where a distance from the centre could overflow, the centre is taken off after scaling.
    const bool is_wide = std::sqrt(summary.spread) > std::numeric_limits<float>::max() / 2;
    *lists.shifts = is_wide ? 0 : static_cast<float>(summary.centre);
    *lists.scales = static_cast<float>(scale);
    *lists.offsets = is_wide ? static_cast<float>(bias - summary.centre * scale) : bias;
  }

  // Turns the spreads of `count` groups, which are in the list of scales, into scales and offsets.
  // Returns false if a variance is not finite; its scale is then 0 or NaN.
  bool Finish(const CpuOperands& operands, int64_t channel, int64_t channel_step, int64_t count,
              Lists lists) const {
    float* scales = lists.scales;
    if (kind_ == Kind::kLogSoftmax) {
      for (int64_t i = 0; i < count; ++i)
        lists.offsets[i] = -std::log1p(std::exchange(scales[i], 1));
      return true;
    }
    bool are_finite = true;
    if (kind_ == Kind::kSoftmax) {
      for (int64_t i = 0; i < count; ++i) scales[i] = 1 / scales[i];
    } else {
      are_finite = InvertDeviations(
          scales, count, kind_ == Kind::kBatch ? 1 : static_cast<float>(layout_.terms.extent),
          epsilon_);
    }
    if (kind_ < Kind::kInstance) {
      std::fill_n(lists.offsets, count, 0);
    } else {
      ReadParameter(operands, 0, channel, channel_step, count, lists.offsets);
      for (int64_t i = 0; i < count; ++i) scales[i] *= lists.offsets[i];
      ReadParameter(operands, 1, channel, channel_step, count, lists.offsets);
    }
    return are_finite;
  }

  void Apply(const CpuOperands& operands, const BlockWalker::Place& place,
             const NormalizationBlock& block, Lists lists) const {
    const auto floats = [&](const TermFloats& list) {
      return by_term_ ? MemoryOf(operands, list.memory) + list.origin + place.term * sizeof(float)
                      : nullptr;
    };
    apply_(block, {lists.shifts, lists.scales, lists.offsets, floats(term_floats_[0]),
                   floats(term_floats_[1])});
  }

  // The remaining methods are the bodies of the parallel loops.
  void Convert(const CpuOperands& operands, const Window& tile) const {
    for (size_t i = 0; i < term_floats_.size(); ++i) {
      if (!term_floats_[i].converted) continue;
      ReadParameter(operands, i, tile.origin()[0], 1, tile.size(),
                    FloatsAt(operands.scratch, term_floats_[i].origin) + tile.origin()[0]);
    }
  }

  void FromParameters(const CpuOperands& operands, const Window& tile) const {
    const int64_t first = tile.origin()[0];
    const Lists lists = SavedLists(operands, first);
    ReadParameter(operands, 2, first, 1, tile.size(), lists.shifts);
    ReadParameter(operands, 3, first, 1, tile.size(), lists.scales);
    Finish(operands, first, 1, tile.size(), lists);
  }

  void Normalize(const CpuOperands& operands, const Window& tile) const {
    std::array<std::array<float, BlockWalker::kMostGroups>, 3> floats = {};
    const Lists lists = {floats[0].data(), floats[1].data(), floats[2].data()};
    walker_.Walk(operands, tile, true, [&](const auto& place, const NormalizationBlock& block) {
      if (kind_ == Kind::kSoftmax && kernel_.softmax != nullptr) return kernel_.softmax(block);
      measure_(block, {lists.shifts, lists.scales});
      const int64_t step = layout_.groups.inner().strides[kChannel];
      const bool are_finite = Finish(operands, place.channel, step, place.groups, lists);
      for (int64_t i = 0; !are_finite && i < place.groups; ++i) {
        if (std::abs(lists.scales[i]) > 0) continue;
        FinishInF64(operands, place.channel + i * step, MeasureInF64(block, i),
                    {lists.shifts + i, lists.scales + i, lists.offsets + i});
      }
      Apply(operands, place, block, lists);
    });
  }

  void Measure(const CpuOperands& operands, const Window& tile) const {
    std::array<std::array<float, BlockWalker::kMostGroups>, 2> floats;
    walker_.Walk(operands, tile, false, [&](const auto& place, const NormalizationBlock& block) {
      measure_(block, {floats[0].data(), floats[1].data()});
      for (int64_t i = 0; i < place.groups; ++i) {
        SavedSummary(operands, place.chunk, place.group + i) =
            is_exponential() || std::isfinite(floats[1][i]) ? Summary{floats[0][i], floats[1][i]}
                                                            : MeasureInF64(block, i);
      }
    });
  }

  void Merge(const CpuOperands& operands, const Window& tile) const {
    const bool exponential = is_exponential();
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const int64_t i = at[kNumber];
      const auto for_each = [&](const auto& visit) {
        for (int64_t chunk = 0; chunk < walker_.chunks(); ++chunk) {
          const Summary& part = SavedSummary(operands, chunk, i);
          visit(part.centre, part.spread, static_cast<double>(walker_.ChunkLength(chunk)));
        }
      };
      double total = exponential ? SavedSummary(operands, 0, i).centre : 0;
      for_each([&](double centre, double, double count) {
        total = exponential ? std::max(total, centre) : total + count * centre;
      });
      if (!exponential) total /= static_cast<double>(layout_.terms.extent);
      double sum = 0;
      int64_t ties = 0;
      for_each([&](double centre, double spread, double count) {
        const double distance = centre - total;
        // For log_softmax a spread is the sum less 1. That 1 is added back for every chunk but the
        // first that holds the greatest value.
        if (kind_ == Kind::kLogSoftmax && (distance != 0 || ++ties > 1)) spread += 1;
        sum += exponential ? spread * std::exp(distance) : spread + count * distance * distance;
      });
      const Lists lists = SavedLists(operands, i);
      if (!exponential) return FinishInF64(operands, at[kChannel], {total, sum}, lists);
      *lists.shifts = static_cast<float>(total);
      *lists.scales = static_cast<float>(sum);
      Finish(operands, at[kChannel], 0, 1, lists);
    });
  }

  void Rescale(const CpuOperands& operands, const Window& tile) const {
    const bool by_channel = kind_ == Kind::kBatch;
    const int64_t step = by_channel ? layout_.groups.inner().strides[kChannel] : 1;
    std::array<std::array<float, BlockWalker::kMostGroups>, 3> floats = {};
    walker_.Walk(operands, tile, true, [&](const auto& place, const NormalizationBlock& block) {
      const Lists saved = SavedLists(operands, by_channel ? place.channel : place.group);
      if (step == 1 && (!kernel_.across || place.groups >= kLeastRow))
        return Apply(operands, place, block, saved);
      for (int64_t i = 0; i < place.groups; ++i) {
        floats[0][i] = saved.shifts[i * step];
        floats[1][i] = saved.scales[i * step];
        floats[2][i] = saved.offsets[i * step];
      }
      Apply(operands, place, block, {floats[0].data(), floats[1].data(), floats[2].data()});
    });
  }

  Kind kind_;
  float epsilon_;
  bool by_term_;
  NormalizationLayout layout_;
  const BlockKernel& kernel_;
  BlockWalker walker_;
  BlockKernel::Measure measure_;
  BlockKernel::Apply apply_;
  std::array<TermFloats, 2> term_floats_;
  int64_t coefficients_ = 0;  // The length of each list in the scratch.
  int64_t coefficients_at_ = 0;
  int64_t statistics_at_ = 0;
};

}  // namespace

CpuPlan PlanCpuNormalization(const Normalization& normalization, IsaSet isa) {
  if (!isa.Has(kSimdIsa) || normalization.has_f64() || normalization.output.num_elements() == 0)
    return PlanReferenceNormalization(normalization);
  const NormalizationLayout layout(normalization);
  const bool across = BlockWalker::PrefersAcross(layout);
  const BlockKernel& kernel =
      *SelectKernel<BlockKernel>({BlockKernels()}, isa, [&](const BlockKernel& row) {
        return row.dtype == normalization.output.dtype() && row.across == across;
      });
  CpuPlan plan =
      Normalizer::Plan(std::make_shared<const Normalizer>(normalization, layout, kernel), isa);
  plan.kernel = absl::StrFormat("%s/%s/%s", IsaName(kernel.needs), normalization.name(),
                                across ? "across" : "along");
  return plan;
}

}  // namespace tensord
