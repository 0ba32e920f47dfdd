#include "compiler/passes/layout_assignment.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "kernels/base/geometry.h"

namespace tensord {
namespace {

using Order = Operator::Order;

// Zero strides let a few bytes describe endless work, which no quota on memory would stop.
constexpr int64_t kMaxViewBytes = int64_t{1} << 30;

// Every device keeps the strides of such a value.
bool MayHaveViews(const TensorInfo& info) {
  return info.extent().size() == info.dense_size() && HasAlignedStrides(info);
}

// Both give axes, outermost in memory first.
Ints ChannelsLast(int rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (rank >= 3) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

Ints OrderOf(const TensorInfo& info) {
  Ints axes(info.rank());
  std::iota(axes.begin(), axes.end(), 0);
  // An axis that does not move says nothing, and keeps its place.
  Ints moving;
  for (const int64_t axis : axes) {
    if (info.shape()[axis] > 1 && info.strides()[axis] != 0) moving.push_back(axis);
  }
  Ints sorted = moving;
  std::ranges::stable_sort(sorted, std::greater(),
                           [&](int64_t axis) { return std::abs(info.strides()[axis]); });
  for (size_t i = 0; i < moving.size(); ++i) axes[moving[i]] = sorted[i];
  return axes;
}

class Placer {
 public:
  explicit Placer(Sequence& sequence)
      : sequence_(sequence), views_(sequence.values.size()), wants_last_(sequence.values.size()) {
    for (const Step& step : sequence.steps) {
      if (step.op->order == Order::kChannelsLast) wants_last_[step.inputs[0]] = true;
    }
  }

  // Returns whether the step is still needed.
  bool Place(Step& step) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const std::optional<View>& view = views_[step.inputs[i]];
      if (!view) continue;
      step.views.resize(step.inputs.size());
      step.views[i] = view->info;
      step.inputs[i] = view->base;
    }
    const StepCall holder(sequence_, step, sequence_.values);
    const Call call = holder.call();
    if (MakeViews(step, call)) return false;
    for (const int value : step.outputs) {
      if (!sequence_.is_temporary(value)) continue;
      TensorInfo& info = sequence_.values[value];
      if (step.op->order == Order::kChannelsLast || wants_last_[value]) {
        info = PackedInOrder(info, ChannelsLast(info.rank()));
      } else if (const TensorInfo* model = ModelFor(*step.op, call, info.rank())) {
        info = PackedInOrder(info, OrderOf(*model));
      }
    }
    return true;
  }

 private:
  struct View {
    int base;
    TensorInfo info;
  };

  static const TensorInfo* ModelFor(const Operator& op, const Call& call, int rank) {
    const TensorInfo* model = nullptr;
    for (size_t i = 0; op.order == Order::kAsInput && i < call.inputs.size(); ++i) {
      const TensorInfo& input = call.inputs[i];
      if (input.rank() == rank &&
          (model == nullptr || input.num_elements() > model->num_elements()))
        model = &input;
    }
    return model;
  }

  bool MakeViews(const Step& step, const Call& call) {
    if (!step.op->view) return false;
    const TensorInfo& base = sequence_.values[step.inputs[0]];
    if (!MayHaveViews(base)) return false;
    std::vector<TensorInfo> infos;
    for (int i = 0; i < std::ssize(step.outputs); ++i) {
      if (!sequence_.is_temporary(step.outputs[i])) return false;
      std::optional<TensorInfo> view = step.op->view(call, i);
      if (!view || view->dense_size() > std::max(base.dense_size(), kMaxViewBytes)) return false;
      infos.push_back(*std::move(view));
    }
    for (size_t i = 0; i < infos.size(); ++i)
      views_[step.outputs[i]] = View{step.inputs[0], std::move(infos[i])};
    return true;
  }

  Sequence& sequence_;
  std::vector<std::optional<View>> views_;  // For each value.
  std::vector<bool> wants_last_;
};

}  // namespace

Sequence PlaceTemporaries(Sequence sequence) {
  Placer placer(sequence);
  std::vector<Step> kept;
  for (Step& step : sequence.steps) {
    if (placer.Place(step)) kept.push_back(std::move(step));
  }
  sequence.steps = std::move(kept);
  return sequence;
}

}  // namespace tensord
