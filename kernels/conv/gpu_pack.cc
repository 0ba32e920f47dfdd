#include "kernels/conv/gpu_pack.h"

#include <algorithm>
#include <cstring>

#include "core/copy.h"
#include "core/dcheck.h"
#include "core/element.h"
#include "core/half.h"
#include "core/signature.h"

namespace tensord::gemm {
namespace {

constexpr std::string_view kQuadsSource =
#include "kernels/conv/quads.cl.inc"
    ;
constexpr std::string_view kPackSource =
#include "kernels/conv/pack.cl.inc"
    ;

constexpr int kMaxAxes = kMaxMatrixAxes + 4;
constexpr int64_t kMaxBytes = (int64_t{1} << 31) * kQuadBytes - 1;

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

template <typename Half>
void Widen(const Window& window, const std::byte* from, std::byte* to) {
  window.ForEach(0, [=](const Window::Offsets& at) {
    StoreElement(static_cast<float>(LoadElement<Half>(from + at[0])), to + at[1]);
  });
}

}  // namespace

std::string_view QuadsSource() { return kQuadsSource; }

Packing Packing::OfData(const Gemm& p) {
  Packing packing(p.dtype, p.x.offset);
  const int64_t channels = p.depthwise ? p.columns : p.depth;
  packing.place_.c = packing.Add(channels, RoundUp(channels, kQuad), p.x.c);
  packing.place_.w = packing.AddShared(p.width.in, p.x.w);
  packing.place_.h = packing.AddShared(p.height.in, p.x.h);
  packing.place_.n = packing.AddShared(p.images, p.x.n);
  packing.AddMatrices(p, p.x);
  return packing;
}

Packing Packing::OfWeights(const Gemm& p) {
  Packing packing(p.dtype, p.b.offset);
  packing.must_be_dense_ = p.taps() != 1;
  packing.place_.n = packing.Add(p.columns, RoundUp(p.columns, kQuad), p.b.n);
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

bool Packing::fits() const { return bytes_.ok() && bytes() <= kMaxBytes; }

bool Packing::is_needless() const {
  if (dtype_ != DType::kF32 || must_be_dense_ || offset_ % kQuadBytes != 0) return false;
  Checked span = 0;
  for (const Axis& axis : axes_) {
    const bool sound = &axis == axes_.data() ? axis.stride == sizeof(float)
                                             : axis.stride >= 0 && axis.stride % kQuadBytes == 0;
    if (!sound || axis.extent != axis.padded) return false;
    span = span + Checked(axis.stride) * axis.extent;
  }
  return span.ok() && span.value() <= kMaxBytes;
}

GpuLaunch Packing::OnDevice(int input, int64_t at, const GpuLimits& limits) const {
  TD_DCHECK(fits());
  PackParams params = {offset_, at, bytes() / kQuadBytes, std::ssize(axes_)};
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    params.axes[i] = {Divisor(i == 0 ? axis.padded / kQuad : axis.padded), axis.extent,
                      axis.stride};
  }
  return {.program = {TypeOptions(dtype_), {RealSource(), kQuadsSource, kPackSource}},
          .kernel = "pack",
          .operands = {{GpuOperand::Kind::kInput, input}, kScratchOperand},
          .params = ParamBytes(params),
          .group_size = limits.tuned_group_size,
          .groups = CeilDiv(params.quads, limits.tuned_group_size),
          .values_per_group = limits.tuned_group_size * kQuad};
}

GpuPacked Packing::OnHost(const Constant& constant) const {
  std::string key = "gemm quads";
  AppendBytes(key, constant.digest(), static_cast<int64_t>(dtype_), offset_);
  for (const Axis& axis : axes_) AppendBytes(key, axis.extent, axis.padded, axis.stride);
  return {std::move(key), bytes(),
          [packing = *this, from = constant.data()](std::byte* to) { packing.Fill(from, to); }};
}

void Packing::Fill(const std::byte* from, std::byte* to) const {
  Window window({offset_, 0});
  int64_t stride = bytes();
  for (auto axis = axes_.rbegin(); axis != axes_.rend() && stride > 0; ++axis) {
    stride /= axis->padded;
    window.Append({axis->extent, {axis->stride, stride}});
  }
  if (stride == 0) return;
  // Strips of columns keep the lines that are being read in the cache.
  constexpr int64_t kStrip = 16;
  const int64_t columns = axes_[0].extent;
  for (int64_t begin = 0; begin < columns; begin += kStrip) {
    const Window strip = window.Slice(window.rank() - 1, begin, std::min(begin + kStrip, columns));
    if (dtype_ == DType::kF32) {
      CopyWindow(strip, sizeof(float), from, to);
    } else if (dtype_ == DType::kF16) {
      Widen<Float16>(strip, from, to);
    } else {
      Widen<BFloat16>(strip, from, to);
    }
  }
}

}  // namespace tensord::gemm
