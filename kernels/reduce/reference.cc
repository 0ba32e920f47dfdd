#include "kernels/reduce/reference.h"

#include <algorithm>
#include <cstring>

namespace tensord {
namespace {

// Number is double for float inputs, and Int128 for the rest.
template <typename Number>
using Loader = Number (*)(const std::byte*);

template <typename Number, typename T>
Number Load(const std::byte* from) {
  std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> value;
  std::memcpy(&value, from, sizeof(value));
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<Number>(static_cast<T>(value));
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return static_cast<Number>(value.real());
  } else {
    return static_cast<Number>(static_cast<float>(value));
  }
}

template <typename Number>
bool IsNan(Number x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

void Store(const LastStep& last, Int128 total, std::byte* to) { last.StoreWhole(total, to); }
void Store(const LastStep& last, double total, std::byte* to) { last.StoreReal({total}, to); }

template <typename Number>
void FindExtreme(const Reduction& reduction, Loader<Number> load, const std::byte* from,
                 std::byte* to) {
  const bool greatest = reduction.reducer == Reducer::kMax || reduction.reducer == Reducer::kArgMax;
  Number best = 0;
  int64_t index = -1;
  reduction.terms.ForEach(0, [&](const Window::Offsets& term) {
    const Number x = load(from + term[0]);
    const bool better =
        IsNan(x) || (greatest ? x > best : x < best) || (reduction.last_index && x == best);
    if (index < 0 || (better && !IsNan(best))) {
      best = x;
      index = term[1];
    }
  });
  if (IsArg(reduction.reducer)) return reduction.last.StoreWhole(index, to);
  Store(reduction.last, best, to);
}

template <typename Number>
void Accumulate(const Reduction& reduction, Loader<Number> load, const std::byte* from,
                std::byte* to) {
  const bool product = reduction.reducer == Reducer::kProd;
  const bool square = reduction.reducer == Reducer::kSumSquare;
  const bool whole = std::is_same_v<Number, Int128> &&
                     (reduction.reducer == Reducer::kSum || reduction.wrap_bits() != 0);
  Uint128 whole_total = product ? 1 : 0;
  Scaled real_total = {product ? 1.0 : 0.0};
  reduction.terms.ForEach(0, [&](const Window::Offsets& term) {
    const Number x = load(from + term[0]) - static_cast<Number>(reduction.zero_point);
    if (whole) {
      const auto bits = static_cast<Uint128>(static_cast<Int128>(x));
      whole_total = product ? whole_total * bits : whole_total + (square ? bits * bits : bits);
    } else if (const auto real = static_cast<double>(x); product) {
      real_total = real_total * Scaled::Of(real);
    } else {
      real_total.mantissa += square ? real * real : real;
    }
  });
  if (whole) return reduction.last.StoreWhole(static_cast<Int128>(whole_total), to);
  reduction.last.StoreReal(real_total, to);
}

template <typename Number>
void Run(const Reduction& reduction, const Window& kept, const std::byte* from, std::byte* to) {
  const Loader<Number> load = VisitDType(
      reduction.dtype, [](auto x) -> Loader<Number> { return Load<Number, decltype(x)>; });
  const auto reduce =
      reduction.reducer <= Reducer::kProd ? Accumulate<Number> : FindExtreme<Number>;
  kept.ForEach(
      0, [&](const Window::Offsets& at) { reduce(reduction, load, from + at[0], to + at[1]); });
}

void Fill(const Reduction& reduction, const Window& kept, const std::byte* /*from*/,
          std::byte* to) {
  const std::array<std::byte, 8> value = reduction.EmptyValue();
  const int size = SizeOf(reduction.last.output);
  kept.ForEach(0, [&](const Window::Offsets& at) { std::memcpy(to + at[1], value.data(), size); });
}

}  // namespace

CpuPlan PlanReferenceReduction(const Reduction& reduction) {
  const int64_t terms = reduction.terms.size();
  const auto kernel = terms == 0 ? Fill : IsFloat(reduction.dtype) ? Run<double> : Run<Int128>;
  const auto run = [reduction, kernel](const CpuOperands& operands, const Window& tile) {
    kernel(reduction, tile, operands.inputs[0], operands.outputs[0]);
  };
  constexpr int64_t kTermsPerWindow = kWindowBytes / 16;
  const int64_t grain = std::max<int64_t>(1, kTermsPerWindow / std::max<int64_t>(terms, 1));
  return {.kernel = "scalar/" + reduction.name(), .loops = {{reduction.kept, grain, run}}};
}

}  // namespace tensord
