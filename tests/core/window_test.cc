#include "core/window.h"

#include <algorithm>

#include "tests/support/random.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

std::vector<Window::Offsets> Visit(const Window& window) {
  std::vector<Window::Offsets> visited;
  window.ForEach(0, [&](const Window::Offsets& at) { visited.push_back(at); });
  return visited;
}

TEST(WindowTest, CollapsesUpToPadding) {
  TensorInfo padded = Dense(DType::kF32, {2, 3, 4, 5}, 2);
  EXPECT_EQ(Window::Over(padded).Collapsed().rank(), 1);
  ASSERT_TRUE(IsOk(padded.ExtendPadding({.right = 1})));
  const Window window = Window::Over(padded, padded.Packed()).Collapsed();
  ASSERT_EQ(window.rank(), 2);
  EXPECT_EQ(window.dim(0).extent, 24);
  EXPECT_EQ(window.dim(1).extent, 10);
}

TEST(WindowTest, SplitsEvenly) {
  const Window window = Window::Over(Dense(DType::kU8, {10}));
  EXPECT_EQ(window.Split(0, 0, 3).size(), 4);
  EXPECT_EQ(window.Split(0, 2, 3).size(), 3);
  EXPECT_EQ(Visit(window.Split(0, 2, 3)), Visit(window.Slice(0, 7, 10)));
}

TEST(WindowTest, EveryFormVisitsTheSamePositions) {
  Random random(1);
  for (int i = 0; i < 300; ++i) {
    const TensorInfo info = Dense(DType::kI16, random.AnyShape(500), random.Int(1, 2));
    const TensorInfo first = random.AnyLayout(info, true);
    const Window window = Window::Over(first, random.AnyLayout(info, false));
    std::vector<Window::Offsets> wanted = Visit(window);
    ASSERT_EQ(std::ssize(wanted), window.size());
    ASSERT_EQ(Visit(window.Collapsed()), wanted);

    const int64_t most = random.Int(1, 100);
    std::vector<Window::Offsets> tiled;
    for (int64_t t = 0; t < window.CountTiles(most); ++t) {
      ASSERT_LE(window.Tile(t, most).size(), most);
      std::ranges::copy(Visit(window.Tile(t, most)), std::back_inserter(tiled));
    }
    ASSERT_EQ(tiled, wanted);

    std::ranges::sort(wanted, {}, [](const Window::Offsets& at) { return at[1]; });
    ASSERT_EQ(Visit(window.InMemoryOrder(1)), wanted);
  }
}

TEST(WindowTest, EmptyHasNoTiles) {
  const Window window = Window::Over(Dense(DType::kU8, {3, 0, 2}));
  EXPECT_EQ(window.CountTiles(4), 0);
  EXPECT_TRUE(Visit(window.Collapsed()).empty());
}

}  // namespace
}  // namespace tensord
