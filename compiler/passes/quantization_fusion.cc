// The graph is built anew, in order. A dequantize is carried forward past what only moves values,
// and a convolution or a matmul of two becomes an integer one whose result is f32. A quantize then
// looks back at what made its input, and has that give levels instead. Float nodes that are left
// with no reader go.
#include "compiler/passes/quantization_fusion.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "compiler/passes/dequantized.h"
#include "compiler/passes/image_fusion.h"
#include "compiler/passes/movement.h"
#include "core/errors.h"
#include "kernels/conv/epilogue.h"
#include "kernels/quantized/product.h"

namespace tensord {
namespace {

using Values = StatusOr<std::vector<int>>;

constexpr int64_t kMaxNumbers = int64_t{1} << 18;
// No sum of this many products of 9-bit steps overflows i32.
constexpr int64_t kMostTerms = 33025;
// The most levels whose sum, and that of their zero points, a float holds exactly.
constexpr int64_t kMostSummed = 65536;
// With a greater factor, the rounding of an addend in f32 would be worth whole levels.
constexpr double kMostFactor = 0x1p14;
constexpr int kMaxDepth = 8;

Status NoMatch() { return {StatusCode::kUnimplemented, "no match"}; }

Values AsValues(const StatusOr<int>& value) {
  if (!value.ok()) return value.status();
  return std::vector{*value};
}

bool IsProduct(const Node* node) {
  return node != nullptr && (node->is("quantized_conv") || node->is("quantized_matmul"));
}

Attributes GeometryOf(const Attributes& attributes) {
  Attributes geometry;
  for (const AttributeDescription& wanted : gemm::GeometryAttributes()) {
    if (const auto found = attributes.find(wanted.name); found != attributes.end())
      geometry.insert(*found);
  }
  return geometry;
}

class Fuser {
 public:
  explicit Fuser(GraphBuilder& builder) : builder_(builder), tabulator_(builder) {}

  Values Rewrite(const Node& node) {
    if (node.inputs.empty()) return NoMatch();
    if (node.is("quantize")) {
      const std::optional<Scaling> scaling = Scaling::Of(builder_, node);
      if (!scaling || !scaling->is_per_tensor()) return NoMatch();
      const int64_t lowest = LowestOf(scaling->dtype);
      const Rounding rounding = {
          &node, scaling->dtype, scaling->scales[0], scaling->zero_points[0], lowest, lowest + 255};
      return AsValues(Quantize(node.inputs[0], rounding, 0));
    }
    const std::optional<Dequantized> x = Dequantized::Of(builder_, node.inputs[0]);
    if (!x) return NoMatch();
    if (node.is("transpose")) return Transpose(node, *x);
    if (!x->is_per_tensor()) return NoMatch();
    if (node.is("mean") || node.is("global_average_pool")) return AsValues(Mean(node, *x));
    if (!node.is("conv") && !node.is("matmul") && !node.is("average_pool")) return Move(node, *x);
    const StatusOr<int> result =
        node.is("average_pool") ? AveragePool(node, *x) : Product(node, *x);
    if (result.ok() && builder_.uses(node.outputs[0]) > 1) shared_.insert(*result);
    return AsValues(result);
  }

 private:
  // A quantize, and the levels to which the nodes before it limit its result.
  struct Rounding {
    int64_t LevelOf(double number) const {
      return quantized::Levels{zero_point, min, max}.Round(static_cast<float>(number / scale));
    }
    bool clamps() const { return max - min < 255; }
    Attributes With(Attributes attributes) const {
      for (const auto& [name, value] : Attributes{
               {"dtype", DTypeName(dtype)}, {"zero_point", zero_point}, {"min", min}, {"max", max}})
        attributes[name] = value;
      return attributes;
    }

    const Node* node;
    DType dtype;
    double scale;
    int64_t zero_point;
    int64_t min;
    int64_t max;
  };

  // `node` again, with another first input.
  Values AddLike(const Node& node, int first, const Attributes& attributes) {
    std::vector<int> inputs = node.inputs;
    inputs[0] = first;
    return builder_.Add({node.op, attributes, inputs, {}, {}, {}, node.computed});
  }

  StatusOr<int> AddOneLike(const Node& node, int first) {
    TD_ASSIGN_OR_RETURN(const std::vector<int> outputs, AddLike(node, first, node.attributes));
    return outputs[0];
  }

  Values Move(const Node& node, const Dequantized& x) {
    Attributes attributes = node.attributes;
    if (node.is("pad") && node.attribute<double>("value") == 0) {
      attributes["value"] = static_cast<double>(x.zero_points[0]);
    } else if (!OnlyChoosesValues(node)) {
      return NoMatch();
    }
    TD_ASSIGN_OR_RETURN(std::vector<int> outputs, AddLike(node, x.levels(), attributes));
    for (int& output : outputs) {
      TD_ASSIGN_OR_RETURN(output, AddOneLike(*x.node, output));
    }
    return outputs;
  }

