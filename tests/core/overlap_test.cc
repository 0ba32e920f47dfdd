#include "core/overlap.h"

#include <set>

#include "core/window.h"
#include "tests/support/random.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

std::multiset<int64_t> Bytes(const TensorInfo& info, int64_t start) {
  std::multiset<int64_t> bytes;
  Window::Over(info).ForEach(0, [&](const Window::Offsets& at) {
    for (int i = 0; i < SizeOf(info.dtype()); ++i) bytes.insert(start + at[0] + i);
  });
  return bytes;
}

TensorInfo AnyStrides(Random& random) {
  Shape shape(random.Int(0, 3));
  std::vector<int64_t> strides;
  for (int64_t& extent : shape) {
    extent = random.Int(0, 4);
    strides.push_back(random.Int(-25, 25));
  }
  return TensorInfo::Strided(random.Pick<DType>({DType::kU8, DType::kI16, DType::kF32}), shape,
                             strides, 300)
      .value();
}

TEST(OverlapTest, AgreesWithListingEveryByte) {
  Random random(1);
  for (int i = 0; i < 3000; ++i) {
    const TensorInfo a = AnyStrides(random);
    const TensorInfo b = AnyStrides(random);
    const int64_t distance = random.Int(-30, 30);
    const std::multiset<int64_t> own = Bytes(a, 0);
    ASSERT_EQ(OverlapsItself(a), std::set(own.begin(), own.end()).size() != own.size()) << i;
    bool shared = false;
    for (const int64_t byte : Bytes(b, distance)) shared = shared || own.contains(byte);
    ASSERT_EQ(Overlap(a, b, distance), shared) << i;
  }
}

TEST(OverlapTest, TellsApartViewsOfALargeImage) {
  const TensorInfo image = Dense(DType::kU8, {8, 4000, 6000, 3});
  const TensorInfo left = image.Slice(2, 0, 3000).value();
  EXPECT_FALSE(Overlap(left, image.Slice(2, 3000, 6000).value()));
  EXPECT_TRUE(Overlap(left, image.Slice(2, 2999, 6000).value()));
  EXPECT_FALSE(Overlap(image.Slice(3, 0, 1).value(), image.Slice(3, 1, 2).value()));
  EXPECT_FALSE(OverlapsItself(left.Permute({3, 1, 0, 2}).value()));
  EXPECT_FALSE(OverlapsItself(Dense(DType::kF32, {30000, 30000}).Permute({1, 0}).value()));
  const TensorInfo row = Dense(DType::kF32, {1'000'000});
  EXPECT_FALSE(Overlap(row.Slice(0, 1, 1'000'000, 4).value(), row.Slice(0, 0, 500'000, 2).value()));
  EXPECT_TRUE(SameElements(left, left));
  EXPECT_FALSE(SameElements(left, left, 3));
}

}  // namespace
}  // namespace tensord
