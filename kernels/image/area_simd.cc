// Shrinks an image by area, as OpenCV's INTER_AREA. The source rows that a target row covers are
// summed first, with their channels still interleaved. Then the pixels of that sum are, with a lane
// for each channel.
#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "kernels/base/simd.h"
#include "kernels/image/job.h"

namespace tensord::image {
namespace {

constexpr int64_t kSumValues = 4096;
constexpr int64_t kMaxPixels = 512;  // Of the target, in a strip.

// The sources of a pixel.
struct Cover {
  int32_t first;  // As an index of the sums.
  int32_t last;
  float first_share;
  float last_share;
};

}  // namespace
}  // namespace tensord::image

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

template <typename T, bool kAdds>
void SumRow(const std::byte* row, float share, int64_t count, float* sums) {
  const Tag<float> d;
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    Vec<float> values;
    if constexpr (std::is_same_v<T, float>) {
      values = LoadBytes(d, row + i * sizeof(T));
    } else {
      values = hn::ConvertTo(d, LoadAs<T>(Tag<int32_t>(), row + i));
    }
    hn::Store(hn::MulAdd(values, hn::Set(d, share), kAdds ? hn::Load(d, sums + i) : hn::Zero(d)), d,
              sums + i);
  }
  for (; i < count; ++i) {
    T value;
    std::memcpy(&value, row + i * sizeof(T), sizeof(T));
    sums[i] = value * share + (kAdds ? sums[i] : 0);
  }
}

// Stores four values for each pixel. With fewer channels, the next pixel overwrites the spare ones.
template <typename T>
void SumColumns(const float* sums, std::span<const image::Cover> covers, float share,
                int64_t channels, std::byte* to) {
  const hn::Full128<float> d;
  for (const image::Cover& cover : covers) {
    auto sum = hn::Mul(hn::LoadU(d, sums + cover.first), hn::Set(d, cover.first_share));
    for (int64_t i = cover.first + channels; i < cover.last; i += channels)
      sum = hn::MulAdd(hn::LoadU(d, sums + i), hn::Set(d, share), sum);
    if (cover.last != cover.first)
      sum = hn::MulAdd(hn::LoadU(d, sums + cover.last), hn::Set(d, cover.last_share), sum);
    if constexpr (std::is_same_v<T, float>) {
      StoreBytes(sum, to);
    } else {
      StoreBytes(hn::DemoteTo(hn::Rebind<T, decltype(d)>(), hn::NearestInt(sum)), to);
    }
    to += channels * sizeof(T);
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::image {
namespace {

bool HasDensePixels(const Plane* planes, int64_t channels, int64_t size) {
  return planes[0].pixel_stride == channels * size &&
         (channels == 1 || planes[1].offset == planes[0].offset + size);
}

// Makes `rows` rows of `count` pixels, from an image, column and row given by `at`.
template <typename T>
void RunStrip(const Job& job, const CpuOperands& operands, const Window::Offsets& at, int64_t count,
              int64_t rows) {
  const int64_t image = at[0];
  const int64_t left = at[1];
  const int64_t top = at[2];
  const int64_t channels = job.channels;
  const int64_t begin = job.x.First(left);
  Cover covers[kMaxPixels];
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = job.x.First(left + i);
    const int64_t last = job.x.End(left + i) - 1;
    covers[i] = {static_cast<int32_t>((first - begin) * channels),
                 static_cast<int32_t>((last - begin) * channels), job.x.Share(left + i, first),
                 job.x.Share(left + i, last)};
  }
  const int64_t values = covers[count - 1].last + channels;
  alignas(64) float sums[kSumValues + kMaxChannels];
  std::fill_n(sums + values, kMaxChannels, 0);
  std::byte pixels[kMaxPixels * kMaxChannels * sizeof(T)];
  const std::byte* from = operands.inputs[0] + job.from[0].Column(job.left + begin);
  for (int64_t y = top; y < top + rows; ++y) {
    for (int64_t first = job.y.First(y), end = job.y.End(y), i = first; i < end; ++i) {
      (i == first ? simd::SumRow<T, false>
                  : simd::SumRow<T, true>)(from + job.from[0].Row(image, job.top + i),
                                           job.y.Share(y, i), values, sums);
    }
    simd::SumColumns<T>(sums, std::span(covers, count), static_cast<float>(job.x.out) / job.x.in,
                        channels, pixels);
    const auto target = [&](int64_t c, int64_t i) {
      return operands.outputs[0] + job.to[c].Row(image, job.inner_top + y) +
             job.to[c].Column(job.inner_left + left + i);
    };
    if (HasDensePixels(job.to, channels, sizeof(T))) {
      std::memcpy(target(0, 0), pixels, count * channels * sizeof(T));
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t c = 0; c < channels; ++c)
        std::memcpy(target(c, i), pixels + (i * channels + c) * sizeof(T), sizeof(T));
    }
  }
}

}  // namespace

std::optional<ParallelLoop> AreaSimd(Job job) {
  // The channels may be in reverse order in memory, as in a view that turns BGR into RGB.
  if (job.from[0].offset > job.from[job.channels - 1].offset) {
    std::reverse(job.from, job.from + job.channels);
    std::reverse(job.to, job.to + job.channels);
  }
  if (!HasDensePixels(job.from, job.channels, job.from_size)) return std::nullopt;
  // A strip's source values must fit the buffer of sums, and one row of a strip must not be too
  // long for a window.
  const int64_t tall = job.y.in / job.y.out + 1;
  const int64_t room = std::min(kSumValues, 4 * kWindowBytes / tall) / job.channels - 2;
  const int64_t strip = std::clamp<int64_t>(room * job.x.out / job.x.in, 1, kMaxPixels);
  const auto run = [job, strip](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(1, [&](const Window::Offsets& at) {
      (job.from_size == 1 ? RunStrip<uint8_t> : RunStrip<float>)(job, operands, at,
                                                                 std::min(strip, job.x.out - at[1]),
                                                                 tile.inner().extent);
    });
  };
  Window rows;
  rows.Append({job.images, {1, 0, 0}});
  rows.Append({CeilDiv(job.x.out, strip), {0, strip, 0}});
  rows.Append({job.y.out, {0, 0, 1}});
  const int64_t values = std::min(strip, job.x.out) * job.x.in / job.x.out * job.channels;
  return ParallelLoop{rows, CeilDiv(2 * kWindowBytes, (values + 64) * tall), run};
}

}  // namespace tensord::image
