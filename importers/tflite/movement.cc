// Converters for the operators that reshape, join, cut and pad.
#include <algorithm>

#include "importers/common/compose.h"
#include "importers/tflite/converters.h"

namespace tensord::importer::tflite {
namespace {

Operands ReshapeTo(Node& n, Builder& b, const char* /*op*/) {
  const auto* listed = n.options<schema::ReshapeOptions>().new_shape();
  const bool is_input = n.Has(1) && (n.DeclaredShape(1).size() == 1 || listed == nullptr);
  Ints shape = ListOf(listed);
  if (shape == Ints{0}) shape.clear();  // How old files spell a scalar.
  return {Reshape(b, n.Stored(0), is_input ? n.List(1) : b.List(shape))};
}

Operands Squeeze(Node& n, Builder& b, const char* op) {
  const Ints axes = ListOf(n.options<schema::SqueezeOptions>().axes());
  return {b.Op(op, {n.Stored(0)}, {}, {{"axis", axes.empty() ? nullptr : b.List(axes)}})};
}

Operands WithList(Node& n, Builder& b, const char* op) {
  const std::string_view name = op;
  const char* attribute = name == "transpose" ? "axes"
                          : name == "tile"    ? "repeats"
                          : name == "expand"  ? "shape"
                                              : "axis";
  return {b.Op(op, {n.Stored(0)}, {}, {{attribute, n.List(1)}})};
}

Operands Concatenation(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::ConcatenationOptions>();
  const bool channels_first = n.IsChannelsFirst(0);
  Values parts = {n.Real(0, channels_first)};
  for (int i = 1; i < n.num_inputs(); ++i) parts.push_back(n.Real(i, channels_first));
  const Value y = b.Op(
      op, parts, {{"axis", channels_first ? ChannelsFirstAxis(options.axis()) : options.axis()}});
  return {{Activate(b, y, options.activation()), channels_first}};
}

Operands Pack(Node& n, Builder& b, const char* op) {
  const int64_t axis = n.options<schema::PackOptions>().axis();
  Values parts = {Unsqueeze(b, n.Stored(0), axis)};
  for (int i = 1; i < n.num_inputs(); ++i) parts.push_back(Unsqueeze(b, n.Stored(i), axis));
  return {b.Op(op, parts, {{"axis", axis}})};
}

Operands Unpack(Node& n, Builder& b, const char* op) {
  const int64_t axis = n.options<schema::UnpackOptions>().axis();
  Operands outputs;
  for (const Value part :
       b.Ops(op, {n.Stored(0)}, {{"parts", n.num_outputs()}, {"axis", axis}}, {}, n.num_outputs()))
    outputs.emplace_back(b.Op("squeeze", {part}, {{"axis", Ints{axis}}}));
  return outputs;
}

// `sizes` may be null, for equal parts.
Operands SplitAlong(Node& n, Builder& b, int input, Value axis, Value sizes) {
  const Ints known = IntsOf(axis).value_or(Ints());
  const bool channels_first = n.IsChannelsFirst(input) && known.size() == 1;
  if (channels_first) axis = b.List({ChannelsFirstAxis(known[0])});
  const Value x = n.Stored(input, channels_first);
  if (sizes != nullptr) {
    // One size may be -1, for what is left.
    const Value rest = b.Op("subtract", {b.Op("gather", {ShapeOf(b, x), axis}),
                                         b.With("add", b.Op("sum", {sizes}), 1)});
    sizes = b.Op("select", {b.With("less", sizes, 0), rest, sizes});
  }
  Operands outputs;
  for (const Value part : b.Ops("split", {x}, {{"parts", n.num_outputs()}},
                                {{"axis", axis}, {"sizes", sizes}}, n.num_outputs()))
    outputs.emplace_back(part, channels_first);
  return outputs;
}

Operands Split(Node& n, Builder& b, const char* /*op*/) {
  return SplitAlong(n, b, 1, n.List(0), nullptr);
}
Operands SplitBySizes(Node& n, Builder& b, const char* /*op*/) {
  return SplitAlong(n, b, 0, n.List(2), n.List(1));
}

// From a row for each axis to all that go before, and then all that go after.
Value PadsOf(Node& n, Builder& b, int input) {
  if (const std::optional<Ints> rows = IntsOf(n.Stored(input))) {
    Ints pads;
    for (const size_t side : {0, 1}) {
      for (size_t i = side; i < rows->size(); i += 2) pads.push_back((*rows)[i]);
    }
    return b.List(pads);
  }
  return Reshape(b, Transpose(b, b.Cast(n.Stored(input), DType::kI64), {1, 0}), b.List({-1}));
}

Operands Pad(Node& n, Builder& b, const char* op) {
  const bool channels_first = n.IsChannelsFirst(0);
  return {{b.Op(op, {n.Real(0, channels_first)}, {},
                {{"pads", PadsOf(n, b, 1)},
                 {"value", n.Has(2) ? n.Real(2) : nullptr},
                 {"axes", channels_first ? b.List({0, 2, 3, 1}) : nullptr}}),
           channels_first}};
}

Operands MirrorPad(Node& n, Builder& b, const char* op) {
  const Value pads = PadsOf(n, b, 1);
  if (!n.options<schema::MirrorPadOptions>().is_symmetric())
    return {b.Op(op, {n.Stored(0)}, {{"mode", "reflect"}}, {{"pads", pads}})};
  // The edge is repeated, so position -1 is 0, and position `extent` is the last.
  Value x = n.Stored(0);
  const Shape rows = n.DeclaredShape(1);
  const int64_t rank =
      rows.empty() ? std::ssize(n.DeclaredShape(0)) : std::min<int64_t>(rows[0], kMaxRank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Value before = b.Op("gather", {pads, b.List({axis})});
    const Value extent = Extent(b, x, axis);
    const Value at = Iota(b, b.Op("add", {extent, b.Op("gather", {pads, b.List({rank + axis})})}),
                          b.Op("negative", {before}));
    const Value left = b.Op("maximum", {at, b.Op("subtract", {b.List({-1}), at})});
    const Value last = b.With("subtract", b.With("multiply", extent, 2), 1);
    x = b.Op("gather", {x, b.Op("minimum", {left, b.Op("subtract", {last, left})})},
             {{"axis", axis}});
  }
  return {x};
}

template <typename Options>
Operands Blocks(Node& n, Builder& b, const char* op) {
  const Attributes attributes = {{"stride", n.options<Options>().block_size()}, {"layout", "nchw"}};
  return {{b.Op(op, {n.Stored(0, true)}, attributes), true}};
}

// [N, H * h, W * w, C] becomes [h * w * N, H, W, C], or the same with no W.
Operands SpaceToBatch(Node& n, Builder& b, const char* op) {
  const Ints block = IntsOf(n.List(1)).value_or(Ints());
  if (block.empty() || block.size() > 2)
    return {n.Invalid("its block must be a constant of 1 or 2 extents")};
  const bool is_image = block.size() == 2;
  const Value x = b.Op(op, {n.Real(0)}, {{"axes", is_image ? Ints{1, 2} : Ints{1}}},
                       {{"pads", PadsOf(n, b, 2)}});
  const Value outer = b.Op("divide", {ShapeOf(b, x, 1, -1), b.List(block)});
  const Value all = Join(b, {Extent(b, x, 0), outer, b.List(block), Extent(b, x, -1)});
  const Value cut = Reshape(
      b, x, b.Op("gather", {all, b.List(is_image ? Ints{0, 1, 3, 2, 4, 5} : Ints{0, 1, 2, 3})}));
  return {Reshape(b, Transpose(b, cut, is_image ? Ints{2, 4, 0, 1, 3, 5} : Ints{2, 0, 1, 3}),
                  Join(b, {b.List({-1}), outer, Extent(b, x, -1)}))};
}

Operands BatchToSpace(Node& n, Builder& b, const char* op) {
  const Ints block = IntsOf(n.List(1)).value_or(Ints());
  if (block.empty() || block.size() > 2)
    return {n.Invalid("its block must be a constant of 1 or 2 extents")};
  const bool is_image = block.size() == 2;
  const Value x = n.Stored(0);
  const Value cut = Reshape(b, x, Join(b, {b.List(block), b.List({-1}), ShapeOf(b, x, 1)}));
  const Value whole =
      Reshape(b, Transpose(b, cut, is_image ? Ints{2, 3, 0, 4, 1, 5} : Ints{1, 2, 0, 3}),
              Join(b, {b.List({-1}), b.Op("multiply", {ShapeOf(b, x, 1, -1), b.List(block)}),
                       Extent(b, x, -1)}));
  return {b.Op(op, {whole}, {{"axes", is_image ? Ints{1, 2} : Ints{1}}},
               {{"pads", b.Op("negative", {PadsOf(n, b, 2)})}})};
}

Operands Extents(Node& n, Builder& b, const char* /*op*/) {
  if (!n.IsChannelsFirst(0)) return {ShapeOf(b, n.Stored(0))};
  return {b.Op("gather", {ShapeOf(b, n.Stored(0, true)), b.List({0, 2, 3, 1})})};
}

Operands Rank(Node& n, Builder& b, const char* op) { return {b.Op(op, {RankOf(b, n.Stored(0))})}; }

Operands Fill(Node& n, Builder& b, const char* /*op*/) { return {Expand(b, n.Real(1), n.List(0))}; }

Operands ZerosLike(Node& n, Builder& b, const char* /*op*/) {
  return {Expand(b, b.Scalar(0, n.Real(0)->dtype), ShapeOf(b, n.Stored(0)))};
}

Operands BroadcastShapes(Node& n, Builder& b, const char* /*op*/) {
  return {ShapeOf(b, Expand(b, Expand(b, b.Scalar(0, DType::kBool), n.List(0)), n.List(1)))};
}

Operands Range(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {}, {{"dtype", DTypeName(n.Stored(0)->dtype)}},
               {{"start", n.Stored(0)}, {"limit", n.Stored(1)}, {"delta", n.Stored(2)}})};
}

