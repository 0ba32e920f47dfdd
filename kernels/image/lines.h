// The vector micro-kernels of a Job whose source is u8. Each works on a line: a piece of a row,
// with a plane of 16-bit fixed-point levels for each channel. lines_simd.cc defines them, and
// pixels.cc calls them on the CPU workers. They need kSimdIsa.
#ifndef TENSORD_KERNELS_IMAGE_LINES_H_
#define TENSORD_KERNELS_IMAGE_LINES_H_

#include <cstddef>
#include <cstdint>

#include "kernels/image/job.h"

namespace tensord::image {

inline constexpr int64_t kLinePixels = 1024;
inline constexpr int64_t kLineBlock = 32;  // The pixels in the widest vector of bytes.
inline constexpr int kLevelBits = 5;       // The fraction bits of a level.
// Scale() takes at least this many values, and its factors repeat after as many.
inline constexpr int64_t kScaleBlock = 48;

struct Line {
  alignas(64) int16_t levels[kMaxChannels][kLinePixels];
};

// The gathered bytes of each source plane: one for each pixel, or two if a pixel blends two taps.
struct Samples {
  alignas(64) std::byte bytes[kMaxChannels][2 * kLinePixels];
};

// A job's colour conversion, in fixed point.
struct Mixer {
  explicit Mixer(const Job& job);

  Job::Colour colour;
  int channels;  // Those that have a source.
  int16_t black;
  int16_t matrix[3][4];
};

// Converts `count` pixels, a multiple of kLineBlock. With `weights`, which are fractions of 2^15,
// each is a blend of two converted taps.
void MakeLine(const Mixer& mixer, const Samples& samples, const int16_t* weights, int64_t count,
              Line& line);

// Blends at least kLineBlock pixels of two lines, and interleaves the channels that `order` names
// as bytes.
void BlendLines(const Line& first, const Line& second, int16_t weight, std::span<const int> order,
                int64_t count, std::byte* to);

// to[i] = levels[i] * gains[i % 3] + biases[i % 3], as f32. Both lists have kScaleBlock values.
// Unless they are the same throughout, `count` is a multiple of 3.
void Scale(const std::byte* levels, const float* gains, const float* biases, int64_t count,
           std::byte* to);

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_LINES_H_
