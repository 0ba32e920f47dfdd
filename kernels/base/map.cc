#include "kernels/base/map.h"

#include <array>
#include <cstring>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "kernels/base/move.h"

namespace tensord {
namespace {

// A multiple of every kernel's step, small enough to stay in the first-level cache.
constexpr int64_t kBufferBytes = 8192;
constexpr int64_t kCacheLine = 64;

// A larger output would not stay in the last-level cache beside its input. Non-temporal stores then
// save reading each line before it is written.
constexpr int64_t kStreamBytes = int64_t{10} << 20;

// Runs the kernel on `count` values in a buffer, which has room to round them up.
void MapBuffer(const MapKernel& kernel, std::byte* buffer, int64_t count) {
  const int64_t size = SizeOf(kernel.dtype);
  const int64_t rounded = RoundUp(count, kernel.step);
  std::memset(buffer + count * size, 0, (rounded - count) * size);
  kernel.run(buffer, buffer, rounded);
}

void MapRows(const MapKernel& kernel, bool stream, const Window& window, const std::byte* from,
             std::byte* to) {
  const int64_t size = SizeOf(kernel.dtype);
  const int64_t length = window.inner().extent;
  window.ForEach(1, [&](const Window::Offsets& at) {
    const std::byte* source = from + at[0];
    std::byte* target = to + at[1];
    const auto buffered = [&](int64_t begin, int64_t count) {
      if (count == 0) return;
      alignas(kCacheLine) std::array<std::byte, kBufferBytes> buffer;
      std::memcpy(buffer.data(), source + begin * size, count * size);
      MapBuffer(kernel, buffer.data(), count);
      std::memcpy(target + begin * size, buffer.data(), count * size);
    };
    // Long rows are written in whole cache lines. In place there is no use in non-temporal stores,
    // since the lines are in the cache anyway.
    const int64_t gap = -reinterpret_cast<intptr_t>(target) & (kCacheLine - 1);
    const bool align = length * size >= kBufferBytes && gap % size == 0;
    const int64_t head = align ? gap / size : 0;
    const int64_t body = (length - head) / kernel.step * kernel.step;
    buffered(0, head);
    (stream && align && source != target ? kernel.stream : kernel.run)(source + head * size,
                                                                       target + head * size, body);
    buffered(head + body, length - head - body);
  });
}

void MapPacked(const MapKernel& kernel, const Window& window, const std::byte* from,
               std::byte* to) {
  const int64_t size = SizeOf(kernel.dtype);
  const auto move = kernel.needs == Isa::kScalar ? CopyWindow : MoveSimd;
  alignas(64) std::array<std::byte, kBufferBytes> buffer;
  for (int64_t i = 0, count = window.CountTiles(kBufferBytes / size); i < count; ++i) {
    Window pack = window.Tile(i, kBufferBytes / size);
    Window unpack = pack;
    pack.MakeDense(1, size);
    unpack.MakeDense(0, size);
    move(pack, size, from, buffer.data());
    MapBuffer(kernel, buffer.data(), pack.size());
    move(unpack, size, buffer.data(), to);
  }
}

}  // namespace

CpuPlan PlanMap(const std::string& name, const MapKernel& kernel, const TensorInfo& input,
                const TensorInfo& output) {
  const int64_t size = SizeOf(kernel.dtype);
  const Window window = Window::Over(input, output).InMemoryOrder(1);
  const Window::Dim row = window.inner();
  const bool rows = row.strides[0] == size && row.strides[1] == size &&
                    (window.rank() == 1 || row.extent >= 8 * kernel.step);
  const bool stream = kernel.stream != nullptr && output.dense_size() > kStreamBytes;
  const auto run = [&kernel, rows, stream](const CpuOperands& operands, const Window& tile) {
    if (rows) return MapRows(kernel, stream, tile, operands.inputs[0], operands.outputs[0]);
    MapPacked(kernel, tile, operands.inputs[0], operands.outputs[0]);
  };
  return {.kernel = absl::StrFormat("%s/%s_%s/%s", IsaName(kernel.needs), name,
                                    DTypeName(kernel.dtype), rows ? "rows" : "packed"),
          .loops = {{window, kWindowBytes / size, run}}};
}

}  // namespace tensord
