#include "server/scheduler/memory_quota.h"

#include <algorithm>
#include <random>

#include "tests/support/support.h"

namespace tensord {
namespace {

using enum Priority;
using Claim = std::shared_ptr<MemoryQuota::Claim>;

class MemoryQuotaTest : public testing::Test {
 protected:
  Claim Ask(Priority priority, int64_t bytes, ClientId client = {1, 1}, bool paced = false) {
    return quota_->Ask({client, priority, bytes, paced}, [this] { ++wakings_; });
  }

  const std::shared_ptr<MemoryQuota> quota_ =
      std::make_shared<MemoryQuota>("bytes", Limit{.for_user = 100, .in_all = 160});
  int wakings_ = 0;
};

TEST_F(MemoryQuotaTest, OnlyWhatCannotFitAloneIsRefused) {
  const Claim all = Ask(kNormal, 100);
  EXPECT_TRUE(all->granted());
  EXPECT_TRUE(IsOk(quota_->CheckFitsAlone(100)));
  EXPECT_TRUE(Fails(quota_->CheckFitsAlone(101), "max-bytes-per-user is 100, and this asks for 101",
                    StatusCode::kResourceExhausted));
}

TEST_F(MemoryQuotaTest, LowPrioritiesLeaveRoomForHigherOnes) {
  std::vector<Claim> claims;
  for (const Priority priority : {kBackground, kNormal, kRealtime}) {
    for (int i = 0; i < 10; ++i) claims.push_back(Ask(priority, 5));
    EXPECT_EQ(quota_->held(), priority == kBackground ? 50 : priority == kNormal ? 75 : 100);
  }
}

TEST_F(MemoryQuotaTest, RealtimeWorkDoesNotWaitForOneLargeClaim) {
  const Claim large = Ask(kBackground, 100);
  const Claim camera = Ask(kRealtime, 25);
  EXPECT_TRUE(large->granted() && camera->granted());
  EXPECT_FALSE(Ask(kRealtime, 1)->granted());
}

TEST_F(MemoryQuotaTest, SmallClaimsDoNotStarveALargeOne) {
  Claim small = Ask(kNormal, 10);
  Claim large = Ask(kNormal, 95);
  const Claim later = Ask(kNormal, 10);
  EXPECT_FALSE(large->granted() || later->granted());
  EXPECT_TRUE(Ask(kNormal, 10, {2, 2})->granted()) << "another user has a quota of its own";
  small.reset();
  EXPECT_TRUE(large->granted());
  large.reset();
  EXPECT_TRUE(later->granted());
  EXPECT_EQ(wakings_, 2);
}

TEST_F(MemoryQuotaTest, AStalledClientHoldsUpOnlyWhatNeedsItsMemory) {
  const Claim stalled = Ask(kNormal, 10, {1, 1}, true);
  const Claim large = Ask(kNormal, 95);
  EXPECT_FALSE(large->granted());
  EXPECT_TRUE(Ask(kNormal, 10)->granted());
}

TEST_F(MemoryQuotaTest, ProcessesTakeTurns) {
  std::vector<Claim> flood;
  for (int i = 0; i < 10; ++i) flood.push_back(Ask(kNormal, 60));
  const Claim modest = Ask(kNormal, 60, {1, 2});
  flood.erase(flood.begin(), flood.begin() + 2);
  EXPECT_TRUE(modest->granted());
}

TEST_F(MemoryQuotaTest, AWaitEndsWithItsReason) {
  const Claim all = Ask(kNormal, 100);
  EXPECT_TRUE(
      Fails(quota_->Take({{1, 1}, kNormal, 1}, [] { return Status(StatusCode::kCancelled, "no"); }),
            "no", StatusCode::kCancelled));
  EXPECT_EQ(quota_->waiting(), 0);
}

TEST_F(MemoryQuotaTest, EveryClaimIsGrantedInTheEnd) {
  std::mt19937 random(1);
  std::vector<Claim> claims;
  for (int i = 0; i < 500; ++i) {
    claims.push_back(Ask(std::array{kBackground, kNormal, kRealtime}[random() % 3],
                         1 + static_cast<int64_t>(random() % 100), {random() % 3, random() % 4}));
  }
  while (!claims.empty()) {
    ASSERT_LE(quota_->held(), 160 + 160 / 4);
    std::ranges::shuffle(claims, random);
    const auto running = std::ranges::find_if(claims, &MemoryQuota::Claim::granted);
    ASSERT_NE(running, claims.end()) << claims.size() << " claims wait for nothing";
    claims.erase(running);
  }
  EXPECT_EQ(quota_->held() + quota_->waiting(), 0);
}

}  // namespace
}  // namespace tensord
