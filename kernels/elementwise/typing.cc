#include "kernels/elementwise/typing.h"

#include <algorithm>

#include "core/errors.h"
#include "kernels/base/promotion.h"

namespace tensord::ops::elementwise {
namespace {

using enum DType;
using enum Typing;

bool WorksOnBits(Typing typing) { return typing == kBitwise || typing == kShift; }

DType WorkingType(Typing typing, DType common) {
  switch (typing) {
    case kBoolAsByte:
    case kShift:
      return common == kBool ? kI8 : common;
    case kBoolAsFloat:
      return common == kBool ? kF16 : common;
    case kQuotient:
      return QuotientOf(common);
    case kReal:
      return FloatOf(common);
    case kLogical:
      return kBool;
    default:
      return common;
  }
}

StatusOr<Types> TypesFor(Typing typing, DType first, DType last, DType wanted) {
  const DType common = Promote(first, last);
  const DType highest =
      std::max(first, last, [](DType a, DType b) { return KindOf(a) < KindOf(b); });
  if (typing == kQuotient && !IsFloat(highest) && IsInteger(wanted)) {
    const DType both = Promote(common, wanted);
    // No integer holds both a u64 and a signed one.
    return Types{IsInteger(both) ? both : common == kU64 ? kU64 : kI64, wanted};
  }
  if (KindOf(wanted) < KindOf(WorkingType(typing, highest))) {
    return InvalidArgument("dtype is %s, but the result is %s; to lose that much takes a cast",
                           DTypeName(wanted), DTypeName(WorkingType(typing, common)));
  }
  return Types{wanted, wanted};
}

StatusOr<Types> AnyTypes(Typing typing, const OpContext& context) {
  const DType first = context.inputs.front().dtype();
  const DType last = context.inputs.back().dtype();
  if (const auto* name = context.Find<std::string>("dtype"))
    return TypesFor(typing, first, last, *ParseDType(*name));
  const DType working = WorkingType(typing, Promote(first, last));
  if (WorksOnBits(typing) && IsFloat(working)) {
    return InvalidArgument("a has type %s and b has type %s; one integer type must hold both",
                           DTypeName(first), DTypeName(last));
  }
  return Types{working, typing == kTest ? kBool : working};
}

}  // namespace

std::vector<DType> InputTypes(Typing typing) {
  std::vector<DType> types(kAllDTypes.begin(), kAllDTypes.end());
  std::erase_if(types, [typing](DType dtype) {
    return dtype == kComplex64 || (WorksOnBits(typing) && IsFloat(dtype));
  });
  return types;
}

AttributeDescription DTypeAttribute(Typing typing, bool required) {
  AttributeDescription dtype = {
      .name = "dtype",
      .type = AttributeType::kString,
      .help = required ? "The output's type." : "The type to compute in. Default: as in NumPy.",
      .required = required};
  for (const DType choice : InputTypes(typing)) dtype.choices.emplace_back(DTypeName(choice));
  return dtype;
}

StatusOr<Types> ChooseTypes(Typing typing, const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Types types, AnyTypes(typing, context));
  if (typing == kNumeric && types.working == kBool)
    return InvalidArgument("it is not defined for bool; cast it, or use a logical operator");
  return types;
}

}  // namespace tensord::ops::elementwise
