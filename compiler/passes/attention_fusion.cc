#include "compiler/passes/attention_fusion.h"

#include <cmath>

namespace tensord {
namespace {

// Works back from the second product. Each Take method steps over one kind of node, if it is there.
class Matcher {
 public:
  explicit Matcher(GraphBuilder& builder) : builder_(builder) {}

  void Fuse(const Node& last) {
    if (!IsPlainProduct(&last)) return;
    const Node* softmax = TakeNanGuard(last.inputs[0]);
    if (softmax == nullptr) return;
    const int rank = builder_.info(softmax->inputs[0]).rank();
    if ((softmax->attribute<int64_t>("axis") + rank) % rank != rank - 1) return;
    // Either side of an addition may be the scores.
    if (const Node* sum = builder_.Absorbable(softmax->inputs[0], "add")) {
      if (FuseScores(last, sum->inputs[0], sum->inputs[1])) return;
      FuseScores(last, sum->inputs[1], sum->inputs[0]);
    } else {
      FuseScores(last, softmax->inputs[0], -1);
    }
  }

 private:
  bool IsPlainProduct(const Node* node) const {
    return node != nullptr && node->op != nullptr && node->is("matmul") &&
           node->inputs.size() == 2 && node->attribute<std::string>("activation") == "none" &&
           builder_.info(node->inputs[0]).rank() >= 2 && builder_.info(node->inputs[1]).rank() >= 2;
  }

  // The number of an f32 constant that has one, and no more axes than `like`.
  std::optional<double> Scalar(int value, int like) const {
    const TensorInfo& info = builder_.info(value);
    if (info.dtype() != DType::kF32 || info.rank() > builder_.info(like).rank())
      return std::nullopt;
    const std::optional<Floats> numbers = builder_.Numbers(value, 1);
    return numbers && !numbers->empty() ? std::optional(numbers->front()) : std::nullopt;
  }

  // The softmax that gives `weights`, perhaps by way of select(is_nan(p), 0, p); or null.
  const Node* TakeNanGuard(int weights) {
    const Node* select = builder_.Absorbable(weights, "select");
    if (select == nullptr) return builder_.Absorbable(weights, "softmax");
    const int guarded = select->inputs[2];
    const Node* test = builder_.Absorbable(select->inputs[0], "is_nan");
    const Node* softmax = builder_.Producer(guarded);
    zeros_nan_ = true;
    return test != nullptr && test->inputs[0] == guarded && builder_.uses(guarded) == 2 &&
                   softmax != nullptr && softmax->is("softmax") &&
                   Scalar(select->inputs[1], guarded) == 0
               ? softmax
               : nullptr;
  }

  void TakeMask(int& scores, std::vector<int>& masks, Attributes& attributes) const {
    const Node* select = builder_.Absorbable(scores, "select");
    for (int side = 1; select != nullptr && side <= 2; ++side) {
      const std::optional<double> fill = Scalar(select->inputs[3 - side], select->inputs[side]);
      if (!fill) continue;
      attributes["fill"] = *fill;
      attributes["inverted_mask"] = side == 2;
      masks.insert(masks.begin(), select->inputs[0]);
      scores = select->inputs[side];
      return;
    }
  }

  void TakeFactors(int& value, double& scale) const {
    while (const Node* node = builder_.uses(value) == 1 ? builder_.Producer(value) : nullptr) {
      const bool divides = node->is("divide");
      if (!divides && !node->is("multiply")) return;
      const int side = !divides && builder_.constant(node->inputs[0]) != nullptr ? 1 : 0;
      const std::optional<double> factor = Scalar(node->inputs[1 - side], node->inputs[side]);
      if (!factor ||
          !std::isnormal(static_cast<float>(divides ? scale / *factor : scale * *factor)))
        return;
      scale = divides ? scale / *factor : scale * *factor;
      value = node->inputs[side];
    }
  }

  bool FuseScores(const Node& last, int scores, int bias) {
    Attributes attributes = {{"transposed_keys", true}, {"zero_nan", zeros_nan_}};
    std::vector<int> masks;
    if (bias >= 0) masks.push_back(bias);
    TakeMask(scores, masks, attributes);
    double scale = 1;
    TakeFactors(scores, scale);
    const Node* first = builder_.Absorbable(scores, "matmul");
    // A product by constants is a layer of a network, whose weights are packed once.
    if (!IsPlainProduct(first) || builder_.constant(first->inputs[1]) != nullptr ||
        builder_.constant(last.inputs[1]) != nullptr) {
      return false;
    }
    std::vector<int> inputs = first->inputs;
    for (int& input : inputs) TakeFactors(input, scale);
    attributes["scale"] = scale;
    inputs.push_back(last.inputs[1]);
    inputs.insert(inputs.end(), masks.begin(), masks.end());
    return builder_.Replace(last, "attention", attributes, inputs);
  }

  GraphBuilder& builder_;
  bool zeros_nan_ = false;
};

}  // namespace

void FuseAttention(GraphBuilder& builder) {
  for (const Node* node : builder.nodes()) Matcher(builder).Fuse(*node);
}

}  // namespace tensord
