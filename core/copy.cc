#include "core/copy.h"

#include <cstring>

namespace tensord {
namespace {

// `Size` is a constant for the common sizes, so that each copy is one load and one store.
template <typename Size>
void CopyElements(const Window& window, Size size, const std::byte* from, std::byte* to) {
  const Window::Dim row = window.inner();
  window.ForEach(1, [=](const Window::Offsets& at) {
    const std::byte* source = from + at[0];
    std::byte* target = to + at[1];
    for (int64_t i = 0; i < row.extent; ++i) {
      std::memcpy(target + i * row.strides[1], source + i * row.strides[0], size);
    }
  });
}

template <int64_t kSize>
using Fixed = std::integral_constant<int64_t, kSize>;

}  // namespace

void CopyWindow(const Window& window, int64_t size, const std::byte* from, std::byte* to) {
  Window runs = window.InMemoryOrder(1);
  if (runs.inner().strides[0] == size && runs.inner().strides[1] == size) {
    size *= runs.Remove(runs.rank() - 1).extent;
  }
  constexpr int64_t kShortRow = 8;  // A shorter row costs more to start than to copy.
  if (runs.rank() > 1 && runs.inner().extent < kShortRow && runs.inner(1).extent >= kShortRow) {
    runs.Append(runs.Remove(runs.rank() - 2));
  }
  switch (size) {
    case 1:
      return CopyElements(runs, Fixed<1>(), from, to);
    case 2:
      return CopyElements(runs, Fixed<2>(), from, to);
    case 3:
      return CopyElements(runs, Fixed<3>(), from, to);
    case 4:
      return CopyElements(runs, Fixed<4>(), from, to);
    case 6:
      return CopyElements(runs, Fixed<6>(), from, to);
    case 8:
      return CopyElements(runs, Fixed<8>(), from, to);
    case 12:
      return CopyElements(runs, Fixed<12>(), from, to);
    default:
      return CopyElements(runs, size, from, to);
  }
}

void CopyTensor(const TensorInfo& from_info, const std::byte* from, const TensorInfo& to_info,
                std::byte* to) {
  CopyWindow(Window::Over(from_info, to_info), SizeOf(from_info.dtype()), from, to);
}

}  // namespace tensord
