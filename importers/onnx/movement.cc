// Converters for constants, shapes, and the operators that rearrange a tensor.
#include <cmath>

#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Values Identity(Node& n, Builder& /*b*/, const char* /*op*/) { return {n.Input(0)}; }

Values Constant(Node& n, Builder& b, const char* /*op*/) {
  for (const char* name :
       {"value", "sparse_value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (n.Has(name)) return {n.Constant(name)};
  }
  if (!n.Has("value_string") && !n.Has("value_strings")) return {n.Invalid("it has no value")};
  n.Ignore({"value_string", "value_strings"});
  b.Report({StatusCode::kUnimplemented, "the type string"});
  return {b.Unknown()};
}

Values ConstantOfShape(Node& n, Builder& b, const char* op) {
  Value value = n.Has("value") ? n.Constant("value") : b.Scalar(0, DType::kF32);
  if (value->is_constant) {
    value = value->num_elements == 1 ? b.Constant(value->dtype, {}, value->data.get())
                                     : n.Invalid("its value must have one element");
  }
  return {b.Op(op, {value}, {}, {{"shape", n.Input(0)}})};
}

Values Range(Node& n, Builder& b, const char* op) {
  n.Ignore({"stash_type"});
  const Value start = n.Input(0);
  return {b.Op(op, {}, {{"dtype", DTypeName(start->dtype)}},
               {{"start", start}, {"limit", n.Input(1)}, {"delta", n.Input(2)}})};
}

Values ShapeOperator(Node& n, Builder& b, const char* /*op*/) {
  return {ShapeOf(b, n.Input(0), n.Int("start", 0), n.Int("end", INT64_MAX))};
}

Values Size(Node& n, Builder& b, const char* op) { return {b.Op(op, {ShapeOf(b, n.Input(0))})}; }

Values ReshapeOperator(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {{"copy_zeros", !n.Flag("allowzero")}}, {{"shape", n.Input(1)}})};
}

Values Flatten(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {{"axis", n.Int("axis", 1)}})};
}

Values Squeeze(Node& n, Builder& b, const char* op) {
  const Value axes = n.InputOrList(1, "axes");
  return {b.Op(op, {n.Input(0)}, {}, {{"axis", IntsOf(axes) == Ints{} ? nullptr : axes}})};
}

Values UnsqueezeOperator(Node& n, Builder& b, const char* op) {
  const Value axes = n.Has("axes") ? n.Constant("axes") : n.Input(1);
  return {b.Op(op, {n.Input(0)}, {}, {{"axis", axes}})};
}

Values ExpandOperator(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {}, {{"shape", n.Input(1)}})};
}

Values Tile(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {}, {{"repeats", n.Input(1)}})};
}

Values TransposeOperator(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {}, {{"axes", n.Constant("perm")}})};
}

Values Concat(Node& n, Builder& b, const char* op) {
  return {b.Op(op, n.AllInputs(), {{"axis", n.Int("axis")}})};
}

Values Split(Node& n, Builder& b, const char* op) {
  const int parts = n.num_outputs();
  if (n.Int("num_outputs", parts) != parts) n.Invalid("num_outputs must count its outputs");
  const Value sizes = n.InputOrList(1, "split");
  return b.Ops(op, {n.Input(0)}, {{"parts", parts}, {"axis", n.Int("axis", 0)}},
               {{"sizes", IntsOf(sizes) == Ints{} ? nullptr : sizes}}, parts);
}

Values Slice(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)}, {{"clamp_start", true}},
               {{"starts", n.InputOrList(1, "starts")},
                {"ends", n.InputOrList(2, "ends")},
                {"axes", n.InputOrList(3, "axes")},
                {"steps", n.Optional(4)}})};
}

Values Pad(Node& n, Builder& b, const char* op) {
  const std::string mode = n.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  Value value = n.InputOrList(2, "value");
  if (mode != "constant" || FloatsOf(value) == Floats{}) value = nullptr;
  // The attribute `value` is a double, which cannot hold every i64.
  const Ints exact = IntsOf(value).value_or(Ints{0});
  if (std::abs(static_cast<double>(exact[0])) >= 0x1p53 && exact[0] != INT64_MIN &&
      exact[0] != INT64_MAX) {
    b.Refuse("with an integer value beyond 2^53");
  }
  return {b.Op(op, {n.Input(0)}, {{"mode", mode}},
               {{"pads", n.InputOrList(1, "pads")}, {"value", value}, {"axes", n.Optional(3)}})};
}

