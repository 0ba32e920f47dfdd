// dft: description, shape rule and CPU plan. It is Stockham's mixed-radix FFT, in double precision,
// with a plain sum for each prime factor of the length.
#include <algorithm>
#include <complex>
#include <memory>
#include <numbers>

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/base/operator.h"

namespace tensord::ops::dft {
namespace {

using Complex = std::complex<double>;

// One transform is one window, and these keep that short.
constexpr int64_t kMaxLength = int64_t{1} << 18;
constexpr int64_t kMaxWork = int64_t{1} << 26;

// Fours first, which take the least time for their share.
std::vector<int64_t> FactorsOf(int64_t length) {
  std::vector<int64_t> factors;
  for (; length % 4 == 0; length /= 4) factors.push_back(4);
  for (int64_t factor = 2; length > 1; ++factor) {
    for (; length % factor == 0; length /= factor) factors.push_back(factor);
  }
  return factors;
}

// Without the care for infinities that makes std::complex's product a call.
Complex Times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// exp(-2 pi i k / length) for each k, as the product of entries of two tables, which are short
// enough for each plan to have.
class Roots {
 public:
  explicit Roots(int64_t length) {
    const double angle = -2 * std::numbers::pi / static_cast<double>(length);
    for (int64_t k = 0; k < std::min(length, kFine); ++k)
      fine_.push_back(std::polar(1.0, angle * static_cast<double>(k)));
    for (int64_t k = 0; k < length; k += kFine)
      coarse_.push_back(std::polar(1.0, angle * static_cast<double>(k)));
  }

  Complex operator[](int64_t k) const {
    return k < kFine ? fine_[k] : Times(coarse_[k / kFine], fine_[k % kFine]);
  }

 private:
  static constexpr int64_t kFine = 512;
  std::vector<Complex> fine_;
  std::vector<Complex> coarse_;
};

struct Dft {
  int64_t work() const {
    int64_t sum = 4;
    for (const int64_t factor : factors) sum += factor;
    return sum * length;
  }
  bool is_real_inverse() const { return is_inverse && is_onesided; }

  int axis;
  int64_t length;
  bool is_inverse;
  bool is_onesided;
  std::vector<int64_t> factors = {};
};

StatusOr<Dft> Parse(const OpContext& context) {
  const TensorInfo& x = context.inputs[0];
  TD_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
  if (axis == x.rank() - 1 || x.shape().back() < 1 || x.shape().back() > 2 || x.channels() != 1) {
    return InvalidArgument(
        "input x is %s; its last axis must be a real part and perhaps an imaginary one, and not be "
        "`axis`",
        x.ToString());
  }
  Dft dft = {axis, x.shape()[axis], context.Get<bool>("inverse"), context.Get<bool>("onesided")};
  if (dft.is_real_inverse()) dft.length = 2 * (std::min(dft.length, kMaxLength) - 1);
  if (const auto* length = context.Find<int64_t>("length")) dft.length = *length;
  if (dft.length < 1 || dft.length > kMaxLength)
    return InvalidArgument("the length is %d; it must be from 1 to 2^18", dft.length);
  dft.factors = FactorsOf(dft.length);
  if (dft.work() <= kMaxWork) return dft;
  return InvalidArgument("the length %d has the prime factor %d; their product may be at most 2^26",
                         dft.length, dft.factors.back());
}

Outputs Infer(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Dft dft, Parse(context));
  Shape shape = context.inputs[0].shape();
  shape[dft.axis] = dft.is_onesided && !dft.is_inverse ? dft.length / 2 + 1 : dft.length;
  shape.back() = dft.is_real_inverse() ? 1 : 2;
  return OneOutput(context.inputs[0], shape);
}

// A forward transform of `values`. `spare` is as long.
void Transform(const Dft& dft, const Roots& roots, std::vector<Complex>& values,
               std::vector<Complex>& spare) {
  int64_t stride = 1;
  std::vector<Complex> own;
  for (const int64_t radix : dft.factors) {
    const int64_t part = dft.length / radix;
    own.resize(radix);
    for (int64_t i = 0; i < radix; ++i) own[i] = roots[i * part];
    for (int64_t first = 0; first < part; first += stride) {
      for (int64_t out = 0; out < radix; ++out) {
        const Complex twiddle = roots[first * out];
        for (int64_t i = 0; i < stride; ++i) {
          Complex sum = values[first + i];
          for (int64_t in = 1, root = out; in < radix;
               ++in, root -= root + out >= radix ? radix - out : -out)
            sum += Times(values[first + i + in * part], own[root]);
          spare[first * radix + out * stride + i] = Times(sum, twiddle);
        }
      }
    }
    values.swap(spare);
    stride *= radix;
  }
}

class Kernel {
 public:
  explicit Kernel(const OpContext& context)
      : dft_(*Parse(context)), roots_(dft_.length), x_(context.inputs[0]), y_(context.outputs[0]) {}

