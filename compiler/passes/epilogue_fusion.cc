#include "compiler/passes/epilogue_fusion.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "kernels/conv/epilogue.h"

namespace tensord {
namespace {

using gemm::kBiasInput;
using gemm::kResidualInput;

constexpr int64_t kMaxChannels = int64_t{1} << 18;

const std::string& NameOf(const Node& node) { return node.op->description.name; }

// y = x * scale + shift, for each channel.
struct Affine {
  Floats scale;
  Floats shift;
};

// A conv, conv_transpose or matmul that can still take in the only node that reads it.
class Gemm {
 public:
  static std::optional<Gemm> Of(GraphBuilder& builder, int value) {
    for (const char* name : {"conv", "conv_transpose", "matmul"}) {
      const Node* node = builder.Absorbable(value, name);
      if (node == nullptr || node->attribute<std::string>("activation") != "none") continue;
      if (gemm::SumsInF32({{builder.info(node->inputs[0]), builder.info(node->inputs[1])}}))
        return Gemm(builder, *node);
    }
    return std::nullopt;
  }

  // Each tries to fuse `last`, the reader, into the GEMM, and returns whether it did.
  bool TakeActivation(const Node& last) {
    const std::string name = NameOf(last);
    if (name == "gelu" && last.attribute<bool>("approximate")) return false;
    node_.attributes["activation"] = name;
    for (const char* setting : {"min", "max", "alpha"}) {
      node_.attributes.erase(setting);
      if (last.attributes.contains(setting))
        node_.attributes[setting] = last.attributes.at(setting);
    }
    return Replace(last);
  }

  bool TakeBatchNorm(const Node& last) {
    if (axis_ != 1 || !MayWorkOnChannels()) return false;
    Floats given[4];  // The scale, the bias, the mean and the variance.
    for (int i = 0; i < 4; ++i) {
      given[i] = builder_.Numbers(last.inputs[1 + i], kMaxChannels).value_or(Floats());
      if (std::ssize(given[i]) != channels_) return false;
    }
    Affine affine = {given[0], given[1]};
    for (int64_t i = 0; i < channels_; ++i) {
      affine.scale[i] /= std::sqrt(given[3][i] + last.attribute<double>("epsilon"));
      affine.shift[i] -= given[2][i] * affine.scale[i];
    }
    return TakeAffine(last, affine);
  }

  // `last` adds, subtracts, multiplies by or divides by `operand`.
  bool TakeConstant(const Node& last, int operand) {
    if (builder_.constant(operand) == nullptr || !MayWorkOnChannels()) return false;
    std::optional<Floats> numbers = ForEachChannel(operand);
    if (!numbers) return false;
    const std::string& name = NameOf(last);
    for (double& number : *numbers)
      number = name == "subtract" ? -number : name == "divide" ? 1 / number : number;
    return TakeAffine(last, name == "add" || name == "subtract"
                                ? Affine{Floats(channels_, 1), *numbers}
                                : Affine{*numbers, Floats(channels_)});
  }

  bool TakeAddend(const Node& last, int addend) {
    // ONNX's results for 16-bit attention have the scores rounded before the mask is added.
    if (is_matmul_ && dtype_ != DType::kF32) return false;
    if (node_.inputs.size() > kResidualInput) return false;
    if (node_.inputs.size() == kBiasInput && !is_matmul_) {
      if (!MayWorkOnChannels()) return false;
      const StatusOr<int> zeros = AddBias(Floats(channels_));
      if (!zeros.ok()) return false;
      node_.inputs.push_back(*zeros);
    }
    node_.inputs.push_back(addend);
    return Replace(last);
  }

 private:
  Gemm(GraphBuilder& builder, const Node& node)
      : builder_(builder),
        node_(node),
        is_matmul_(NameOf(node) == "matmul"),
        dtype_(builder.info(node.outputs[0]).dtype()),
        rank_(builder.info(node.outputs[0]).rank()) {
    if (is_matmul_ && builder.info(node.inputs[1]).rank() == 1) return;
    axis_ = is_matmul_ ? rank_ - 1 : 1;
    channels_ = builder.info(node.outputs[0]).shape()[axis_];
  }

  bool Replace(const Node& last) {
    return builder_.Replace(last, *node_.op, node_.attributes, node_.inputs);
  }

  bool MayWorkOnChannels() {
    return channels_ <= kMaxChannels && builder_.Spend(channels_ * int64_t{sizeof(double)});
  }

  // The values of a constant that, broadcast to the output, varies only with the channel.
  std::optional<Floats> ForEachChannel(int value) const {
    const TensorInfo& info = builder_.info(value);
    if (channels_ == 0 || info.rank() > rank_) return std::nullopt;
    std::optional<Floats> numbers = builder_.Numbers(value, channels_);
    if (!numbers) return std::nullopt;
    if (numbers->size() == 1) return Floats(channels_, numbers->front());
    const int axis = axis_ - (rank_ - info.rank());
    if (axis < 0 || info.shape()[axis] != channels_ || numbers->empty()) return std::nullopt;
    return numbers;
  }

  std::optional<Floats> Bias() const {
    if (node_.inputs.size() <= kBiasInput) return Floats(channels_);
    const int bias = node_.inputs[kBiasInput];
    return is_matmul_ ? ForEachChannel(bias) : builder_.Numbers(bias, channels_);
  }

  StatusOr<int> Cast(int value, DType dtype) {
    if (builder_.info(value).dtype() == dtype) return value;
    return builder_.Fold("cast", {{"dtype", std::string(DTypeName(dtype))}}, {value});
  }

  StatusOr<int> AddBias(const Floats& values) {
    return builder_.AddNumbers(dtype_, {channels_}, values);
  }