  Values Transpose(const Node& node, const Dequantized& x) {
    const int rank = builder_.info(x.levels()).rank();
    const auto* axes = OpContext{node.attributes}.Find<Ints>("axes");
    int64_t axis = rank - 1 - x.axis;
    for (int64_t i = 0; axes != nullptr && i < std::ssize(*axes); ++i) {
      if (((*axes)[i] + rank) % rank == x.axis) axis = i;
    }
    TD_ASSIGN_OR_RETURN(const int levels, AddOneLike(node, x.levels()));
    return AddLike(*x.node, levels, {{"axis", axis}});
  }

  StatusOr<int> Mean(const Node& node, const Dequantized& x) {
    const TensorInfo& input = builder_.info(x.levels());
    const int64_t outputs = builder_.info(node.outputs[0]).num_elements();
    const int64_t count = input.num_elements() / std::max<int64_t>(outputs, 1);
    if (count < 1 || count > kMostSummed) return NoMatch();
    builder_.Specialize();
    Attributes attributes = node.attributes;
    if (!node.is("mean")) {
      Ints axes(input.rank() - 2);
      std::iota(axes.begin(), axes.end(), 2);
      attributes = {{"axis", axes}, {"keep_dims", true}};
    }
    attributes["dtype"] = "i32";
    TD_ASSIGN_OR_RETURN(const int sums, builder_.AddOne("sum", attributes, {x.levels()}));
    TD_ASSIGN_OR_RETURN(
        const int scale,
        builder_.AddNumbers(DType::kF32, {}, {x.scales[0] / static_cast<double>(count)}));
    TD_ASSIGN_OR_RETURN(
        const int zero,
        builder_.AddNumbers(DType::kI32, {}, {static_cast<double>(x.zero_points[0] * count)}));
    return builder_.AddOne("dequantize", {}, {sums, scale, zero});
  }

  StatusOr<int> ZeroPointOf(const Dequantized& x) {
    if (x.node->inputs.size() > 2) return x.node->inputs[2];
    return builder_.AddNumbers(x.dtype, {}, {0});
  }

  StatusOr<int> AddVector(const Floats& numbers) {
    const auto is_finite = [](double number) { return std::isfinite(static_cast<float>(number)); };
    if (!std::ranges::all_of(numbers, is_finite)) return NoMatch();
    return builder_.AddNumbers(DType::kF32, {std::ssize(numbers)}, numbers);
  }

  // (the sums of x by the weights) * scales * x's scale + offsets, in f32.
  StatusOr<int> AddProduct(const char* op, Attributes attributes, const Dequantized& x, int weights,
                           int weights_zero, Floats scales, const Floats& offsets) {
    for (double& scale : scales) scale *= x.scales[0];
    TD_ASSIGN_OR_RETURN(const int x_zero, ZeroPointOf(x));
    TD_ASSIGN_OR_RETURN(const int scale, AddVector(scales));
    TD_ASSIGN_OR_RETURN(const int offset, AddVector(offsets));
    attributes["dtype"] = "f32";
    return builder_.AddOne(op, attributes,
                           {x.levels(), weights, x_zero, weights_zero, scale, offset});
  }

  StatusOr<int> Product(const Node& node, const Dequantized& x) {
    const std::optional<Dequantized> weights = Dequantized::Of(builder_, node.inputs[1]);
    const Shape& shape = builder_.info(node.inputs[1]).shape();
    const bool is_conv = node.is("conv");
    const int axis = is_conv ? 0 : static_cast<int>(shape.size()) - 1;
    if (!weights || shape.size() < 2 || (!weights->is_per_tensor() && weights->axis != axis) ||
        node.inputs.size() > gemm::kResidualInput || shape[axis] == 0 ||
        node.attribute<std::string>("activation") != "none") {
      return NoMatch();
    }
    const int64_t terms =
        is_conv ? builder_.info(node.inputs[1]).num_elements() / shape[0] : shape.end()[-2];
    std::optional<Floats> bias = Floats{0};
    if (node.inputs.size() > gemm::kBiasInput) {
      const TensorInfo& info = builder_.info(node.inputs[gemm::kBiasInput]);
      if (info.num_elements() != 1 && info.num_elements() != info.shape().back()) return NoMatch();
      bias = builder_.Numbers(node.inputs[gemm::kBiasInput], kMaxNumbers);
    }
    if (!bias || terms > kMostTerms) return NoMatch();
    // Other shapes may bring more terms.
    if (builder_.constant(weights->levels()) == nullptr || builder_.varies(weights->levels()))
      builder_.Specialize();
    TD_ASSIGN_OR_RETURN(const int weights_zero, ZeroPointOf(*weights));
    return AddProduct(is_conv ? "quantized_conv" : "quantized_matmul", GeometryOf(node.attributes),
                      x, weights->levels(), weights_zero, weights->scales, *bias);
  }

