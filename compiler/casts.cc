#include "compiler/casts.h"

#include <algorithm>

#include "kernels/base/promotion.h"
#include "kernels/base/validation.h"

namespace tensord {
namespace {

bool IsPlain(const TensorInfo& input) {
  return !input.quantization() && input.dtype() != DType::kComplex64;
}

}  // namespace

std::vector<DType> RequiredInputTypes(const Operator& op, const Call& call) {
  if (call.inputs.empty() || !std::ranges::all_of(call.inputs, IsPlain)) return {};
  const std::string& name = op.description.name;
  DType dtype = call.inputs[0].dtype();
  if (name == "concat") {
    // Promotion is not associative, and NumPy takes a float first.
    const auto real = std::ranges::find_if(call.inputs, IsFloat, &TensorInfo::dtype);
    if (real != call.inputs.end()) dtype = real->dtype();
    for (const TensorInfo& input : call.inputs) dtype = Promote(dtype, input.dtype());
  } else if (IsFloat(dtype) && (name == "sum" || name == "prod" || name == "sum_square")) {
    const auto* wanted = call.Find<std::string>("dtype");
    if (wanted == nullptr || !IsInteger(*ParseDType(*wanted))) return {};
    // The total wraps, so a term must not saturate sooner than it has to.
    dtype = DType::kI64;
  } else {
    return {};
  }
  return std::vector(call.inputs.size(), dtype);
}

std::vector<DType> PromotedInputTypes(const Operator& op, const Call& call) {
  // The formulas of these two convert for reasons of their own.
  if (!op.formula || op.description.name.ends_with("quantize")) return {};
  const auto is_usual = [&](const TensorInfo& input) {
    return IsFloat(input.dtype()) && input.dtype() == call.inputs[0].dtype();
  };
  if (std::ranges::all_of(call.inputs, is_usual) && !call.attributes.contains("dtype")) return {};
  if (!InferOutputs(op, call.attributes, call.inputs).ok()) return {};

  const formula::Formula formula = op.formula(call);
  std::vector<DType> types(call.inputs.size());
  for (int i = 0; i <= formula.last(); ++i) {
    const formula::Term& term = formula.terms[i];
    if (term.code != formula::Code::kInput) continue;
    const auto reads = [i](const formula::Term& other) {
      return std::ranges::count(other.args, i) > 0;
    };
    const auto reader = std::ranges::find_if(formula.terms, reads);
    const bool converted = reader->code == formula::Code::kCast &&
                           &*reader != &formula.terms.back() &&
                           std::ranges::count_if(formula.terms, reads) == 1;
    types[term.input] = converted ? reader->dtype : term.dtype;
  }
  return types;
}

}  // namespace tensord