  ParallelLoop Loop(const std::shared_ptr<const Kernel>& self) const {
    Window signals({x_.offset(), y_.offset()});
    for (int i = 0; i + 1 < x_.rank(); ++i) {
      if (i != dft_.axis) signals.Append({x_.shape()[i], {x_.strides()[i], y_.strides()[i]}});
    }
    return {signals, std::max<int64_t>(kWindowBytes / 8 / dft_.work(), 1),
            [self](const CpuOperands& operands, const Window& tile) { self->Run(operands, tile); }};
  }

 private:
  // An inverse transform is a forward one of the conjugates, conjugated.
  void Run(const CpuOperands& operands, const Window& tile) const {
    const int64_t length = dft_.length;
    const double sign = dft_.is_inverse ? -1 : 1;
    const double scale = dft_.is_inverse ? 1 / static_cast<double>(length) : 1;
    const int64_t given =
        std::min(x_.shape()[dft_.axis], dft_.is_real_inverse() ? length / 2 + 1 : length);
    std::vector<Complex> values(length);
    std::vector<Complex> spare(length);
    tile.ForEach(0, [&](const Window::Offsets& at) {
      std::ranges::fill(values, 0);
      for (int64_t i = 0; i < given; ++i) {
        const std::byte* from = operands.inputs[0] + at[0] + i * x_.strides()[dft_.axis];
        values[i] = {LoadAs<double>(x_.dtype(), from),
                     x_.shape().back() == 2
                         ? sign * LoadAs<double>(x_.dtype(), from + x_.strides().back())
                         : 0};
        if (dft_.is_real_inverse() && i > 0 && 2 * i < length)
          values[length - i] = std::conj(values[i]);
      }
      Transform(dft_, roots_, values, spare);
      for (int64_t i = 0; i < y_.shape()[dft_.axis]; ++i) {
        std::byte* to = operands.outputs[0] + at[1] + i * y_.strides()[dft_.axis];
        StoreAs(y_.dtype(), scale * values[i].real(), to);
        if (y_.shape().back() == 2)
          StoreAs(y_.dtype(), sign * scale * values[i].imag(), to + y_.strides().back());
      }
    });
  }

  const Dft dft_;
  const Roots roots_;
  const TensorInfo x_;
  const TensorInfo y_;
};

CpuPlan PlanCpu(const OpContext& context, IsaSet /*isa*/) {
  const auto kernel = std::make_shared<const Kernel>(context);
  return {"scalar/dft", {kernel->Loop(kernel)}};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  return {{{.name = "dft",
            .help = "The discrete Fourier transform, as ONNX's. The last axis holds a real part, "
                    "and perhaps an imaginary one. CPU only.",
            .attributes =
                {{"axis", kInt, "The axis to transform.", false, int64_t{-2}},
                 {"length", kInt,
                  "The signal is cut, or padded with zeros, to this. Default: its own."},
                 {"inverse", kBool, "Transform back, and divide by the length.", false, false},
                 {"onesided", kBool,
                  "The signal is real, and the spectrum has only its first length / 2 + 1 values.",
                  false, false}},
            .types = {DType::kF32, DType::kF16, DType::kBF16, DType::kF64}},
           Infer,
           PlanCpu}};
}

}  // namespace tensord::ops::dft
