#include "compiler/passes/movement.h"

#include <algorithm>

namespace tensord {
namespace {

// Whether every window of a pool has a tap within the image.
bool SeesImage(const Node& pool) {
  const OpContext context = {pool.attributes};
  const auto& kernel = context.Get<Ints>("kernel");
  const auto* dilations = context.Find<Ints>("dilations");
  const auto* pads = context.Find<Ints>("pads");
  if (dilations != nullptr && std::ranges::count(*dilations, 1) < std::ssize(*dilations))
    return false;
  for (size_t i = 0; pads != nullptr && i < pads->size(); ++i) {
    if ((*pads)[i] >= kernel[i % kernel.size()]) return false;
  }
  return true;
}

}  // namespace

bool OnlyChoosesValues(const Node& node) {
  if (node.is("max_pool")) return SeesImage(node);
  if (node.is("interpolate")) {
    return node.attribute<std::string>("mode") == "nearest" &&
           node.attribute<std::string>("coordinates") != "tf_crop_and_resize";
  }
  if (node.is("gather")) return node.attribute<std::string>("mode") != "fill";
  if (node.is("pad")) return node.attribute<std::string>("mode") != "constant";
  return node.op->view || node.is("tile") || node.is("reorg") || node.is("global_max_pool");
}

}  // namespace tensord
