#include "compiler/arena.h"

#include "tests/support/random.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

TEST(ArenaLayoutTest, LiveRangesNeverMeetAndGapsJoinUp) {
  Random random(1);
  ArenaLayout arena;
  std::map<int64_t, int64_t> live;
  for (int i = 0; i < 3000; ++i) {
    if (live.empty() || random.Chance(0.52)) {
      const int64_t bytes = random.Int(1, 5000);
      const auto [added, fresh] = live.emplace(arena.Allocate(bytes), bytes);
      ASSERT_TRUE(fresh);
      ASSERT_LE(added->first + bytes,
                std::next(added) == live.end() ? arena.size() : std::next(added)->first);
      ASSERT_TRUE(added == live.begin() ||
                  std::prev(added)->first + std::prev(added)->second <= added->first);
    } else {
      const auto gone = live.extract(std::next(live.begin(), random.Int(0, std::ssize(live) - 1)));
      arena.Free(gone.key(), gone.mapped());
    }
  }
  for (const auto& [offset, bytes] : live) arena.Free(offset, bytes);
  const int64_t size = arena.size();
  EXPECT_EQ(arena.Allocate(size), 0);
  EXPECT_EQ(arena.size(), size);
}

}  // namespace
}  // namespace tensord
