// Expr is what an element-wise operator, or several fused ones, computes at each position: a short
// list of typed nodes in SSA form. Each operator builds one, element-wise fusion joins them, and
// the planners of plans.h turn one into a plan for either device. It is a plain value, used by the
// threads that compile and plan.
#ifndef TENSORD_KERNELS_ELEMENTWISE_EXPR_H_
#define TENSORD_KERNELS_ELEMENTWISE_EXPR_H_

#include <array>
#include <cstdint>
#include <vector>

#include "core/dtype.h"

namespace tensord::expr {

inline constexpr int kMaxInputs = 6;
inline constexpr int kMaxNodes = 32;
inline constexpr int kMaxRegisters = 8;

// A macro, so that the OpenCL program gets the same list. scalar.h says what each opcode does.
// clang-format off
#define TENSORD_EXPR_OPCODES                                                                      \
  kInput, kCast, kSelect,                                                                          \
  /* Tests, which give a bool. */                                                                  \
  kEqual, kNotEqual, kLess, kLessEqual, kIsZero, kIsNonZero, kIsNan, kIsInf,                       \
  /* For integers. */                                                                              \
  kAnd, kOr, kXor, kNot, kShiftLeft, kShiftRight,                                                  \
  /* For any number. */                                                                            \
  kAdd, kSubtract, kMultiply, kDivide, kPower, kMinimum, kMaximum, kMod, kFmod, kPrelu, kClip,     \
  kAbs, kNegative, kSign,                                                                          \
  /* For floats. */                                                                                \
  kFloor, kCeil, kRound, kTrunc, kReciprocal, kSqrt, kLeakyRelu, kHardSigmoid, kHardSwish,         \
  kSoftsign,                                                                                       \
  /* For floats, and costly. */                                                                    \
  kExp, kExpm1, kLog, kLog1p, kErf, kSin, kCos, kTanh, kSigmoid, kSilu, kSoftplus, kMish, kElu,    \
  kGelu, kGeluByTanh
// clang-format on

enum class Opcode : uint8_t { TENSORD_EXPR_OPCODES };

constexpr bool IsTest(Opcode code) { return code >= Opcode::kEqual && code <= Opcode::kIsInf; }

// A type's lane: the type in which kernels hold its values and compute with them. It is f32, i32,
// f64, i64 or u64.
constexpr DType LaneOf(DType dtype) {
  if (dtype == DType::kU32) return DType::kI64;
  return SizeOf(dtype) == 8 ? dtype : IsFloat(dtype) ? DType::kF32 : DType::kI32;
}

// One value. It is rounded or wrapped to its type, just as if it had been stored.
struct ExprNode {
  Opcode code;
  DType dtype;
  // The indices of earlier nodes, padded with -1. They all have one type, except for the condition,
  // which comes last in kSelect.
  std::array<int, 3> args = {-1, -1, -1};
  // The bounds of kClip, or an activation's alpha and beta.
  std::array<double, 2> numbers = {};
  // For kInput: the input's number, and how many of the output's axes follow the input's last one.
  // A shift of 0 is NumPy's broadcasting; a per-channel scale needs another.
  int input = 0;
  int shift = 0;
};

// The last node is the result, and is never a kInput. Inputs broadcast to the output's shape.
struct Expr {
  // Each appends a node, and returns its index.
  int Input(int input, DType dtype, int shift = 0);
  int Add(Opcode code, std::array<int, 3> args, std::array<double, 2> numbers = {});
  int Add(Opcode code, int a, int b = -1) { return Add(code, {a, b, -1}); }
  int Cast(int node, DType dtype);
  // Casts only if the node has another type.
  int As(int node, DType dtype) { return nodes[node].dtype == dtype ? node : Cast(node, dtype); }

  // The type that a node reads.
  DType ArgumentType(const ExprNode& node) const {
    return node.args[0] < 0 ? node.dtype : nodes[node.args[0]].dtype;
  }
  int last() const { return static_cast<int>(nodes.size()) - 1; }

  std::vector<ExprNode> nodes;
};

// One node, applied to input 0.
Expr OfOne(Opcode code, DType dtype, std::array<double, 2> numbers = {});

// For each node, a register that it can keep until its last use. No node shares a register with its
// arguments.
std::vector<int> AssignRegisters(const Expr& expr);

// Whether the expression keeps within the limits above, as the planners require.
bool Fits(const Expr& expr);

// A node's settings, as kernels take them.
struct Settings {
  explicit Settings(const ExprNode& node);

  Opcode code;
  std::array<double, 2> reals;
  // For an integer result: the bounds of kClip, or else the type's limits. A u64 is held as bits.
  std::array<int64_t, 2> bounds = {};
};

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_EXPR_H_
