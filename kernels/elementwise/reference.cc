#include <cstring>

#include "absl/strings/str_format.h"
#include "kernels/elementwise/loop_nest.h"
#include "kernels/elementwise/plans.h"
#include "kernels/elementwise/scalar.h"

namespace tensord::formula {
namespace {

constexpr int64_t kTermsPerWindow = 8192;

// The member in use follows from the term's type.
struct Value {
  double real = 0;
  int64_t whole = 0;  // A u64 is held as bits.
};

Value Load(DType dtype, const std::byte* from) {
  return VisitDType(dtype, [from]<typename T>(T value) -> Value {
    if constexpr (std::is_same_v<T, bool>) {
      return {.whole = *from != std::byte{0}};
    } else if constexpr (std::is_same_v<T, std::complex<float>>) {
      return {};
    } else {
      std::memcpy(&value, from, sizeof(T));
      if constexpr (std::is_integral_v<T>) {
        return {.whole = static_cast<int64_t>(value)};
      } else {
        return {.real = static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(value)};
      }
    }
  });
}

void Store(DType dtype, Value value, std::byte* to) {
  VisitDType(dtype, [value, to]<typename T>(T stored) {
    if constexpr (std::is_integral_v<T>) {
      stored = static_cast<T>(value.whole);
    } else if constexpr (std::is_floating_point_v<T>) {
      stored = static_cast<T>(value.real);
    } else if constexpr (sizeof(T) == 2) {
      stored = T::From(value.real);
    }
    std::memcpy(to, &stored, sizeof(T));
  });
}

template <typename T>
Value Compute(const Term& term, T a, T b) {
  const Settings settings(term);
  if (IsTest(term.code)) return {.whole = Test(term.code, a, b)};
  if (term.code != Code::kCast) a = Apply(term.code, a, b, settings);
  // Storing rounds, and a float that is cast must be rounded only once.
  const bool real_cast = std::is_floating_point_v<T> && term.code == Code::kCast;
  if (term.dtype == DType::kF64 || (real_cast && IsFloat(term.dtype)))
    return {.real = static_cast<double>(a)};
  if (IsFloat(term.dtype)) return {.real = static_cast<float>(a)};
  if (term.dtype != DType::kU64) return {.whole = Convert<int64_t>(a, settings)};
  return {.whole = static_cast<int64_t>(Convert<uint64_t>(a, settings))};
}

Value Compute(const Term& term, DType reads, Value a, Value b) {
  if (IsFloat(reads)) return Compute(term, a.real, b.real);
  if (reads == DType::kU64) return Compute<uint64_t>(term, a.whole, b.whole);
  return Compute(term, a.whole, b.whole);
}

void Evaluate(const Formula& formula, const Nest::PerOperand& at, const CpuOperands& operands) {
  std::array<Value, kMaxTerms> values;
  for (int i = 0; i <= formula.last(); ++i) {
    const Term& term = formula.terms[i];
    const auto arg = [&](int which) { return values[std::max(term.args[which], 0)]; };
    if (term.code == Code::kInput) {
      values[i] = Load(term.dtype, operands.inputs[term.input] + at[1 + term.input]);
    } else if (term.code == Code::kSelect) {
      values[i] = arg(2).whole != 0 ? arg(0) : arg(1);
    } else {
      std::array<std::byte, 8> stored;
      Store(term.dtype, Compute(term, formula.ArgumentType(term), arg(0), arg(1)), stored.data());
      values[i] = Load(term.dtype, stored.data());
    }
  }
  Store(formula.terms.back().dtype, values[formula.last()], operands.outputs[0] + at[0]);
}

}  // namespace

CpuPlan PlanReference(std::string_view name, const Formula& formula, const Call& call) {
  const Nest nest(formula, call);
  const Window positions = Window::Counting(nest.positions);
  const auto run = [formula, nest](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& position) {
      Nest::PerOperand at = nest.origin;
      int64_t left = position[0];
      for (const Nest::Dim& dim : nest.dims) {
        for (int i = 0; i < nest.operands; ++i) at[i] += left % dim.extent * dim.strides[i];
        left /= dim.extent;
      }
      Evaluate(formula, at, operands);
    });
  };
  return {.kernel = absl::StrFormat("scalar/%s_%s/values", name, DTypeName(call.inputs[0].dtype())),
          .passes = {{positions, kTermsPerWindow / std::ssize(formula.terms), run}}};
}

}  // namespace tensord::formula
