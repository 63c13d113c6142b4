#include <vector>

#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/ingest/write_behind.h"

namespace tensorkeep {
namespace {

TEST(WriteBehindTest, ReturnsWhileAStepRunsAndKeepsTheOrder) {
  std::vector<int> ran;
  absl::Notification queued;
  WriteBehind behind;
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(behind
                    .Add([&, i] {
                      queued.WaitForNotification();
                      ran.push_back(i);
                      return absl::OkStatus();
                    })
                    .ok());
  }
  queued.Notify();
  ASSERT_TRUE(behind.Drain().ok());
  EXPECT_THAT(ran, testing::ElementsAre(0, 1, 2));
}

TEST(WriteBehindTest, AnIdleQueueThatFillsTheLimitStopsNoOther) {
  WriteBehind idle;
  EXPECT_TRUE(idle.Charge(uint64_t{64} << 20));
  WriteBehind busy;
  int done = 0;
  for (int i = 0; i < 20; ++i) {
    EXPECT_FALSE(busy.Charge(1 << 20));
    ASSERT_OK(busy.Add([&] {
      ++done;
      return absl::OkStatus();
    }));
  }
  ASSERT_OK(busy.Drain());
  EXPECT_EQ(done, 20);
}

TEST(WriteBehindTest, WaitsOnceTheLimitIsReached) {
  int done = 0;
  WriteBehind behind;
  EXPECT_FALSE(behind.Charge(kGiB));
  ASSERT_TRUE(behind
                  .Add([&] {
                    absl::SleepFor(absl::Milliseconds(20));
                    ++done;
                    return absl::OkStatus();
                  })
                  .ok());
  EXPECT_TRUE(behind.Charge(1));
  EXPECT_EQ(done, 1);
}

TEST(WriteBehindTest, AllShareOneLimitAndGiveBackWhatTheyNeverQueued) {
  WriteBehind other;
  {
    WriteBehind dropped;
    EXPECT_FALSE(dropped.Charge(kGiB));
    EXPECT_FALSE(other.Charge(1));
  }
  EXPECT_TRUE(other.Charge(1));
}

TEST(WriteBehindTest, NoStepRunsAfterAFailure) {
  const absl::Status failure = absl::DataLossError("the disk");
  absl::Notification queued;
  bool ran = false;
  WriteBehind behind;
  ASSERT_TRUE(behind
                  .Add([&] {
                    queued.WaitForNotification();
                    return absl::Status(failure);
                  })
                  .ok());
  ASSERT_TRUE(behind
                  .Add([&] {
                    ran = true;
                    return absl::OkStatus();
                  })
                  .ok());
  queued.Notify();
  EXPECT_EQ(behind.Drain(), failure);
  EXPECT_EQ(behind.Add(absl::OkStatus), failure);
  EXPECT_FALSE(ran);
}

}  // namespace

}  // namespace tensorkeep
