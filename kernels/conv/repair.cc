#include "kernels/conv/repair.h"

#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/multiply.h"
#include "kernels/conv/reference.h"

namespace tensord::gemm {
namespace {

// The values of one tap, along the input channels of a group.
struct Run {
  const std::byte* start;
  int64_t stride;
};

// The sum of term(load, i) over a group's input channels, where load(run, i) gives a value.
template <typename Term>
double SumChannels(const ConvProblem& p, Term term) {
  const auto sum = [&]<typename T>(T /*tag*/) {
    const auto load = [](Run run, int64_t i) {
      return ConvertElement<double>(LoadElement<T>(run.start + i * run.stride));
    };
    // Two sums, so that an addition need not wait for the one before.
    double even = 0;
    double odd = p.group_in % 2 != 0 ? term(load, p.group_in - 1) : 0;
    for (int64_t i = 0; i + 1 < p.group_in; i += 2) {
      even += term(load, i);
      odd += term(load, i + 1);
    }
    return even + odd;
  };
  return p.dtype == DType::kF32   ? sum(0.0F)
         : p.dtype == DType::kF16 ? sum(Float16{})
                                  : sum(BFloat16{});
}

double Magnitude(const ConvProblem& p, Run run) {
  return SumChannels(p, [run](auto load, int64_t i) { return std::abs(load(run, i)); });
}

Run WeightsAt(const ConvProblem& p, const CpuOperands& operands, int64_t channel, int64_t i,
              int64_t j) {
  const FilterStrides& w = p.weights;
  return {operands.inputs[1] + (w.offset + channel / p.group_out * w.group +
                                channel % p.group_out * w.out + i * w.h + j * w.w),
          w.in};
}

// The sum of term(inputs, i, j) over the taps that do not fall on padding. It stops at a NaN.
template <typename Term>
double SumTaps(const ConvProblem& p, const CpuOperands& operands, Pixel pixel, int64_t group,
               Term term) {
  const int64_t image = p.x.offset + pixel.n * p.x.n + group * p.group_in * p.x.c;
  double sum = 0;
  for (int64_t i = 0; i < p.height.kernel; ++i) {
    const int64_t h = SourceOf(p.height, p.transposed, pixel.h, i);
    for (int64_t j = 0; h >= 0 && j < p.width.kernel; ++j) {
      const int64_t w = SourceOf(p.width, p.transposed, pixel.w, j);
      if (w >= 0)
        sum += term(Run{operands.inputs[0] + (image + h * p.x.h + w * p.x.w), p.x.c}, i, j);
      if (std::isnan(sum)) return sum;
    }
  }
  return sum;
}

// Remakes the outputs for which wanted(channel, the magnitude of its inputs, that of its addends).
template <typename Wanted>
void RemakeSome(const ConvProblem& p, const CpuOperands& operands, Pixel pixel, Range channels,
                DType working, std::byte* y, Wanted wanted) {
  double inputs = 0;
  for (int64_t c = channels.begin; c < channels.begin + channels.count; ++c, y += SizeOf(working)) {
    const int64_t group = c / p.group_out;
    if (c == channels.begin || c % p.group_out == 0) {
      inputs = SumTaps(p, operands, pixel, group,
                       [&](Run x, int64_t, int64_t) { return Magnitude(p, x); });
    }
    const auto addend = [&](bool is_given, int input, const ImageStrides& s) {
      if (!is_given) return 0.0;
      return LoadAs<double>(p.dtype, operands.inputs[input] + (s.offset + pixel.n * s.n + c * s.c +
                                                               pixel.h * s.h + pixel.w * s.w));
    };
    const double bias = addend(p.epilogue.has_bias, kBiasInput, p.bias);
    const double residual = addend(p.epilogue.has_residual, kResidualInput, p.residual);
    if (!wanted(c, inputs, std::abs(bias) + std::abs(residual))) continue;
    const auto products = [&](Run x, int64_t i, int64_t j) {
      const Run w = WeightsAt(p, operands, c, i, j);
      return SumChannels(p, [x, w](auto load, int64_t k) { return load(x, k) * load(w, k); });
    };
    const double sum = std::isnan(inputs) ? inputs : SumTaps(p, operands, pixel, group, products);
    StoreAs(working, Activate(p.epilogue, sum + bias + residual), y);
  }
}

}  // namespace

Pixel PixelAt(const ConvProblem& p, int64_t index) {
  const int64_t line = index / p.width.out;
  return {line / p.height.out, line % p.height.out, index % p.width.out};
}

ConvProblem AsPixels(const MatMulProblem& p, int64_t matrix) {
  const auto as_image = [&](const MatrixStrides& s) {
    return ImageStrides{.offset = p.OffsetOf(s, matrix), .n = s.row, .c = s.column};
  };
  return {.dtype = p.dtype,
          .batch = p.m,
          .group_in = p.k,
          .group_out = p.n,
          .x = as_image(p.a),
          .weights = {.offset = p.OffsetOf(p.b, matrix), .out = p.b.column, .in = p.b.row},
          .bias = as_image(p.bias),
          .residual = as_image(p.residual),
          .y = as_image(p.y),
          .epilogue = p.epilogue};
}

bool HasNan(DType dtype, const std::byte* y, int64_t count, bool or_infinite) {
  // Shifted past their sign, a float's bits are in the order of its magnitude, with NaN greatest.
  const auto reaches = [=]<typename Bits>(Bits infinity) {
    Bits greatest = 0;
    for (int64_t i = 0; i < count; ++i)
      greatest = std::max<Bits>(greatest, LoadElement<Bits>(y + i * sizeof(Bits)) << 1);
    return or_infinite ? greatest >= infinity : greatest > infinity;
  };
  return dtype == DType::kF16 ? reaches(uint16_t{0xf800}) : reaches(uint32_t{0xff000000});
}

void Remake(const ConvProblem& p, const CpuOperands& operands, Pixel pixel, Range channels,
            DType working, std::byte* y) {
  RemakeSome(p, operands, pixel, channels, working, y,
             [](int64_t, double, double) { return true; });
}

Repair::Repair(const ConvProblem& p, const CpuOperands& operands, Range channels, DType working)
    : p_(p), operands_(operands), channels_(channels), working_(working), filters_(channels.count) {
  for (int64_t c = 0; c < channels.count; ++c) {
    for (int64_t i = 0; i < p.height.kernel; ++i) {
      for (int64_t j = 0; j < p.width.kernel; ++j)
        filters_[c] += Magnitude(p, WeightsAt(p, operands, channels.begin + c, i, j));
    }
  }
}

void Repair::operator()(Pixel pixel, std::byte* y) const {
  // Terms whose magnitudes add up to less than this overflow in no order.
  const double safe = HighestFloat(working_) / 2;
  RemakeSome(p_, operands_, pixel, channels_, working_, y,
             [&](int64_t c, double inputs, double addends) {
               return !(inputs * filters_[c - channels_.begin] + addends < safe);
             });
}

}  // namespace tensord::gemm
