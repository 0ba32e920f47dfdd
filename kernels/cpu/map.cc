#include "kernels/cpu/map.h"

#include <array>
#include <cstring>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "kernels/cpu/move.h"

namespace tensord {
namespace {

// A multiple of every kernel's step, small enough to stay in the first-level cache.
constexpr int64_t kBufferBytes = 8192;

// Runs the kernel on `count` values in a buffer, which has room to round them up.
void MapBuffer(const MapKernel& kernel, std::byte* buffer, int64_t count) {
  const int64_t size = SizeOf(kernel.dtype);
  const int64_t rounded = RoundUp(count, kernel.step);
  std::memset(buffer + count * size, 0, (rounded - count) * size);
  kernel.run(buffer, buffer, rounded);
}

void MapRows(const MapKernel& kernel, const Window& window, const std::byte* from, std::byte* to) {
  const int64_t size = SizeOf(kernel.dtype);
  const int64_t tail = window.inner().extent % kernel.step;
  const int64_t body = window.inner().extent - tail;
  window.ForEach(1, [&](const Window::Offsets& at) {
    kernel.run(from + at[0], to + at[1], body);
    if (tail == 0) return;
    std::array<std::byte, kBufferBytes> buffer;
    std::memcpy(buffer.data(), from + at[0] + body * size, tail * size);
    MapBuffer(kernel, buffer.data(), tail);
    std::memcpy(to + at[1] + body * size, buffer.data(), tail * size);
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
  const auto run = [&kernel, rows](const CpuOperands& operands, const Window& tile) {
    (rows ? MapRows : MapPacked)(kernel, tile, operands.inputs[0], operands.outputs[0]);
  };
  return {.kernel = absl::StrFormat("%s/%s_%s/%s", IsaName(kernel.needs), name,
                                    DTypeName(kernel.dtype), rows ? "rows" : "packed"),
          .passes = {{window, kWindowBytes / size, run}}};
}

}  // namespace tensord
