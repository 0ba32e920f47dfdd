#include "kernels/reduce/reduction.h"

#include <cstring>
#include <limits>

#include "core/errors.h"
#include "kernels/base/geometry.h"

namespace tensord {
namespace {

LastStep MakeLastStep(const Reduction::Options& options, const TensorInfo& input,
                      const TensorInfo& output, int64_t terms) {
  LastStep last;
  last.output = output.dtype() == DType::kComplex64 ? DType::kF32 : output.dtype();
  last.mode = IsFloat(last.output) ? LastStep::Mode::kReal : LastStep::Mode::kInteger;
  if (options.mean) last.divisor = terms;
  if (!input.quantization() || IsArg(options.reducer)) return last;

  const bool extreme = options.reducer == Reducer::kMin || options.reducer == Reducer::kMax;
  if (extreme && output.dtype() == input.dtype() && output.quantization() == input.quantization()) {
    return last;
  }
  const int64_t zero_point = input.quantization()->zero_points[0];
  if (extreme) last.offset = zero_point;
  if (options.reducer == Reducer::kSum) last.offset = Int128{zero_point} * terms;
  const int64_t power = options.reducer == Reducer::kProd        ? terms
                        : options.reducer == Reducer::kSumSquare ? 2
                                                                 : 1;
  last.gain = Scaled::Of(input.quantization()->scales[0]).Power(power);
  if (output.quantization()) {
    const Scaled scale = Scaled::Of(output.quantization()->scales[0]);
    last.mode = LastStep::Mode::kRequantize;
    last.gain =
        Scaled::Of(last.gain.mantissa / scale.mantissa, last.gain.exponent - scale.exponent);
    last.zero_point = output.quantization()->zero_points[0];
  }
  return last;
}

}  // namespace

const char* ReducerName(Reducer reducer) {
  constexpr const char* kNames[] = {"sum", "sum_square", "prod", "min", "max", "argmin", "argmax"};
  return kNames[static_cast<int>(reducer)];
}

StatusOr<Axes> ParseAxes(const std::vector<int64_t>* axes, int rank) {
  if (axes == nullptr) return Axes((1U << rank) - 1);
  TD_ASSIGN_OR_RETURN(const std::vector<int> normal, NormalizeAxes(*axes, rank));
  Axes parsed;
  for (const int axis : normal) parsed.set(axis);
  return parsed;
}

Shape ReducedShape(const Shape& shape, Axes axes, bool keep_dims) {
  Shape reduced;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (!axes[i] || keep_dims) reduced.push_back(axes[i] ? 1 : shape[i]);
  }
  return reduced;
}

int64_t CountTerms(const Shape& shape, Axes axes) {
  int64_t terms = 1;
  for (size_t i = 0; i < shape.size(); ++i) terms *= axes[i] ? shape[i] : 1;
  return terms;
}

Reduction::Reduction(const Options& options, const TensorInfo& input, const TensorInfo& output)
    : reducer(options.reducer),
      last_index(options.last_index),
      dtype(input.dtype() == DType::kComplex64 ? DType::kF32 : input.dtype()),
      kept({input.offset(), output.offset()}),
      last(MakeLastStep(options, input, output, CountTerms(input.shape(), options.axes))) {
  const bool keep_dims = output.rank() == input.rank();
  for (int i = 0, j = 0; i < input.rank(); ++i) {
    if (options.axes[i]) {
      terms.Append({input.shape()[i], {input.strides()[i]}});
    } else {
      kept.Append({input.shape()[i], {input.strides()[i], output.strides()[j]}});
    }
    if (keep_dims || !options.axes[i]) ++j;
  }
  kept.Append({input.element_size() / SizeOf(dtype), {SizeOf(dtype), SizeOf(last.output)}});
  kept = kept.InMemoryOrder(0);
  if (IsArg(reducer)) terms.MakeDense(1, 1);
  terms = IsArg(reducer) ? terms.Collapsed() : terms.InMemoryOrder(0);
  if (input.quantization() && (reducer == Reducer::kProd || reducer == Reducer::kSumSquare)) {
    zero_point = input.quantization()->zero_points[0];
  }
}

int Reduction::wrap_bits() const {
  return last.mode == LastStep::Mode::kInteger && last.divisor == 1 ? 8 * SizeOf(last.output) : 0;
}

std::array<std::byte, 8> Reduction::EmptyValue() const {
  std::array<std::byte, 8> value = {};
  if (reducer != Reducer::kMin && reducer != Reducer::kMax) {
    last.StoreWhole(reducer == Reducer::kProd ? 1 : 0, value.data());
  } else if (IsFloat(last.output)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    LastStep{.output = last.output}.StoreReal({reducer == Reducer::kMin ? kInfinity : -kInfinity},
                                              value.data());
  } else {
    const uint64_t highest = last.output == DType::kBool ? 1 : HighestOf(last.output);
    const uint64_t limit = reducer == Reducer::kMin ? highest : LowestOf(last.output);
    std::memcpy(value.data(), &limit, SizeOf(last.output));
  }
  return value;
}

std::string Reduction::name() const {
  return std::string(ReducerName(reducer)) + "_" + DTypeName(dtype);
}

}  // namespace tensord
