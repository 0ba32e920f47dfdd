#include "kernels/ops/elementwise/typing.h"

#include "core/errors.h"
#include "kernels/promotion.h"

namespace tensord::ops::elementwise {
namespace {

using enum DType;
using enum Typing;

bool WorksOnBits(Typing typing) { return typing == kBitwise || typing == kShift; }

// Each kind holds the values of those below it, or is taken to.
int KindOf(DType dtype) { return IsFloat(dtype) ? 2 : IsInteger(dtype) ? 1 : 0; }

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

StatusOr<Types> TypesFor(Typing typing, DType common, DType wanted) {
  const bool truncates = typing == kQuotient && !IsFloat(common) && IsInteger(wanted);
  const DType usual = WorkingType(typing, common);
  if (!truncates && KindOf(wanted) < KindOf(usual)) {
    return InvalidArgument("dtype is %s, but the result is %s; to lose that much takes a cast",
                           DTypeName(wanted), DTypeName(usual));
  }
  const DType both = Promote(common, wanted);
  // No integer holds both a u64 and a signed one.
  return Types{KindOf(both) == KindOf(wanted) ? both : common == kU64 ? kU64 : kI64, wanted};
}

}  // namespace

std::vector<DType> InputTypes(Typing typing) {
  std::vector<DType> types(kAllDTypes.begin(), kAllDTypes.end());
  std::erase_if(types, [typing](DType dtype) {
    return dtype == kComplex64 || (WorksOnBits(typing) && IsFloat(dtype));
  });
  return types;
}

AttributeDescription DTypeAttribute(bool required) {
  AttributeDescription dtype = {
      .name = "dtype",
      .type = AttributeType::kString,
      .help = required ? "The output's type." : "The output's type. Default: as in NumPy.",
      .required = required};
  for (const DType choice : InputTypes(kCommon)) dtype.choices.emplace_back(DTypeName(choice));
  return dtype;
}

StatusOr<Types> ChooseTypes(Typing typing, const Call& call) {
  const DType first = call.inputs.front().dtype();
  const DType last = call.inputs.back().dtype();
  const DType common = Promote(first, last);
  if (WorksOnBits(typing) && IsFloat(common)) {
    return InvalidArgument("a has type %s and b has type %s; one integer type must hold both",
                           DTypeName(first), DTypeName(last));
  }
  if (typing == kNumeric && common == kBool)
    return InvalidArgument("it is not defined for bool; cast it, or use a logical operator");
  if (const auto* name = call.Find<std::string>("dtype"))
    return TypesFor(typing, common, *ParseDType(*name));
  const DType working = WorkingType(typing, common);
  return Types{working, typing == kTest ? kBool : working};
}

}  // namespace tensord::ops::elementwise