Values CenterCropPad(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const Value axes = n.Constant("axes");
  const Value extents = axes != nullptr ? b.Op("gather", {ShapeOf(b, x), axes}) : ShapeOf(b, x);
  const Value growth = b.Op("subtract", {b.Cast(n.Input(1), DType::kI64), extents});
  const Value before = b.With("divide", growth, 2);
  const Value pads = Join(b, {before, b.Op("subtract", {growth, before})});
  return {b.Op(op, {x}, {}, {{"pads", pads}, {"axes", axes}})};
}

Values DepthToSpace(Node& n, Builder& b, const char* op) {
  const char* mode = n.Choice("mode", {"DCR", "CRD"}) == "DCR" ? "dcr" : "crd";
  return {
      b.Op(op, {n.Input(0)}, {{"stride", n.Int("blocksize")}, {"mode", mode}, {"layout", "nchw"}})};
}

Values SpaceToDepth(Node& n, Builder& b, const char* op) {
  const int64_t side = n.Int("blocksize");
  const Value y = b.Op(op, {n.Input(0)}, {{"stride", side}, {"layout", "nchw"}});
  if (n.Choice("mode", {"DCR", "CRD"}) == "DCR") return {y};
  const Value blocks = Reshape(
      b, y,
      Join(b, {Extent(b, y, 0), b.List({side, side}), Extent(b, n.Input(0), 1), ShapeOf(b, y, 2)}));
  return {
      Reshape(b, b.Op("transpose", {blocks}, {{"axes", Ints{0, 3, 1, 2, 4, 5}}}), ShapeOf(b, y))};
}

// Before opset 11, ONNX does not say which pixel is nearest. This is ONNX Runtime's choice.
Values Upsample(Node& n, Builder& b, const char* op) {
  const std::string mode = n.Choice("mode", {"nearest", "linear"});
  return {b.Op(op, {n.Input(0)},
               {{"mode", mode}, {"coordinates", "asymmetric"}, {"rounding", "ceil_if_shrinking"}},
               {{"scales", n.InputOrList(1, "scales")}})};
}

Values Resize(Node& n, Builder& b, const char* op) {
  if (n.opset() < 11) return Upsample(n, b, op);
  const Attributes attributes = {
      {"mode", n.Choice("mode", {"nearest", "linear", "cubic"})},
      {"coordinates",
       n.Choice("coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})},
      {"antialias", n.Flag("antialias")},
      {"cubic_a", n.Float("cubic_coeff_a", -0.75)},
      {"exclude_outside", n.Flag("exclude_outside")},
      {"extrapolation", n.Float("extrapolation_value", 0)},
      {"rounding",
       n.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})},
      {"aspect", n.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})}};
  const Value roi = n.Optional(1);
  const bool is_cropped = attributes.at("coordinates") == Attribute("tf_crop_and_resize");
  return {b.Op(op, {n.Input(0)}, attributes,
               {{"roi", is_cropped ? roi : nullptr},
                {"scales", n.Optional(2)},
                {"sizes", n.Optional(3)},
                {"axes", n.Constant("axes")}})};
}

constexpr Converter kConverters[] = {
    {"CenterCropPad", CenterCropPad, "pad"},
    {"Concat", Concat, "concat", 4},
    {"Constant", Constant},
    {"ConstantOfShape", ConstantOfShape, "expand"},
    {"DepthToSpace", DepthToSpace, "depth_to_space"},
    {"Expand", ExpandOperator, "expand"},
    {"Flatten", Flatten, "flatten"},
    {"Identity", Identity},
    {"OptionalGetElement", Identity},
    {"Pad", Pad, "pad", 2},
    {"Range", Range, "range"},
    {"Reshape", ReshapeOperator, "reshape", 5},
    {"Resize", Resize, "interpolate"},
    {"Shape", ShapeOperator},
    {"Size", Size, "prod"},
    {"Slice", Slice, "slice"},
    {"SpaceToDepth", SpaceToDepth, "reorg"},
    {"Split", Split, "split", 2},
    {"Squeeze", Squeeze, "squeeze"},
    {"Tile", Tile, "tile", 6},
    {"Transpose", TransposeOperator, "transpose"},
    {"Unsqueeze", UnsqueezeOperator, "expand_dims"},
    {"Upsample", Upsample, "interpolate", 7},
};

}  // namespace

std::span<const Converter> MovementConverters() { return kConverters; }

}  // namespace tensord::importer
