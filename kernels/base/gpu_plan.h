// GpuPlan is one operator call made ready for an OpenCL device: kernel sources, launch sizes and
// parameters. It is plain data, and making it calls no OpenCL, so any thread may do so. An
// operator's `plan_gpu` returns it. Partitioning asks for one to learn whether a node has a kernel,
// and backends/opencl builds and launches it.
#ifndef TENSORD_KERNELS_BASE_GPU_PLAN_H_
#define TENSORD_KERNELS_BASE_GPU_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/dtype.h"
#include "core/window.h"

namespace tensord {

inline constexpr int64_t kLocalBytesPerItem = 32;
inline constexpr int64_t kGpuVectorBytes = 16;

struct GpuLimits {
  // Work-items in a group, a power of two. It shapes the order of float sums, so it is fixed for a
  // device.
  int64_t max_group_size = 256;
  // The group size to use where it cannot change a result: a power of two, at most the above.
  int64_t tuned_group_size = 256;
  // The number of work-groups needed to occupy every core of the device.
  int64_t compute_units = 1;
  // Bytes of local memory that a group may have; 0 where that is no faster than global memory.
  int64_t fast_local_bytes = 0;
  bool has_half = false;  // Whether it computes in f16: cl_khr_fp16.
  bool has_long = true;   // Whether it has 64-bit integers, which the embedded profile may lack.
};

// Source text and build options. Neither ever holds a shape, or text from a user.
struct GpuProgram {
  auto operator<=>(const GpuProgram&) const = default;

  std::string options;
  std::vector<std::string_view> sources;  // Static. The prelude goes before them.
  bool needs_long = true;                 // False if its only wide integers are prelude.cl's Index.
};

struct GpuOperand {
  enum class Kind : uint8_t { kInput, kOutput, kScratch, kPacked };
  Kind kind;
  int index = 0;
};

// The first input, the first output, and the scratch. CPU plans name operands so too (moves.h).
inline constexpr GpuOperand kInputOperand = {GpuOperand::Kind::kInput};
inline constexpr GpuOperand kOutputOperand = {GpuOperand::Kind::kOutput};
inline constexpr GpuOperand kScratchOperand = {GpuOperand::Kind::kScratch};

// One kernel, whose arguments are a TENSOR for each operand, then LAUNCH: see prelude.cl.
struct GpuLaunch {
  GpuProgram program;
  std::string kernel;
  std::vector<GpuOperand> operands;
  std::string params;  // The bytes of the kernel's parameter struct.
  int64_t group_size = 1;
  int64_t groups = 0;
  int64_t values_per_group = 1;  // Lets a long launch be cut into short ones.
};

// Packed weights: bytes that are made from constants, once, and kept on the device. Like a
// constant, they are aligned to 64, and 64 bytes past their end may be read.
struct GpuPacked {
  std::string key;  // Covers all that the bytes depend on: see OpContext::ConstantKey.
  int64_t size = 0;
  // Writes the bytes into zeroed memory. It is called only if the device does not have them yet.
  // The constants are still alive then, but the OpContext is not.
  std::function<void(std::byte*)> fill;
};

struct GpuPlan {
  std::string kernel;               // For example "opencl/argmax_f32/long+merge".
  std::vector<GpuLaunch> launches;  // In order.
  int64_t scratch_bytes = 0;
  std::vector<GpuPacked> packed = {};  // What operands of the kind kPacked index.
};

// Divides numbers below 2^31 by multiplying. Laid out as Divisor in kernels/conv/divisor.cl.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t value);

  uint32_t extent = 1;
  uint32_t magic = 1;
  uint32_t shift = 0;
  uint32_t unused = 0;
};

// Operands 0 and 1 of a Window, laid out as Window in prelude.cl. It has at least one dimension.
struct GpuWindow {
  explicit GpuWindow(const Window& window);

  struct Dim {
    int64_t extent;
    int64_t strides[2];
    uint32_t magic;
    uint32_t shift;
  };
  int64_t size;
  int64_t rank;
  int64_t origin[2];
  Dim dims[Window::kMaxDims] = {};  // Innermost first.
};

template <typename Params>
std::string ParamBytes(const Params& params) {
  static_assert(std::has_unique_object_representations_v<Params>, "It must have no padding.");
  return {reinterpret_cast<const char*>(&params), sizeof(params)};
}

// The build options that tell prelude.cl the input's type.
std::string TypeOptions(DType dtype);

// real.cl, which loads and stores values of that type as floats.
std::string_view RealSource();

// Launches of `map` in map.cl: output = apply(input) at each position of `window`. `source` defines
// apply() on T, the bits of a `dtype`.
std::vector<GpuLaunch> MapLaunches(std::string_view source, DType dtype, const Window& window,
                                   const GpuLimits& limits);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_GPU_PLAN_H_
