#include "compiler/passes/image_fusion.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/errors.h"
#include "kernels/image/steps.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

constexpr int kChannelRole = 3;

StatusOr<std::vector<TensorInfo>> InferFused(const OpContext& context) {
  TD_RETURN_IF_ERROR(image::Preprocess(context).status());
  TD_ASSIGN_OR_RETURN(const TensorInfo output,
                      TensorInfo::Dense(context.Get<bool>("floats") ? DType::kF32 : DType::kU8,
                                        context.Get<Ints>("shape")));
  return std::vector{output};
}

std::vector<image::Job> FusedJobs(const OpContext& context) {
  image::Job job = *image::Preprocess(context);
  for (int64_t i = 0; i < job.channels; ++i) {
    const int64_t c = context.Get<std::string>("order") == "bgr" ? 2 - i : i;
    job.gain[c] = static_cast<float>(context.Get<Floats>("gain")[i]);
    job.bias[c] = static_cast<float>(context.Get<Floats>("bias")[i]);
  }
  AimAt(context, context.Get<Ints>("axes"), job);
  return {job};
}

// preprocess, with an output of either type and any order of axes.
const Operator& FusedOperator() {
  static const Operator& fused = *new Operator([] {
    using enum AttributeType;
    OperatorDescription description = (*FindOperator("preprocess"))->description;
    description.attributes.insert(description.attributes.end(), {{"floats", kBool},
                                                                 {"shape", kInts},
                                                                 {"axes", kInts},
                                                                 {"gain", kFloats},
                                                                 {"bias", kFloats}});
    return image::JobOperator(std::move(description), InferFused, FusedJobs);
  }());
  return fused;
}

// Nodes that follow one another, as the attributes of the fused operator.
class ImagePipeline {
 public:
  explicit ImagePipeline(const GraphBuilder& builder) : builder_(builder) {}

  // These two return whether the node has become part of the chain.
  bool Start(const Node& node) {
    const std::string& name = node.op->description.name;
    if (name == "preprocess") return StartPreprocess(node);
    if (name != "convert_color" && name != "resize" && name != "letterbox") return false;
    const TensorInfo& output = builder_.info(node.outputs[0]);
    const StatusOr<std::string> plain = image::PlainFormat(output);
    if (output.dtype() != DType::kU8 || output.channels() > 1 || !plain.ok()) return false;
    std::string order = *plain;
    if (name == "convert_color") {
      attributes_ = node.attributes;
      order = std::get<std::string>(attributes_.extract("to").mapped());
    } else if (!TakeResize(node)) {
      return false;
    }
    if (order != "rgb" && order != "bgr" && order != "grey") return false;
    attributes_["order"] = order;
    axes_ = output.rank() == 4 ? Ints{0, 1, 2, 3} : Ints{-1, 0, 1, output.rank() == 3 ? 2 : -1};
    gain_.assign(order == "grey" ? 1 : 3, 1);
    bias_.assign(gain_.size(), 0);
    value_ = node.outputs[0];
    return true;
  }

  bool Extend(const Node& node) {
    if (node.outputs.size() != 1 || !Take(node)) return false;
    value_ = node.outputs[0];
    return true;
  }

  int value() const { return value_; }

  Attributes attributes() const {
    Attributes all = attributes_;
    all.insert({{"floats", is_float()},
                {"shape", builder_.info(value_).shape()},
                {"axes", axes_},
                {"gain", gain_},
                {"bias", bias_}});
    return all;
  }

 private:
  bool is_float() const { return builder_.info(value_).dtype() == DType::kF32; }

