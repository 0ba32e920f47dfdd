// What an element-wise operator, or a chain of them, computes at each position.
#ifndef TENSORD_KERNELS_ELEMENTWISE_EXPR_H_
#define TENSORD_KERNELS_ELEMENTWISE_EXPR_H_

#include <array>
#include <cstdint>
#include <vector>

#include "core/dtype.h"

namespace tensord::formula {

inline constexpr int kMaxInputs = 6;
inline constexpr int kMaxTerms = 32;
inline constexpr int kMaxRegisters = 8;

// A macro, so that the OpenCL program gets the same list. scalar.h says what each code does.
// clang-format off
#define TENSORD_FORMULA_CODES                                                                      \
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

enum class Code : uint8_t { TENSORD_FORMULA_CODES };

constexpr bool IsTest(Code code) { return code >= Code::kEqual && code <= Code::kIsInf; }

// The type in which kernels hold a value, and compute with it: f32, i32, f64, i64 or u64.
constexpr DType LaneOf(DType dtype) {
  if (dtype == DType::kU32) return DType::kI64;
  return SizeOf(dtype) == 8 ? dtype : IsFloat(dtype) ? DType::kF32 : DType::kI32;
}

// One value. It is rounded or wrapped to its type, just as if it had been stored.
struct Term {
  Code code;
  DType dtype;
  // Earlier terms, then -1. They have one type, but for the condition that comes last in kSelect.
  std::array<int, 3> args = {-1, -1, -1};
  // The bounds of kClip, or an activation's alpha and beta.
  std::array<double, 2> numbers = {};
  // For kInput: which one, and how many of the output's axes follow its last.
  int input = 0;
  int shift = 0;
};

// The last term is the result, and is no input. Inputs broadcast to the output's shape.
struct Formula {
  // Each returns the number of a term.
  int Input(int input, DType dtype, int shift = 0);
  int Add(Code code, std::array<int, 3> args, std::array<double, 2> numbers = {});
  int Add(Code code, int a, int b = -1) { return Add(code, {a, b, -1}); }
  int Cast(int term, DType dtype);
  // Casts only if the term has another type.
  int As(int term, DType dtype) { return terms[term].dtype == dtype ? term : Cast(term, dtype); }

  // The type that a term reads.
  DType ArgumentType(const Term& term) const {
    return term.args[0] < 0 ? term.dtype : terms[term.args[0]].dtype;
  }
  int last() const { return static_cast<int>(terms.size()) - 1; }

  std::vector<Term> terms;
};

// One term, applied to input 0.
Formula OfOne(Code code, DType dtype, std::array<double, 2> numbers = {});

// For each term, a register that it can keep until its last use. None shares with its arguments.
std::vector<int> AssignRegisters(const Formula& formula);

// Whether the formula keeps within the limits above, as the planners require.
bool Fits(const Formula& formula);

// A term's settings, as kernels take them.
struct Settings {
  explicit Settings(const Term& term);

  Code code;
  std::array<double, 2> reals;
  // For an integer result: the bounds of kClip, or else the type's limits. A u64 is held as bits.
  std::array<int64_t, 2> bounds = {};
};

}  // namespace tensord::formula

#endif  // TENSORD_KERNELS_ELEMENTWISE_EXPR_H_
