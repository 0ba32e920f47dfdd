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

// A convolution copies an image that has fewer channels anyway, so its layout does not matter.
constexpr int64_t kFewestChannels = 4;

// A view is valid only if no backend repacks the value, and none repacks one that is aligned and
// has no gaps.
bool MayHaveViews(const TensorInfo& info) {
  return info.extent().size() == info.dense_size() && HasAlignedStrides(info);
}

// ChannelsLast and OrderOf both return a list of axes, outermost in memory first.
Ints ChannelsLast(int rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (rank >= 3) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

Ints OrderOf(const TensorInfo& info) {
  Ints axes(info.rank());
  std::iota(axes.begin(), axes.end(), 0);
  // An axis of extent 1 or stride 0 says nothing about the order, and keeps its place.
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

class LayoutAssigner {
 public:
  explicit LayoutAssigner(LoweredGraph& graph)
      : graph_(graph), views_(graph.values.size()), wants_last_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (node.op->order != Order::kChannelsLast) continue;
      if (graph.values[node.inputs[0]].shape()[1] >= kFewestChannels)
        wants_last_[node.inputs[0]] = true;
    }
  }

  // Returns whether the node is still needed.
  bool Place(Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<View>& view = views_[node.inputs[i]];
      if (!view) continue;
      node.views.resize(node.inputs.size());
      node.views[i] = view->info;
      node.inputs[i] = view->base;
    }
    const auto wants_last = [&](int value) { return static_cast<bool>(wants_last_[value]); };
    if (!node.op->view && node.op->order == Order::kAny &&
        std::ranges::none_of(node.outputs, wants_last))
      return true;
    const NodeContext holder(graph_, node, graph_.values);
    const OpContext context = holder.context();
    if (MakeViews(node, context)) return false;
    for (const int value : node.outputs) {
      if (!graph_.is_temporary(value)) continue;
      TensorInfo& info = graph_.values[value];
      if (node.op->order == Order::kChannelsLast || wants_last_[value]) {
        info = PackedInOrder(info, ChannelsLast(info.rank()));
      } else if (const TensorInfo* model = ModelFor(*node.op, context, info.rank())) {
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

  static const TensorInfo* ModelFor(const Operator& op, const OpContext& context, int rank) {
    const TensorInfo* model = nullptr;
    for (size_t i = 0; op.order == Order::kAsInput && i < context.inputs.size(); ++i) {
      const TensorInfo& input = context.inputs[i];
      if (input.rank() == rank &&
          (model == nullptr || input.num_elements() > model->num_elements()))
        model = &input;
    }
    return model;
  }

  bool MakeViews(const Node& node, const OpContext& context) {
    if (!node.op->view) return false;
    const TensorInfo& base = graph_.values[node.inputs[0]];
    if (!MayHaveViews(base)) return false;
    std::vector<TensorInfo> infos;
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (!graph_.is_temporary(node.outputs[i])) return false;
      std::optional<TensorInfo> view = node.op->view(context, i);
      if (!view || view->dense_size() > std::max(base.dense_size(), kMaxViewBytes)) return false;
      infos.push_back(*std::move(view));
    }
    for (size_t i = 0; i < infos.size(); ++i)
      views_[node.outputs[i]] = View{node.inputs[0], std::move(infos[i])};
    return true;
  }

  LoweredGraph& graph_;
  std::vector<std::optional<View>> views_;  // For each value.
  std::vector<bool> wants_last_;
};

}  // namespace

LoweredGraph AssignLayouts(LoweredGraph graph) {
  LayoutAssigner placer(graph);
  std::vector<Node> kept;
  kept.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (placer.Place(node)) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
  return graph;
}

}  // namespace tensord
