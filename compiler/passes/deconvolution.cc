#include "compiler/passes/deconvolution.h"

#include <algorithm>

#include "core/errors.h"
#include "kernels/conv/epilogue.h"

namespace tensord {
namespace {

constexpr int64_t kFewChannels = 8;

bool AllAre(const Node& node, const char* name, int64_t wanted, int64_t if_absent) {
  const auto* list = OpContext{node.attributes}.Find<Ints>(name);
  if (list == nullptr || list->empty()) return if_absent == wanted;
  return std::ranges::count(*list, wanted) == std::ssize(*list);
}

bool Suits(const GraphBuilder& builder, const Node& node) {
  if (!node.is("conv_transpose") || node.inputs.size() > gemm::kResidualInput ||
      node.attributes.contains("output_shape") || node.attribute<int64_t>("groups") != 1) {
    return false;
  }
  const auto is_constant = [&](int value) { return builder.constant(value) != nullptr; };
  const Shape& filter = builder.info(node.inputs[1]).shape();
  return filter.size() == 4 && filter[1] < kFewChannels && filter[2] == filter[3] &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant) &&
         AllAre(node, "strides", filter[2], 1) && AllAre(node, "dilations", 1, 1) &&
         AllAre(node, "pads", 0, 0) && AllAre(node, "output_padding", 0, 0);
}

StatusOr<std::vector<int>> Rewrite(GraphBuilder& builder, const Node& node) {
  if (!Suits(builder, node)) return Status(StatusCode::kUnimplemented, "no match");
  builder.Guard(node);
  const Shape filter = builder.info(node.inputs[1]).shape();
  const int64_t side = filter[2];
  std::vector<int> inputs = node.inputs;
  TD_ASSIGN_OR_RETURN(const int turned,
                      builder.Fold("transpose", {{"axes", Ints{2, 3, 1, 0}}}, {inputs[1]}));
  TD_ASSIGN_OR_RETURN(
      inputs[1],
      builder.Fold("reshape", {{"shape", Ints{side * side * filter[1], filter[0], 1, 1}}},
                   {turned}));
  if (inputs.size() > gemm::kBiasInput) {
    TD_ASSIGN_OR_RETURN(inputs.back(),
                        builder.Fold("tile", {{"repeats", Ints{side * side}}}, {inputs.back()}));
  }
  Attributes attributes = node.attributes;
  for (const char* name : {"strides", "dilations", "pads", "padding", "output_padding"})
    attributes.erase(name);
  TD_ASSIGN_OR_RETURN(const int blocks, builder.AddOne("conv", attributes, inputs));
  TD_ASSIGN_OR_RETURN(
      const int image,
      builder.AddOne("depth_to_space", {{"stride", side}, {"layout", "nchw"}}, {blocks}));
  return std::vector{image};
}

}  // namespace

void RewriteDeconvolutions(GraphBuilder& builder) {
  if (std::ranges::any_of(builder.nodes(), [&](const Node* node) { return Suits(builder, *node); }))
    builder.Rebuild([&](const Node& node) { return Rewrite(builder, node); });
}

}  // namespace tensord
