#include "kernels/elementwise/bytecode.h"

#include <algorithm>

namespace tensord::formula {
namespace {

// Those that can fall back on scalar code count as if they did.
int64_t CostOf(Code code, DType lane) {
  using enum Code;
  if (code == kMod || code == kFmod) return IsFloat(lane) ? 512 : 32;
  if (code == kPower) return lane == DType::kF32 ? 24 : 128;
  if (lane == DType::kF32) return code == kSin || code == kCos ? 16 : code >= kExp ? 6 : 1;
  return code >= kExp ? 128 : code >= kFloor || code == kDivide ? 32 : 2;
}

bool StaysInBytes(const Formula& formula) {
  return std::ranges::all_of(formula.terms, [](const Term& term) {
    return term.code == Code::kInput || ByteKernel(term.code, term.dtype) != nullptr;
  });
}

}  // namespace

Routine::Routine(const Formula& formula, int operands) : slots_(operands) {
  constexpr int kOutput = 0;
  const int spare = operands;
  const std::vector<int> registers = AssignRegisters(formula);
  const bool bytes = StaysInBytes(formula);
  std::vector<int> places;  // Of each term, in its lane's type.
  for (int i = 0; i <= formula.last(); ++i) {
    const Term& term = formula.terms[i];
    const DType lane = bytes ? term.dtype : LaneOf(term.dtype);
    const DType reads = LaneOf(formula.ArgumentType(term));
    const MicroKernel widen = bytes ? nullptr : WidenKernel(term.dtype);
    const int own = spare + 1 + registers[i];
    width_ = std::max(width_, SizeOf(lane));
    cost_ += bytes ? 1 : CostOf(term.code, reads);
    if (term.code == Code::kInput) {
      const int input = 1 + term.input;
      places.push_back(widen == nullptr ? input : Emit(widen, term, {input, input, input}, own));
      continue;
    }

    std::array<int, 3> from;
    for (int j = 0; j < 3; ++j) from[j] = places[term.args[term.args[j] < 0 ? 0 : j]];
    const bool last = i == formula.last();
    if (bytes) {
      places.push_back(Emit(ByteKernel(term.code, lane), term, from, last ? kOutput : own));
      continue;
    }
    // Bools never leave their range, and nor do saturated floats.
    const bool in_range = term.dtype == DType::kBool || (IsFloat(reads) && IsInteger(term.dtype));
    const MicroKernel narrow = last || !in_range ? NarrowKernel(term.dtype) : nullptr;
    const int to = last && narrow == nullptr ? kOutput : own;
    int place = from[0];
    if (term.code != Code::kCast) {
      place = Emit(reads == DType::kF32 ? RealKernel(term.code) : PlainKernel(term.code, reads),
                   term, from, to);
    } else if (reads != lane || narrow == nullptr) {
      place = Emit(CastKernel(reads, term.dtype), term, from, to);
    }
    if (narrow != nullptr) {
      Emit(narrow, term, {place, place, place}, last ? kOutput : spare);
      if (!last) Emit(widen, term, {spare, spare, spare}, own);
    }
    places.push_back(own);
  }
}

int Routine::Emit(MicroKernel kernel, const Term& term, std::array<int, 3> from, int to) {
  calls_.push_back({kernel, from, to, Settings(term)});
  slots_ = std::max(slots_, to + 1);
  return to;
}

}  // namespace tensord::formula
