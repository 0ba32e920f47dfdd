// Errors are independent, so their variances add along a path. They are relative to the largest
// magnitude of a value, and the constants are fitted to chains of layers with random weights.
#include "compiler/passes/winograd_limit.h"

#include <algorithm>
#include <unordered_map>

#include "kernels/conv/epilogue.h"

namespace tensord {
namespace {

constexpr double kMostVariance = 1.6e-2 * 1.6e-2;
// What one rounding of a whole sum adds.
constexpr double kRounding = 3.1e-8;
// A sum in f16 is made in parts of this many terms.
constexpr int64_t kPartTerms = 128;
// A mean divides the variance by its count, up to this: the rounding of weights does not average
// out.
constexpr int64_t kMostAveraged = 8;

struct Tile {
  int64_t outputs;
  double growth;  // Of the variance, by the transforms.
};
constexpr Tile kTiles[] = {{16, 51}, {8, 12}, {4, 2.8}, {0, 1}};

bool IsHalf(const GraphBuilder& builder, const Node& node) {
  return gemm::AllowsHalfPrecision(node.attributes) &&
         builder.info(node.outputs[0]).dtype() == DType::kF16;
}

bool MayUseLargeTiles(const GraphBuilder& builder, const Node& node) {
  if (!node.is("conv") || !IsHalf(builder, node)) return false;
  const Shape& filter = builder.info(node.inputs[1]).shape();
  const auto is_one = [&](const char* name) {
    const auto* steps = OpContext{node.attributes}.Find<Ints>(name);
    return steps == nullptr || std::ranges::all_of(*steps, [](int64_t step) { return step == 1; });
  };
  return filter.size() == 4 && filter[2] == 3 && filter[3] == 3 && filter[1] >= 8 &&
         node.attribute<int64_t>("groups") == 1 && is_one("strides") && is_one("dilations");
}

// On average a partial sum has half of the variance of the whole. The rest is for the operands.
double OwnVariance(const GraphBuilder& builder, const Node& node, const Tile& tile) {
  if (!IsHalf(builder, node)) return 0;
  const TensorInfo& weights = builder.info(node.inputs[1]);
  const bool is_tiled = tile.outputs > 0 && MayUseLargeTiles(builder, node);
  int64_t terms = builder.info(node.inputs[0]).shape().back();
  if (is_tiled) {
    terms = weights.shape()[1];
  } else if (!node.is("matmul")) {
    terms = weights.num_elements() / std::max<int64_t>(weights.shape()[0], 1);
  }
  const double roundings = static_cast<double>(std::min(terms, kPartTerms)) / 2 + 7;
  return kRounding * roundings * (is_tiled ? tile.growth : 1);
}

// The greatest variance of a value that no node reads.
double Estimate(const GraphBuilder& builder, const Tile& tile) {
  std::unordered_map<int, double> variances;
  std::unordered_map<int, double> unread;
  for (const Node* node : builder.nodes()) {
    const double own = OwnVariance(builder, *node, tile);
    double greatest = 0;
    double total = 0;
    double count = 0;
    for (const int input : node->inputs) {
      const auto found = variances.find(input);
      if (found == variances.end()) continue;
      const double variance = found->second + (count == 0 ? own : 0);
      greatest = std::max(greatest, variance), total += variance, ++count;
      unread.erase(input);
    }
    // Addends and parts are taken to be of like size.
    const bool joins = own > 0 || node->is("add") || node->is("concat");
    double variance = count == 0 ? own : joins ? total / count : greatest;
    if (node->is("global_average_pool") || node->is("mean")) {
      const int64_t terms = builder.info(node->inputs[0]).num_elements() /
                            std::max<int64_t>(builder.info(node->outputs[0]).num_elements(), 1);
      variance /= static_cast<double>(std::clamp<int64_t>(terms, 1, kMostAveraged));
    }
    for (const int output : node->outputs) variances[output] = unread[output] = variance;
  }
  double greatest = 0;
  for (const auto& [value, variance] : unread) greatest = std::max(greatest, variance);
  return greatest;
}

}  // namespace

void LimitWinogradTiles(GraphBuilder& builder) {
  const Tile* tile = kTiles;
  while (tile->outputs > 0 && Estimate(builder, *tile) > kMostVariance) ++tile;
  for (const Node* node : builder.nodes()) {
    if (!MayUseLargeTiles(builder, *node) ||
        node->attribute<int64_t>("winograd_tile") <= tile->outputs) {
      continue;
    }
    const Node old = *node;
    Attributes attributes = old.attributes;
    attributes["winograd_tile"] = tile->outputs;
    builder.Replace(*node, *old.op, attributes, old.inputs);
  }
}

}  // namespace tensord
