#include "backends/opencl/stream_copy.h"

#include <algorithm>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tensord {

#ifdef __SSE2__

// Non-temporal stores need not first read their cache lines, and copying several streams at once
// keeps more reads in flight than one.
void StreamCopy(const std::byte* from, int64_t size, std::byte* to) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kStreams = 4;
  constexpr int64_t kAhead = 1024;
  const int64_t head =
      std::min(size, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine));
  const int64_t each = (size - head) / (kStreams * kLine) * kLine;
  const int64_t end = head + kStreams * each;
  std::copy_n(from, head, to);
  for (int64_t first = head; first < head + each; first += kLine) {
    for (int64_t line = first; line < end; line += each) {
      __builtin_prefetch(from + std::min(line + kAhead, end));
#pragma GCC unroll 4
      for (int64_t at = 0; at < kLine; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + line + at),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + line + at)));
      }
    }
  }
  _mm_sfence();
  std::copy_n(from + end, size - end, to + end);
}

#else

// Arm's cores see a stream of whole lines, and write it past the caches by themselves.
void StreamCopy(const std::byte* from, int64_t size, std::byte* to) { std::copy_n(from, size, to); }

#endif

}  // namespace tensord
