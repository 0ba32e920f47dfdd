// Converters for the losses, with which a model scores given labels.
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

// `logs` are log-probabilities [N, C, ...].
Value Loss(Node& n, Builder& b, Value logs) {
  const Value zero = b.Scalar(0, logs->dtype);
  Value labels = b.Cast(n.Input(1), DType::kI64);
  Value is_ignored = b.Scalar(0, DType::kBool);
  if (n.Has("ignore_index")) {
    is_ignored = b.Op("equal", {labels, b.List({n.Int("ignore_index")})});
    labels = b.Op("select", {is_ignored, b.Scalar(0, DType::kI64), labels});
  }
  const Value given = Widen(b, n.Optional(2));
  const Value weights = given != nullptr ? b.Op("gather", {given, labels})
                                         : Expand(b, b.Scalar(1, logs->dtype), ShapeOf(b, labels));
  const Value chosen =
      b.Op("squeeze", {b.Op("gather_elements", {logs, Unsqueeze(b, labels, 1)}, {{"axis", 1}})},
           {{"axis", Ints{1}}});
  Value loss =
      b.Op("select", {is_ignored, zero, b.Op("multiply", {b.Op("negative", {chosen}), weights})});
  const std::string reduction = n.Choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = b.Op("sum", {loss});
  if (reduction == "mean")
    loss = b.Op("divide", {loss, b.Op("sum", {b.Op("select", {is_ignored, zero, weights})})});
  return b.Cast(loss, n.Input(0)->dtype);
}

Values NegativeLogLikelihoodLoss(Node& n, Builder& b, const char* /*op*/) {
  return {Loss(n, b, Widen(b, n.Input(0)))};
}

Values SoftmaxCrossEntropyLoss(Node& n, Builder& b, const char* op) {
  const Value logs = b.Op(op, {Widen(b, n.Input(0))}, {{"axis", 1}});
  return {Loss(n, b, logs), b.Cast(logs, n.Input(0)->dtype)};
}

constexpr Converter kConverters[] = {
    {"NegativeLogLikelihoodLoss", NegativeLogLikelihoodLoss},
    {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropyLoss, "log_softmax"},
};

}  // namespace

std::span<const Converter> LossConverters() { return kConverters; }

}  // namespace tensord::importer