  StatusOr<int> AddOnes(DType dtype, const Shape& shape) {
    TD_ASSIGN_OR_RETURN(const TensorInfo info, TensorInfo::Dense(dtype, shape));
    if (info.num_elements() > kMaxNumbers) return NoMatch();
    return builder_.AddNumbers(dtype, shape, Floats(info.num_elements(), 1));
  }

  // A depthwise convolution by ones.
  StatusOr<int> AveragePool(const Node& node, const Dequantized& x) {
    // A convolution has no window that overhangs, and at other shapes the pool may.
    if (node.attribute<bool>("ceil_mode")) builder_.Specialize();
    Shape image = builder_.info(x.levels()).shape();
    Shape filter = {image[1], 1};
    const auto& kernel = node.attribute<Ints>("kernel");
    filter.insert(filter.end(), kernel.begin(), kernel.end());
    TD_ASSIGN_OR_RETURN(const int ones, AddOnes(DType::kI8, filter));
    TD_ASSIGN_OR_RETURN(const int zero, builder_.AddNumbers(DType::kI8, {}, {0}));
    Attributes attributes = GeometryOf(node.attributes);
    attributes["groups"] = image[1];
    const auto* pads = OpContext{attributes}.Find<Ints>("pads");
    const bool is_padded = node.attribute<std::string>("padding") != "explicit" ||
                           (pads != nullptr && std::ranges::count(*pads, 0) < std::ssize(*pads));
    const bool is_even = !is_padded || node.attribute<bool>("count_pads");
    const double taps = std::reduce(kernel.begin(), kernel.end(), 1.0, std::multiplies<double>());
    TD_ASSIGN_OR_RETURN(const int sums, AddProduct("quantized_conv", attributes, x, ones, zero,
                                                   {is_even ? 1 / taps : 1}, {0}));
    if (is_even) return sums;
    // Each window has its own count of taps within the image.
    builder_.Specialize();
    image[0] = image[1] = filter[0] = 1;
    TD_ASSIGN_OR_RETURN(const int plane, AddOnes(DType::kF32, image));
    TD_ASSIGN_OR_RETURN(const int window, AddOnes(DType::kF32, filter));
    attributes["groups"] = int64_t{1};
    TD_ASSIGN_OR_RETURN(const int counts, builder_.Fold("conv", attributes, {plane, window}));
    return builder_.AddOne("divide", {}, {sums, counts});
  }

  // The levels of a float value, made with no float tensor.
  StatusOr<int> Quantize(int value, const Rounding& rounding, int depth) {
    const Node* node = builder_.Producer(value);
    if (node == nullptr || depth > kMaxDepth) return NoMatch();
    if (!rounding.clamps()) {
      Node whole = *rounding.node;
      whole.inputs[0] = whole.outputs[0] = value;
      if (const std::optional<Tabulator::Table> table = tabulator_.Apply(whole))
        return tabulator_.Add(*table);
      if (node->is("concat")) return Concat(*node, rounding, depth);
      if (node->is("interpolate")) return Interpolate(*node, rounding);
      if (node->is("preprocess")) return Preprocess(*node, rounding);
    }
    if (node->is("relu") || node->is("clip")) {
      const OpContext context = {node->attributes};
      const auto* min = context.Find<double>("min");
      const auto* max = context.Find<double>("max");
      Rounding narrower = rounding;
      if (max != nullptr) narrower.max = rounding.LevelOf(*max);
      if (min != nullptr || node->is("relu"))
        narrower.min = std::min(rounding.LevelOf(min != nullptr ? *min : 0), narrower.max);
      return Quantize(node->inputs[0], narrower, depth + 1);
    }
    if (node->is("add") || node->is("subtract") || node->is("multiply"))
      return Binary(*node, rounding);
    // A product that has other readers too would be made twice.
    if (!IsProduct(node) || node->inputs.size() != quantized::kTable || shared_.contains(value))
      return NoMatch();
    std::vector<int> inputs = node->inputs;
    for (const int index : {quantized::kScale, quantized::kOffset}) {
      std::optional<Floats> numbers = builder_.Numbers(inputs[index], kMaxNumbers);
      if (!numbers) return NoMatch();
      for (double& number : *numbers) number /= rounding.scale;
      TD_ASSIGN_OR_RETURN(inputs[index], AddVector(*numbers));
    }
    return builder_.AddOne(node->op->description.name, rounding.With(node->attributes), inputs);
  }

