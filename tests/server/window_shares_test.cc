#include "server/scheduler/window_shares.h"

#include <vector>

#include "tests/support/random.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

TEST(WindowSharesTest, EachThreadGoesThroughAShareThatSuitsItsSpeed) {
  WindowShares shares;
  shares.Deal(10, std::vector<double>{1, 1, 0.5});
  std::vector<int64_t> claimed;
  for (const int thread : {0, 1, 2, 0, 1, 2, 0, 2}) claimed.push_back(shares.Claim(thread));
  EXPECT_EQ(claimed, (std::vector<int64_t>{0, 4, 8, 1, 5, 9, 2, 7}));
}

TEST(WindowSharesTest, EachWindowIsClaimedOnceWhoeverAsks) {
  Random random(1);
  WindowShares shares;
  for (int round = 0; round < 500; ++round) {
    std::vector<double> speeds(random.Int(1, 12));
    for (double& speed : speeds) speed = random.Pick<double>({1, 0.43});
    const int64_t windows = random.Int(1, 100);
    const int64_t last_thread = random.Int(0, std::ssize(speeds) - 1);
    shares.Deal(windows, speeds);
    std::vector<int> claims(windows);
    for (int64_t i = 0; i < windows; ++i)
      ++claims.at(shares.Claim(static_cast<int>(random.Int(0, last_thread))));
    ASSERT_EQ(claims, std::vector<int>(windows, 1));
  }
}

}  // namespace
}  // namespace tensord
