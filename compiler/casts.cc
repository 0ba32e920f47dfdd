#include "compiler/casts.h"

#include <algorithm>

#include "kernels/base/promotion.h"
#include "kernels/base/validation.h"
#include "kernels/elementwise/expr.h"

namespace tensord {
namespace {

bool IsPlain(const TensorInfo& input) {
  return !input.quantization() && input.dtype() != DType::kComplex64;
}

}  // namespace

std::vector<DType> RequiredInputTypes(const Operator& op, const OpContext& context) {
  if (context.inputs.empty() || !std::ranges::all_of(context.inputs, IsPlain)) return {};
  const std::string& name = op.description.name;
  DType dtype = context.inputs[0].dtype();
  if (name == "concat") {
    // Promotion is not associative, and NumPy takes a float first.
    const auto real = std::ranges::find_if(context.inputs, IsFloat, &TensorInfo::dtype);
    if (real != context.inputs.end()) dtype = real->dtype();
    for (const TensorInfo& input : context.inputs) dtype = Promote(dtype, input.dtype());
  } else if (IsFloat(dtype) && (name == "sum" || name == "prod" || name == "sum_square")) {
    const auto* wanted = context.Find<std::string>("dtype");
    if (wanted == nullptr || !IsInteger(*ParseDType(*wanted))) return {};
    // The integer total wraps, so each float is converted to the widest integer, where it saturates
    // as late as possible.
    dtype = DType::kI64;
  } else {
    return {};
  }
  return std::vector(context.inputs.size(), dtype);
}

std::vector<DType> PromotedInputTypes(const Operator& op, const OpContext& context) {
  // quantize and dequantize convert their inputs as part of their arithmetic, and not by promotion.
  if (!op.expr || op.description.name.ends_with("quantize")) return {};
  const auto is_usual = [&](const TensorInfo& input) {
    return IsFloat(input.dtype()) && input.dtype() == context.inputs[0].dtype();
  };
  if (std::ranges::all_of(context.inputs, is_usual) && !context.attributes.contains("dtype"))
    return {};
  if (!InferOutputs(op, context.attributes, context.inputs).ok()) return {};

  const expr::Expr expr = op.expr(context);
  std::vector<DType> types(context.inputs.size());
  for (int i = 0; i <= expr.last(); ++i) {
    const expr::ExprNode& expr_node = expr.nodes[i];
    if (expr_node.code != expr::Opcode::kInput) continue;
    const auto reads = [i](const expr::ExprNode& other) {
      return std::ranges::count(other.args, i) > 0;
    };
    const auto reader = std::ranges::find_if(expr.nodes, reads);
    const bool converted = reader->code == expr::Opcode::kCast && &*reader != &expr.nodes.back() &&
                           std::ranges::count_if(expr.nodes, reads) == 1;
    types[expr_node.input] = converted ? reader->dtype : expr_node.dtype;
  }
  return types;
}

}  // namespace tensord
