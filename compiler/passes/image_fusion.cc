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

StatusOr<std::vector<TensorInfo>> InferFused(const Call& call) {
  TD_RETURN_IF_ERROR(image::Preprocess(call).status());
  TD_ASSIGN_OR_RETURN(const TensorInfo output,
                      TensorInfo::Dense(call.Get<bool>("floats") ? DType::kF32 : DType::kU8,
                                        call.Get<Ints>("shape")));
  return std::vector{output};
}

std::vector<image::Job> FusedJobs(const Call& call) {
  image::Job job = *image::Preprocess(call);
  for (int64_t i = 0; i < job.channels; ++i) {
    const int64_t c = call.Get<std::string>("order") == "bgr" ? 2 - i : i;
    job.gain[c] = static_cast<float>(call.Get<Floats>("gain")[i]);
    job.bias[c] = static_cast<float>(call.Get<Floats>("bias")[i]);
  }
  AimAt(call, call.Get<Ints>("axes"), job);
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

// Steps that follow one another, as the attributes of the fused operator.
class Chain {
 public:
  explicit Chain(const Draft& draft) : draft_(draft) {}

  // These two return whether the step has become part of the chain.
  bool Start(const Step& step) {
    const std::string& name = step.op->description.name;
    if (name == "preprocess") return StartPreprocess(step);
    if (name != "convert_color" && name != "resize" && name != "letterbox") return false;
    const TensorInfo& output = draft_.info(step.outputs[0]);
    const StatusOr<std::string> plain = image::PlainFormat(output);
    if (output.dtype() != DType::kU8 || output.channels() > 1 || !plain.ok()) return false;
    std::string order = *plain;
    if (name == "convert_color") {
      attributes_ = step.attributes;
      order = std::get<std::string>(attributes_.extract("to").mapped());
    } else if (!TakeResize(step)) {
      return false;
    }
    if (order != "rgb" && order != "bgr" && order != "grey") return false;
    attributes_["order"] = order;
    axes_ = output.rank() == 4 ? Ints{0, 1, 2, 3} : Ints{-1, 0, 1, output.rank() == 3 ? 2 : -1};
    gain_.assign(order == "grey" ? 1 : 3, 1);
    bias_.assign(gain_.size(), 0);
    value_ = step.outputs[0];
    return true;
  }

  bool Extend(const Step& step) {
    if (step.outputs.size() != 1 || !Take(step)) return false;
    value_ = step.outputs[0];
    return true;
  }

  int value() const { return value_; }

  Attributes attributes() const {
    Attributes all = attributes_;
    all.insert({{"floats", is_float()},
                {"shape", draft_.info(value_).shape()},
                {"axes", axes_},
                {"gain", gain_},
                {"bias", bias_}});
    return all;
  }

 private:
  bool is_float() const { return draft_.info(value_).dtype() == DType::kF32; }

  bool StartPreprocess(const Step& step) {
    if (step.op == &FusedOperator()) return false;
    attributes_ = step.attributes;
    value_ = step.outputs[0];
    is_image_ = false;
    axes_ = attributes_["layout"] == Attribute("nhwc") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3, 1};
    const double white = *image::WhiteOf(attributes_);
    const auto mean = std::get<Floats>(attributes_.extract("mean").mapped());
    const auto deviation = std::get<Floats>(attributes_.extract("deviation").mapped());
    for (int64_t c = 0; c < draft_.info(value_).shape()[axes_[kChannelRole]]; ++c) {
      gain_.push_back(white / (255 * deviation[c % deviation.size()]));
      bias_.push_back(-mean[c % mean.size()] / deviation[c % deviation.size()]);
    }
    return true;
  }

  bool Take(const Step& step) {
    const std::string& name = step.op->description.name;
    if (name == "convert_color") return is_image_ && TakeSwap(step);
    if (name == "crop") return is_image_ && TakeCrop(step);
    if (name == "resize" || name == "letterbox") return is_image_ && TakeResize(step);
    if (name == "cast") {
      const TensorInfo& output = draft_.info(step.outputs[0]);
      is_image_ = false;
      return output.dtype() == DType::kF32 && !output.quantization();
    }
    if (name == "add" || name == "subtract" || name == "multiply" || name == "divide")
      return is_float() && TakeArithmetic(name, step);
    return step.op->view && step.inputs.size() == 1 && TakeView(step);
  }

  bool TakeResize(const Step& step) {
    if (attributes_.contains("fit") || step.attributes.at("mode") == Attribute("area"))
      return false;
    attributes_.insert(step.attributes.begin(), step.attributes.end());
    attributes_["fit"] = step.op->description.name == "letterbox" ? "letterbox" : "stretch";
    return true;
  }

  bool TakeCrop(const Step& step) {
    if (attributes_.contains("fit") || attributes_.contains("region")) return false;
    Ints region;
    for (const char* name : {"left", "top", "width", "height"})
      region.push_back(std::get<int64_t>(step.attributes.at(name)));
    attributes_["region"] = region;
    return true;
  }

  bool TakeSwap(const Step& step) {
    const auto& from = std::get<std::string>(step.attributes.at("format"));
    const auto& to = std::get<std::string>(step.attributes.at("to"));
    if (!(from == "rgb" && to == "bgr") && !(from == "bgr" && to == "rgb")) return false;
    ReverseChannels();
    return true;
  }

  void ReverseChannels() {
    attributes_["order"] = attributes_["order"] == Attribute("rgb") ? "bgr" : "rgb";
    std::ranges::reverse(gain_);
    std::ranges::reverse(bias_);
  }

  // Each axis that moves must stay whole, and is known by its stride.
  bool TakeView(const Step& step) {
    const TensorInfo& input = draft_.info(value_);
    const std::optional<TensorInfo> view =
        step.op->view({step.attributes, {&input, 1}, {&draft_.info(step.outputs[0]), 1}}, 0);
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

  bool TakeArithmetic(std::string_view name, const Step& step) {
    const bool is_first = step.inputs[0] == value_;
    const int other = step.inputs[is_first ? 1 : 0];
    const std::optional<Floats> numbers = draft_.Numbers(other, std::ssize(gain_));
    if (!numbers || numbers->empty() || (name == "divide" && !is_first)) return false;
    // Shapes broadcast from their ends.
    const TensorInfo& input = draft_.info(value_);
    const Shape& shape = draft_.info(other).shape();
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
      // Where the steps might overflow, they must do so as they stand.
      if (!(std::abs(gain[c]) + std::abs(bias[c]) < 1e30)) return false;
    }
    gain_ = std::move(gain);
    bias_ = std::move(bias);
    for (int64_t& axis : axes_) {
      if (axis >= 0) axis += draft_.info(step.outputs[0]).rank() - input.rank();
    }
    return true;
  }

  const Draft& draft_;
  Attributes attributes_;
  int value_ = -1;
  bool is_image_ = true;  // Whether the value is u8, with its axes as an image has them.
  Ints axes_;             // As AimAt takes them.
  Floats gain_;           // For each channel of the value.
  Floats bias_;
};

}  // namespace

void FuseImageSteps(Draft& draft) {
  std::unordered_map<int, const Step*> readers;
  for (const Step* step : draft.steps()) {
    for (const int value : step->inputs) readers[value] = step;
  }
  for (const Step* first : draft.steps()) {
    Chain chain(draft);
    if (first->op == nullptr || !chain.Start(*first)) continue;
    const Step* last = first;
    while (draft.uses(chain.value()) == 1) {
      const auto reader = readers.find(chain.value());
      if (reader == readers.end() || !chain.Extend(*reader->second)) break;
      last = reader->second;
    }
    if (last != first) draft.Replace(*last, FusedOperator(), chain.attributes(), first->inputs);
  }
}

}  // namespace tensord
