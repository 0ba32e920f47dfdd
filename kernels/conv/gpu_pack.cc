#include "kernels/conv/gpu_pack.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "core/copy.h"
#include "core/dcheck.h"
#include "core/element.h"
#include "core/half.h"
#include "core/signature.h"

namespace tensord::gemm {
namespace {

constexpr std::string_view kDivisorSource =
#include "kernels/conv/divisor.cl.inc"
    ;
constexpr std::string_view kQuadsSource =
#include "kernels/conv/quads.cl.inc"
    ;
constexpr std::string_view kPackSource =
#include "kernels/conv/pack.cl.inc"
    ;

constexpr int kMaxAxes = kMaxMatrixAxes + 4;

// As Params in pack.cl.
struct PackParams {
  struct Axis {
    Divisor padded;  // The padded extent; for the first axis, in quads.
    int64_t extent = 0;
    int64_t stride = 0;
  };
  int64_t from;
  int64_t to;
  int64_t quads;
  int64_t rank;
  Axis axes[kMaxAxes] = {};
};

template <typename From, typename To>
void Convert(const Window& window, const std::byte* from, std::byte* to) {
  window.ForEach(0, [=](const Window::Offsets& at) {
    const auto value = static_cast<float>(LoadElement<From>(from + at[0]));
    if constexpr (std::is_same_v<To, float>) {
      StoreElement(value, to + at[1]);
    } else {
      StoreElement(To::From(value), to + at[1]);
    }
  });
}

}  // namespace

std::string_view DivisorSource() { return kDivisorSource; }
std::string_view QuadsSource() { return kQuadsSource; }

Packing Packing::OfData(const Gemm& p, int64_t width) {
  Packing packing(p.dtype, p.dtype == DType::kBF16 ? DType::kF32 : p.dtype, width, p.x.offset);
  const int64_t channels = p.depthwise ? p.columns : p.depth;
  packing.place_.c = packing.Add(channels, RoundUp(channels, width), p.x.c);
  packing.place_.w = packing.AddShared(p.width.in, p.x.w);
  packing.place_.h = packing.AddShared(p.height.in, p.x.h);
  packing.place_.n = packing.AddShared(p.images, p.x.n);
  packing.AddMatrices(p, p.x);
  return packing;
}

Packing Packing::OfWeights(const Gemm& p) {
  const int64_t width = p.in_half && !p.depthwise ? 2 * kQuad : kQuad;
  Packing packing(p.dtype, p.in_half ? DType::kF16 : DType::kF32, width, p.b.offset);
  packing.must_be_dense_ = p.taps() != 1;
  packing.place_.n = packing.Add(p.columns, RoundUp(p.columns, width), p.b.n);
  packing.place_.c = packing.Add(p.depth, p.depthwise ? 1 : RoundUp(p.depth, kQuad), p.b.c);
  packing.place_.w = packing.Add(p.width.kernel, p.width.kernel, p.b.w);
  packing.place_.h = packing.Add(p.height.kernel, p.height.kernel, p.b.h);
  packing.AddMatrices(p, p.b);
  return packing;
}

int64_t Packing::Add(int64_t extent, int64_t padded, int64_t stride) {
  if (padded != 1) axes_.push_back({extent, padded, stride});
  return std::exchange(bytes_, bytes_ * padded).value();
}

int64_t Packing::AddShared(int64_t extent, int64_t stride) {
  return stride == 0 ? 0 : Add(extent, extent, stride);
}

void Packing::AddMatrices(const Gemm& gemm, const GpuPlace& operand) {
  for (size_t i = 0; i < gemm.matrices.size(); ++i)
    place_.matrix[i] = AddShared(gemm.matrices[i], operand.matrix[i]);
}

bool Packing::fits() const { return bytes_.ok() && bytes() <= kMostPackedBytes; }

bool Packing::is_needless() const {
  const int64_t alignment = width_ * SizeOf(packed_);
  if (dtype_ != packed_ || must_be_dense_ || offset_ % alignment != 0) return false;
  Checked span = 0;
  for (const Axis& axis : axes_) {
    const bool sound = &axis == axes_.data() ? axis.stride == SizeOf(packed_)
                                             : axis.stride >= 0 && axis.stride % alignment == 0;
    if (!sound || axis.extent != axis.padded) return false;
    span = span + Checked(axis.stride) * axis.extent;
  }
  return span.ok() && span.value() <= kMostPackedBytes;
}

GpuLaunch Packing::OnDevice(int input, int64_t at, const GpuLimits& limits) const {
  TD_DCHECK(fits());
  PackParams params = {offset_, at, bytes() / quad_bytes(), std::ssize(axes_)};
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    params.axes[i] = {Divisor(i == 0 ? axis.padded / kQuad : axis.padded), axis.extent,
                      axis.stride};
  }
  return {.program = {absl::StrFormat("%s -DWIDENS=%d", TypeOptions(dtype_), dtype_ != packed_),
                      {RealSource(), kDivisorSource, kQuadsSource, kPackSource},
                      /*needs_long=*/false},
          .kernel = "pack",
          .operands = {{GpuOperand::Kind::kInput, input}, kScratchOperand},
          .params = ParamBytes(params),
          .group_size = limits.tuned_group_size,
          .groups = CeilDiv(params.quads, limits.tuned_group_size),
          .values_per_group = limits.tuned_group_size * kQuad};
}

GpuPacked Packing::OnHost(const Constant& constant) const {
  std::string key = "gemm quads";
  AppendBytes(key, constant.digest(), static_cast<int64_t>(dtype_), static_cast<int64_t>(packed_),
              offset_);
  for (const Axis& axis : axes_) AppendBytes(key, axis.extent, axis.padded, axis.stride);
  return {std::move(key), bytes(),
          [packing = *this, from = constant.data()](std::byte* to) { packing.Fill(from, to); }};
}

float Packing::GreatestMagnitude(const Constant& constant) const {
  float greatest = 0;
  if (bytes() == 0) return greatest;
  Elements().InMemoryOrder(0).ForEach(0, [&](const Window::Offsets& at) {
    const float magnitude = std::abs(LoadElement<float>(constant.data() + at[0]));
    if (magnitude > greatest || std::isnan(magnitude)) greatest = magnitude;
  });
  return greatest;
}

Window Packing::Elements() const {
  Window window({offset_, 0});
  int64_t stride = bytes();
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    stride /= axis->padded;
    window.Append({axis->extent, {axis->stride, stride}});
  }
  return window;
}

void Packing::Fill(const std::byte* from, std::byte* to) const {
  if (bytes() == 0) return;
  const Window window = Elements();
  // Strips of columns keep the lines that are being read in the cache.
  constexpr int64_t kStrip = 16;
  const int64_t columns = axes_[0].extent;
  for (int64_t begin = 0; begin < columns; begin += kStrip) {
    const Window strip = window.Slice(window.rank() - 1, begin, std::min(begin + kStrip, columns));
    if (dtype_ == packed_) {
      CopyWindow(strip, SizeOf(dtype_), from, to);
    } else if (dtype_ == DType::kF32) {
      Convert<float, Float16>(strip, from, to);
    } else if (dtype_ == DType::kF16) {
      Convert<Float16, float>(strip, from, to);
    } else {
      Convert<BFloat16, float>(strip, from, to);
    }
  }
}

}  // namespace tensord::gemm