  StatusOr<int> ScaleWeights(const Floats& scale) {
    const Shape given = builder_.info(node_.inputs[1]).shape();
    Shape shape(given.size(), 1);
    Floats factors = scale;
    if (NameOf(node_) == "conv_transpose") {
      // The weights are [input channel, output channel of its group, ...].
      std::copy_n(given.begin(), 2, shape.begin());
      const int64_t group_in = given[0] / node_.attribute<int64_t>("groups");
      factors.clear();
      for (int64_t in = 0; in < given[0]; ++in) {
        const auto first = scale.begin() + in / group_in * given[1];
        factors.insert(factors.end(), first, first + given[1]);
      }
    } else {
      (is_matmul_ ? shape.back() : shape.front()) = channels_;
    }
    TD_ASSIGN_OR_RETURN(const int factor, builder_.AddNumbers(DType::kF32, shape, factors));
    TD_ASSIGN_OR_RETURN(const int weights, Cast(node_.inputs[1], DType::kF32));
    TD_ASSIGN_OR_RETURN(const int scaled, builder_.Fold("multiply", {}, {weights, factor}));
    return Cast(scaled, dtype_);
  }

  bool TakeAffine(const Node& last, const Affine& affine) {
    std::optional<Floats> bias = Bias();
    const auto is_finite = [](double x) { return std::isfinite(static_cast<float>(x)); };
    if (channels_ == 0 || !bias || !std::ranges::all_of(affine.scale, is_finite)) return false;
    if (std::ranges::count(affine.scale, 1) != channels_) {
      const Constant* weights = builder_.constant(node_.inputs[1]);
      // Scaled weights could overflow f16, or vanish in it.
      if (dtype_ == DType::kF16 || weights == nullptr ||
          builder_.info(node_.inputs[1]).dense_size() > weights->size() ||
          node_.inputs.size() > kResidualInput) {
        return false;
      }
      const StatusOr<int> scaled = ScaleWeights(affine.scale);
      if (!scaled.ok()) return false;
      node_.inputs[1] = *scaled;
    }
    for (int64_t i = 0; i < channels_; ++i)
      (*bias)[i] = (*bias)[i] * affine.scale[i] + affine.shift[i];
    const StatusOr<int> shifted = AddBias(*bias);
    if (!shifted.ok()) return false;
    if (node_.inputs.size() == kBiasInput) node_.inputs.emplace_back();
    node_.inputs[kBiasInput] = *shifted;
    return Replace(last);
  }

  GraphBuilder& builder_;
  Node node_;  // A copy, which becomes the replacement.
  bool is_matmul_;
  DType dtype_;
  int rank_;
  int axis_ = -1;  // The output's channel axis. A matmul with a vector has none.
  int64_t channels_ = 0;
};

void AbsorbPad(GraphBuilder& builder, const Node& conv) {
  const Node* pad = builder.Absorbable(conv.inputs[0], "pad");
  if (pad == nullptr || pad->attribute<std::string>("mode") != "constant" ||
      pad->attribute<double>("value") != 0 ||
      conv.attribute<std::string>("padding") != "explicit") {
    return;
  }
  const int rank = builder.info(conv.inputs[0]).rank();
  Attributes attributes = conv.attributes;
  Ints& pads = std::get<Ints>(attributes.try_emplace("pads", Ints()).first->second);
  pads.resize(int64_t{2} * (rank - 2));
  const Ints& more = pad->attribute<Ints>("pads");
  const int64_t count = std::ssize(more) / 2;
  for (int64_t i = 0; i < std::ssize(more); ++i) {
    if (more[i] == 0) continue;
    int64_t axis = i % count;
    if (pad->attributes.contains("axes")) axis = (pad->attribute<Ints>("axes")[axis] + rank) % rank;
    if (more[i] < 0 || axis < 2) return;
    pads[i / count * (rank - 2) + axis - 2] += more[i];
  }
  std::vector<int> inputs = conv.inputs;
  inputs[0] = pad->inputs[0];
  builder.Guard(*pad);
  builder.Replace(conv, *conv.op, attributes, inputs);
}

void AbsorbArithmetic(GraphBuilder& builder, const Node& node) {
  const bool adds = NameOf(node) == "add";
  const int sides = adds || NameOf(node) == "multiply" ? 2 : 1;
  for (int side = 0; side < sides; ++side) {
    const int other = node.inputs[1 - side];
    if (builder.info(node.inputs[side]).dtype() != builder.info(node.outputs[0]).dtype()) continue;
    // A failed attempt may have changed the copy, so each starts anew.
    if (auto product = Gemm::Of(builder, node.inputs[side]);
        product && product->TakeConstant(node, other)) {
      return;
    }
    if (auto product = Gemm::Of(builder, node.inputs[side]);
        adds && product && product->TakeAddend(node, other)) {
      return;
    }
  }
}

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

}  // namespace

void FuseEpilogues(GraphBuilder& builder) {
  // A fused node takes the place of the last node that it replaced, so the next reader finds it and
  // can be fused in turn.
  for (const Node* node : builder.nodes()) {
    if (node->op == nullptr) continue;
    const std::string& name = NameOf(*node);
    if (name == "conv") {
      AbsorbPad(builder, *node);
    } else if (IsOneOf(name, {"add", "subtract", "multiply", "divide"})) {
      AbsorbArithmetic(builder, *node);
    } else if (IsOneOf(name, {"batch_norm", "relu", "clip", "leaky_relu", "silu", "hard_swish",
                              "sigmoid", "gelu"})) {
      std::optional<Gemm> product = Gemm::Of(builder, node->inputs[0]);
      if (!product) continue;
      name == "batch_norm" ? product->TakeBatchNorm(*node) : product->TakeActivation(*node);
    }
  }
}

}  // namespace tensord
