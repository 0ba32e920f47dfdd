// The scalar reference for expressions. It evaluates one output value at a time, and runs where the
// CPU has no vector instructions.

#include <cstring>

#include "absl/strings/str_format.h"
#include "kernels/elementwise/loop_nest.h"
#include "kernels/elementwise/plans.h"
#include "kernels/elementwise/scalar.h"

namespace tensord::expr {
namespace {

constexpr int64_t kNodesPerWindow = 8192;

// The member in use follows from the node's type.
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
Value Compute(const ExprNode& node, T a, T b) {
  const Settings settings(node);
  if (IsTest(node.code)) return {.whole = Test(node.code, a, b)};
  if (node.code != Opcode::kCast) a = Apply(node.code, a, b, settings);
  // Storing rounds, and a float that is cast must be rounded only once.
  const bool real_cast = std::is_floating_point_v<T> && node.code == Opcode::kCast;
  if (node.dtype == DType::kF64 || (real_cast && IsFloat(node.dtype)))
    return {.real = static_cast<double>(a)};
  if (IsFloat(node.dtype)) return {.real = static_cast<float>(a)};
  if (node.dtype != DType::kU64) return {.whole = Convert<int64_t>(a, settings)};
  return {.whole = static_cast<int64_t>(Convert<uint64_t>(a, settings))};
}

Value Compute(const ExprNode& node, DType reads, Value a, Value b) {
  if (IsFloat(reads)) return Compute(node, a.real, b.real);
  if (reads == DType::kU64) return Compute<uint64_t>(node, a.whole, b.whole);
  return Compute(node, a.whole, b.whole);
}

void Evaluate(const Expr& expr, const LoopNest::PerOperand& at, const CpuOperands& operands) {
  std::array<Value, kMaxNodes> values;
  for (int i = 0; i <= expr.last(); ++i) {
    const ExprNode& node = expr.nodes[i];
    const auto arg = [&](int which) { return values[std::max(node.args[which], 0)]; };
    if (node.code == Opcode::kInput) {
      values[i] = Load(node.dtype, operands.inputs[node.input] + at[1 + node.input]);
    } else if (node.code == Opcode::kSelect) {
      values[i] = arg(2).whole != 0 ? arg(0) : arg(1);
    } else {
      std::array<std::byte, 8> stored;
      Store(node.dtype, Compute(node, expr.ArgumentType(node), arg(0), arg(1)), stored.data());
      values[i] = Load(node.dtype, stored.data());
    }
  }
  Store(expr.nodes.back().dtype, values[expr.last()], operands.outputs[0] + at[0]);
}

}  // namespace

CpuPlan PlanReference(std::string_view name, const Expr& expr, const OpContext& context) {
  const LoopNest nest(expr, context);
  const Window positions = Window::Counting(nest.positions);
  const auto run = [expr, nest](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& position) {
      LoopNest::PerOperand at = nest.origin;
      int64_t left = position[0];
      for (const LoopNest::Dim& dim : nest.dims) {
        for (int i = 0; i < nest.operands; ++i) at[i] += left % dim.extent * dim.strides[i];
        left /= dim.extent;
      }
      Evaluate(expr, at, operands);
    });
  };
  return {
      .kernel = absl::StrFormat("scalar/%s_%s/values", name, DTypeName(context.inputs[0].dtype())),
      .loops = {{positions, kNodesPerWindow / std::ssize(expr.nodes), run}}};
}

}  // namespace tensord::expr