constexpr Converter kConverters[] = {
    {"BATCH_TO_SPACE_ND", BatchToSpace, "pad"},
    {"BROADCAST_ARGS", BroadcastShapes},
    {"BROADCAST_TO", WithList, "expand"},
    {"CONCATENATION", Concatenation, "concat"},
    {"DEPTH_TO_SPACE", Blocks<schema::DepthToSpaceOptions>, "depth_to_space"},
    {"EXPAND_DIMS", WithList, "expand_dims"},
    {"FILL", Fill},
    {"MIRROR_PAD", MirrorPad, "pad"},
    {"PACK", Pack, "concat"},
    {"PAD", Pad, "pad"},
    {"PADV2", Pad, "pad"},
    {"RANGE", Range, "range"},
    {"RANK", Rank, "squeeze"},
    {"RESHAPE", ReshapeTo},
    {"SHAPE", Extents},
    {"SPACE_TO_BATCH_ND", SpaceToBatch, "pad"},
    {"SPACE_TO_DEPTH", Blocks<schema::SpaceToDepthOptions>, "reorg"},
    {"SPLIT", Split},
    {"SPLIT_V", SplitBySizes},
    {"SQUEEZE", Squeeze, "squeeze"},
    {"TILE", WithList, "tile"},
    {"TRANSPOSE", WithList, "transpose"},
    {"UNPACK", Unpack, "split"},
    {"ZEROS_LIKE", ZerosLike},
};

}  // namespace

std::span<const Converter> MovementConverters() { return kConverters; }

}  // namespace tensord::importer::tflite
