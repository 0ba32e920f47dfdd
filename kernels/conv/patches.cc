#include "kernels/conv/patches.h"

#include <algorithm>

#include "kernels/conv/multiply.h"

namespace tensord::gemm {

int64_t MostListedRows(int64_t taps) { return std::min(kMaxRunsPerWindow / taps, kMaxListedRows); }

void Patches::List(const std::byte* image, const std::byte* padding, Range rows,
                   const std::byte** runs) const {
  const ConvAxis across = width;  // A copy, which the stores cannot change.
  const int64_t step = across.out > 1 ? across.stride * x.w : 0;
  const int64_t line = rows.begin / across.out;
  int64_t first = rows.begin - line * across.out;
  int64_t n = line / height.out;
  int64_t out_h = line - n * height.out;
  for (int64_t done = 0; done < rows.count; first = 0) {
    const int64_t count = std::min(across.out - first, rows.count - done);
    const std::byte** list = runs + done;
    for (int64_t i = 0; i < height.kernel; ++i) {
      const int64_t h = out_h * height.stride - height.pad + i * height.dilation;
      for (int64_t j = 0; j < across.kernel; ++j, list += rows.count) {
        const int64_t w = first * across.stride + j * across.dilation - across.pad;
        int64_t begin = 0;
        int64_t end = count;
        while (begin < end && (w + begin * across.stride < 0 || h < 0 || h >= height.in))
          list[begin++] = padding;
        while (begin < end && w + (end - 1) * across.stride >= across.in) list[--end] = padding;
        if (begin == end) continue;
        auto at = reinterpret_cast<uintptr_t>(image + n * x.n + h * x.h +
                                              (w + begin * across.stride) * x.w);
#pragma GCC unroll 4
        for (; begin < end; ++begin, at += step)
          list[begin] = reinterpret_cast<const std::byte*>(at);
      }
    }
    done += count;
    if (++out_h == height.out) out_h = 0, ++n;
  }
}

int64_t MarginOf(const ConvAxis& width) {
  return std::max(width.pad, (width.out - 1) * width.stride + width.kernel - width.pad - width.in);
}

bool CanJoinTaps(const ConvProblem& p) {
  return p.groups == 1 && p.width.kernel > 1 && p.width.dilation == 1 &&
         p.group_in * p.width.kernel <= kMaxDepth &&
         MarginOf(p.width) <= std::min(p.width.in, kMaxTaps);
}

void JoinTaps(int64_t size, ConvProblem& p) {
  const int64_t margin = MarginOf(p.width);
  const int64_t pixel = p.group_in * size;
  p.width.in += 2 * margin;
  const int64_t line = p.width.in * pixel;
  p.x = {(margin - p.width.pad) * pixel, p.height.in * line, size, line, pixel};
  p.group_in *= p.width.kernel;
  p.width.kernel = 1;
  p.width.pad = 0;
}

}  // namespace tensord::gemm