  bool StartPreprocess(const Node& node) {
    if (node.op == &FusedOperator()) return false;
    attributes_ = node.attributes;
    value_ = node.outputs[0];
    is_image_ = false;
    axes_ = attributes_["layout"] == Attribute("nhwc") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3, 1};
    const double white = *image::WhiteOf(attributes_);
    const auto mean = std::get<Floats>(attributes_.extract("mean").mapped());
    const auto deviation = std::get<Floats>(attributes_.extract("deviation").mapped());
    for (int64_t c = 0; c < builder_.info(value_).shape()[axes_[kChannelRole]]; ++c) {
      gain_.push_back(white / (255 * deviation[c % deviation.size()]));
      bias_.push_back(-mean[c % mean.size()] / deviation[c % deviation.size()]);
    }
    return true;
  }

  bool Take(const Node& node) {
    const std::string& name = node.op->description.name;
    if (name == "convert_color") return is_image_ && TakeSwap(node);
    if (name == "crop") return is_image_ && TakeCrop(node);
    if (name == "resize" || name == "letterbox") return is_image_ && TakeResize(node);
    if (name == "cast") {
      const TensorInfo& output = builder_.info(node.outputs[0]);
      is_image_ = false;
      return output.dtype() == DType::kF32 && !output.quantization();
    }
    if (name == "add" || name == "subtract" || name == "multiply" || name == "divide")
      return is_float() && TakeArithmetic(name, node);
    return node.op->view && node.inputs.size() == 1 && TakeView(node);
  }

  bool TakeResize(const Node& node) {
    if (attributes_.contains("fit") || node.attributes.at("mode") == Attribute("area"))
      return false;
    attributes_.insert(node.attributes.begin(), node.attributes.end());
    attributes_["fit"] = node.op->description.name == "letterbox" ? "letterbox" : "stretch";
    return true;
  }

  bool TakeCrop(const Node& node) {
    if (attributes_.contains("fit") || attributes_.contains("region")) return false;
    Ints region;
    for (const char* name : {"left", "top", "width", "height"})
      region.push_back(std::get<int64_t>(node.attributes.at(name)));
    attributes_["region"] = region;
    return true;
  }

  bool TakeSwap(const Node& node) {
    const auto& from = std::get<std::string>(node.attributes.at("format"));
    const auto& to = std::get<std::string>(node.attributes.at("to"));
    if (!(from == "rgb" && to == "bgr") && !(from == "bgr" && to == "rgb")) return false;
    ReverseChannels();
    return true;
  }

  void ReverseChannels() {
    attributes_["order"] = attributes_["order"] == Attribute("rgb") ? "bgr" : "rgb";
    std::ranges::reverse(gain_);
    std::ranges::reverse(bias_);
  }

  // Takes in a node that only reorders axes or reverses the channels. Each axis longer than 1 must
  // stay whole, and is recognized in the view by its stride.
  bool TakeView(const Node& node) {
    const TensorInfo& input = builder_.info(value_);
    const std::optional<TensorInfo> view =
        node.op->view({node.attributes, {&input, 1}, {&builder_.info(node.outputs[0]), 1}}, 0);
    if (!view || view->num_elements() != input.num_elements() || view->channels() > 1) return false;
    Ints axes(axes_.size(), -1);
    bool reverses = false;
    for (int role = 0; role < std::ssize(axes); ++role) {
      if (axes_[role] < 0 || input.shape()[axes_[role]] == 1) continue;
      const int64_t stride = input.strides()[axes_[role]];
      for (int axis = 0; axis < view->rank(); ++axis) {
        if (view->shape()[axis] != input.shape()[axes_[role]]) continue;
        const bool reversed = role == kChannelRole && view->strides()[axis] == -stride;
        if (reversed || view->strides()[axis] == stride) axes[role] = axis;
        reverses |= reversed;
      }
      if (axes[role] < 0) return false;
    }
    if (reverses) ReverseChannels();
    is_image_ = is_image_ && view->shape() == input.shape() && KeepsAxes(axes);
    if (!is_image_) axes_ = axes;
    return true;
  }

  bool KeepsAxes(const Ints& axes) const {
    return std::ranges::equal(axes, axes_, [](int64_t a, int64_t b) { return a < 0 || a == b; });
  }

  bool TakeArithmetic(std::string_view name, const Node& node) {
    const bool is_first = node.inputs[0] == value_;
    const int other = node.inputs[is_first ? 1 : 0];
    const std::optional<Floats> numbers = builder_.Numbers(other, std::ssize(gain_));
    if (!numbers || numbers->empty() || (name == "divide" && !is_first)) return false;
    // Shapes broadcast from their ends.
    const TensorInfo& input = builder_.info(value_);
    const Shape& shape = builder_.info(other).shape();
    const int64_t channel_axis = axes_[kChannelRole] + std::ssize(shape) - input.rank();
    if (numbers->size() > 1 &&
        (numbers->size() != gain_.size() || channel_axis < 0 || shape[channel_axis] == 1)) {
      return false;
    }
    Floats gain = gain_;
    Floats bias = bias_;
    for (size_t c = 0; c < gain.size(); ++c) {
      const double number = (*numbers)[c % numbers->size()];
      const double factor = name == "multiply"                ? number
                            : name == "divide"                ? 1 / number
                            : name == "subtract" && !is_first ? -1
                                                              : 1;
      const double term = name == "add" ? number : name == "subtract" ? -factor * number : 0;
      gain[c] *= factor;
      bias[c] = bias[c] * factor + term;
      // If the arithmetic might overflow, it stays unfused, so that it overflows just as written.
      if (!(std::abs(gain[c]) + std::abs(bias[c]) < 1e30)) return false;
    }
    gain_ = std::move(gain);
    bias_ = std::move(bias);
    for (int64_t& axis : axes_) {
      if (axis >= 0) axis += builder_.info(node.outputs[0]).rank() - input.rank();
    }
    return true;
  }

  const GraphBuilder& builder_;
  Attributes attributes_;
  int value_ = -1;
  bool is_image_ = true;  // Whether the value is u8, with its axes as an image has them.
  Ints axes_;             // As AimAt takes them.
  Floats gain_;           // For each channel of the value.
  Floats bias_;
};

}  // namespace

StatusOr<ImageLevels> AddImageLevels(GraphBuilder& builder, const Node& preprocess) {
  ImagePipeline plain(builder);
  Attributes attributes = plain.Start(preprocess) ? plain.attributes() : preprocess.attributes;
  ImageLevels levels = {.channel_axis = std::get<Ints>(attributes["axes"])[kChannelRole],
                        .gain = std::get<Floats>(attributes["gain"]),
                        .bias = std::get<Floats>(attributes["bias"])};
  attributes["floats"] = false;
  attributes["gain"] = Floats(levels.gain.size(), 1);
  attributes["bias"] = Floats(levels.gain.size(), 0);
  TD_ASSIGN_OR_RETURN(const std::vector<int> outputs,
                      builder.Add(FusedOperator(), attributes, preprocess.inputs));
  levels.value = outputs[0];
  return levels;
}

void FuseImageNodes(GraphBuilder& builder) {
  std::unordered_map<int, const Node*> readers;
  for (const Node* node : builder.nodes()) {
    for (const int value : node->inputs) readers[value] = node;
  }
  for (const Node* first : builder.nodes()) {
    ImagePipeline chain(builder);
    if (first->op == nullptr || !chain.Start(*first)) continue;
    const Node* last = first;
    while (builder.uses(chain.value()) == 1) {
      const auto reader = readers.find(chain.value());
      if (reader == readers.end() || !chain.Extend(*reader->second)) break;
      last = reader->second;
    }
    if (last == first) continue;
    builder.Specialize();
    builder.Replace(*last, FusedOperator(), chain.attributes(), first->inputs);
  }
}

}  // namespace tensord
