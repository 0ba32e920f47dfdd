#include "kernels/elementwise/expr.h"

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/scalar.h"

namespace tensord::formula {

int Formula::Input(int input, DType dtype, int shift) {
  terms.push_back({.code = Code::kInput, .dtype = dtype, .input = input, .shift = shift});
  return last();
}

int Formula::Add(Code code, std::array<int, 3> args, std::array<double, 2> numbers) {
  terms.push_back({code, IsTest(code) ? DType::kBool : terms[args[0]].dtype, args, numbers});
  return last();
}

int Formula::Cast(int term, DType dtype) {
  if (dtype == DType::kBool) return Add(Code::kIsNonZero, term);
  terms.push_back({Code::kCast, dtype, {term, -1, -1}});
  return last();
}

Formula OfOne(Code code, DType dtype, std::array<double, 2> numbers) {
  Formula f;
  f.Add(code, {f.Input(0, dtype), -1, -1}, numbers);
  return f;
}

std::vector<int> AssignRegisters(const Formula& formula) {
  std::vector<int> last_use(formula.terms.size());
  for (int i = 0; i <= formula.last(); ++i) {
    for (const int arg : formula.terms[i].args) {
      if (arg >= 0) last_use[arg] = i;
    }
  }
  std::vector<int> registers;
  std::vector<int> busy_until;
  for (int i = 0; i <= formula.last(); ++i) {
    auto free = std::ranges::find_if(busy_until, [i](int until) { return until < i; });
    if (free == busy_until.end()) free = busy_until.emplace(free);
    *free = last_use[i];
    registers.push_back(static_cast<int>(free - busy_until.begin()));
  }
  return registers;
}

bool Fits(const Formula& formula) {
  return formula.last() < kMaxTerms &&
         std::ranges::max(formula.terms, {}, &Term::input).input < kMaxInputs &&
         std::ranges::max(AssignRegisters(formula)) < kMaxRegisters;
}

Settings::Settings(const Term& term) : code(term.code), reals(term.numbers) {
  if (!IsInteger(term.dtype)) return;
  bounds = {LowestOf(term.dtype), static_cast<int64_t>(HighestOf(term.dtype))};
  if (code != Code::kClip) return;
  const auto saturate = [&](double bound) {
    return term.dtype == DType::kU64 ? static_cast<int64_t>(Convert<uint64_t>(bound, *this))
                                     : Convert<int64_t>(bound, *this);
  };
  bounds = {saturate(std::ceil(reals[0])), saturate(std::floor(reals[1]))};
}

}  // namespace tensord::formula
