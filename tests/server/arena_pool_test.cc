#include "server/executors/arena_pool.h"

#include "gtest/gtest.h"

namespace tensord {
namespace {

TEST(ArenaPoolTest, KeepsWhatIsInSteadyUseAndFreesTheRest) {
  ArenaPool pool;
  ArenaPool::Block large = pool.Take(200 << 20).value();
  const std::weak_ptr<const Mapping> watched = large;
  pool.Return(std::move(large));
  for (int i = 0; i < 3; ++i) {
    ArenaPool::Block small = pool.Take(100).value();
    EXPECT_EQ(small->size(), 64 << 10);
    pool.Return(std::move(small));
    pool.Trim();
  }
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ(pool.mapped(), 2);
}

}  // namespace
}  // namespace tensord