  StatusOr<int> Binary(const Node& node, const Rounding& rounding) {
    const std::optional<Dequantized> a = Dequantized::PerTensor(builder_, node.inputs[0]);
    const std::optional<Dequantized> b = Dequantized::PerTensor(builder_, node.inputs[1]);
    if (!a || !b) return NoMatch();
    const double first = a->scales[0] / rounding.scale;
    const double second = (node.is("subtract") ? -b->scales[0] : b->scales[0]) / rounding.scale;
    const bool multiplies = node.is("multiply");
    if (!multiplies && std::max(first, std::abs(second)) > kMostFactor) return NoMatch();
    return builder_.AddOne(
        multiplies ? "quantized_multiply" : "quantized_add",
        rounding.With(
            {{"factors", multiplies ? Floats{first * b->scales[0]} : Floats{first, second}},
             {"zero_points", Ints{a->zero_points[0], b->zero_points[0]}}}),
        {a->levels(), b->levels()});
  }

  StatusOr<int> Concat(const Node& node, const Rounding& rounding, int depth) {
    // Each value is joined once, so that nested concats take time in proportion to the graph.
    if (!joined_.insert(node.outputs[0]).second) return NoMatch();
    std::vector<int> inputs = node.inputs;
    for (int& input : inputs) {
      StatusOr<int> levels = Quantize(input, rounding, depth + 1);
      if (!levels.ok()) levels = AddOneLike(*rounding.node, input);
      TD_ASSIGN_OR_RETURN(input, std::move(levels));
    }
    return builder_.AddOne("concat", node.attributes, inputs);
  }

  // Blending levels rounds once, if the result has the same ones.
  StatusOr<int> Interpolate(const Node& node, const Rounding& rounding) {
    const std::optional<Dequantized> x = Dequantized::PerTensor(builder_, node.inputs[0]);
    if (!x || x->dtype != rounding.dtype || x->scales[0] != rounding.scale ||
        x->zero_points[0] != rounding.zero_point ||
        node.attribute<std::string>("coordinates") == "tf_crop_and_resize") {
      return NoMatch();
    }
    return AddOneLike(node, x->levels());
  }

  // A frame's floats are a function of its 256 levels, for each channel.
  StatusOr<int> Preprocess(const Node& node, const Rounding& rounding) {
    builder_.Specialize();
    TD_ASSIGN_OR_RETURN(const ImageLevels image, AddImageLevels(builder_, node));
    Floats numbers;
    for (size_t c = 0; c < image.gain.size(); ++c) {
      for (int level = 0; level < quantized::kTableSize; ++level)
        numbers.push_back(level * image.gain[c] + image.bias[c]);
    }
    Shape shape = {std::ssize(image.gain), quantized::kTableSize};
    if (image.gain.size() == 1) shape.erase(shape.begin());
    TD_ASSIGN_OR_RETURN(const int floats, builder_.AddNumbers(DType::kF32, shape, numbers));
    TD_ASSIGN_OR_RETURN(const int table, AddOneLike(*rounding.node, floats));
    return builder_.AddOne("lookup", {{"axis", image.channel_axis}}, {image.value, table});
  }

  GraphBuilder& builder_;
  Tabulator tabulator_;
  std::unordered_set<int> shared_;  // The products that several nodes read.
  std::unordered_set<int> joined_;
};

// Gives a product the table that follows it.
void FuseTable(GraphBuilder& builder, const Node& lookup) {
  const Node* product = builder.Producer(lookup.inputs[0]);
  if (!IsProduct(product) || builder.uses(lookup.inputs[0]) != 1 ||
      product->inputs.size() != quantized::kTable) {
    return;
  }
  std::vector<int> inputs = product->inputs;
  inputs.push_back(lookup.inputs[1]);
  builder.Replace(lookup, *product->op, product->attributes, inputs);
}

}  // namespace

void FuseQuantized(GraphBuilder& builder) {
  const std::vector<const Node*> nodes = builder.nodes();
  if (nodes.size() < 2 || std::ranges::none_of(nodes, [](const Node* node) {
        return node->is("quantize") || node->is("dequantize");
      })) {
    return;
  }
  Fuser fuser(builder);
  builder.Rebuild([&](const Node& node) { return fuser.Rewrite(node); });
  for (const Node* node : builder.nodes()) {
    if (node->op != nullptr && node->is("lookup")) FuseTable(builder, *node);
  }
}

}  // namespace tensord
