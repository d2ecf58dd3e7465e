// The budget and the pool of blocks.
#include "engine/backends/thread_pool.h"
#include "engine/block_pool.h"
#include "engine/budget.h"
#include "tests/unit/testing.h"

namespace opserve {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

TEST(Budget, LargeRequestsLeaveRoomForSmallOnes) {
  Budget budget(64 * kMiB);
  while (budget.Take(kMiB).ok()) continue;
  EXPECT_EQ(budget.held(), 60 * kMiB);
  EXPECT_EQ(budget.Take(4096), absl::OkStatus());
}

TEST(Budget, ThreadsLeaveItExactAndOneRequestMayTakeItAll) {
  Budget budget(64 * kMiB);
  ThreadPool pool(8);
  pool.ForEach(10'000, [&](size_t size) { EXPECT_EQ(budget.Take(size), absl::OkStatus()); });
  EXPECT_EQ(budget.held(), 9'999 * 10'000 / 2);
  for (size_t size = 0; size < 10'000; ++size) budget.GiveBack(size);
  EXPECT_EQ(budget.held(), 0);
  EXPECT_EQ(budget.Take(64 * kMiB), absl::OkStatus());
  EXPECT_THAT(budget.Take(kMiB), Fails(absl::StatusCode::kUnavailable, {"retry"}));
}

TEST(BlockPool, ReusesABlockForAboutItsSize) {
  BlockPool pool;
  const std::byte* first = pool.Take(kMiB + 1)->bytes().data();
  const auto again = pool.Take(kMiB + 1000);
  EXPECT_EQ(again->bytes().data(), first);
  EXPECT_EQ(again->bytes().size(), kMiB * 5 / 4);
  EXPECT_NE(pool.Take(kMiB + 1000)->bytes().data(), first);
}

TEST(BlockPool, GivesIdleBlocksUpAtItsLimitAndWithAge) {
  BlockPool pool;
  pool.SetLimit(7 * kMiB);
  const auto start = Clock::now();
  int unmapped = 0;
  for (const size_t size : {1, 2, 3, 4}) pool.Take(size * kMiB)->BeforeUnmap([&] { ++unmapped; });
  EXPECT_EQ(unmapped, 2);
  pool.Trim(start);
  EXPECT_EQ(pool.idle_bytes(), 7 * kMiB);
  pool.Trim(Clock::time_point::max());
  EXPECT_EQ(unmapped, 4);
  EXPECT_EQ(pool.idle_bytes(), 0);
}

TEST(BlockPool, HasNoBlockLargerThanTheAddressSpace) {
  EXPECT_EQ(BlockPool().Take(size_t{1} << 60), nullptr);
}

}  // namespace
}  // namespace opserve
