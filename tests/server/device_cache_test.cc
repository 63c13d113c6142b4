// The interleavings that a test through the API cannot choose.

#include <thread>

#include "absl/synchronization/notification.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/server/memory/device_cache.h"
#include "tests/tensor/matchers.h"

namespace tensorkeep {
namespace {

using Use = DeviceCache::Use;

class DeviceCacheTest : public testing::Test {
 protected:
  // An image of one of the cache's two MiB, unless it is given a size.
  absl::StatusOr<DeviceCache::CachePin> Acquire(
      int64_t version, Use use,
      const CancelCheck& cancel_check = absl::OkStatus,
      const CancelCheck& fill = absl::OkStatus, uint64_t bytes = kMiB) {
    const ImagePlan plan{.version = version,
                         .ref = std::to_string(version),
                         .device = &HostDevice(),
                         .bytes = bytes,
                         .key = Digest::Of(std::to_string(version))};
    const auto load = [&]() -> absl::StatusOr<std::unique_ptr<Image>> {
      ++loads_;
      TK_ASSIGN_OR_RETURN(SharedBuffer memory,
                          HostDevice().MakeShared(
                              bytes, [&](char* /*out*/) { return fill(); }));
      return std::make_unique<Image>(plan, Manifest(), std::move(memory));
    };
    return cache_.Acquire(plan, use, load, cancel_check);
  }

  // A cancel check that runs `action` once its caller is seen to be waiting.
  static CancelCheck OnceWaiting(std::function<void()> action) {
    return [action = std::move(action), calls = 0]() mutable {
      if (++calls == 3) action();
      return absl::OkStatus();
    };
  }

  // Runs `meanwhile` during a load, which ends with `outcome` once the
  // cancel check that `meanwhile` is given has been kept waiting.
  void DuringALoad(const absl::Status& outcome,
                   const std::function<void(const CancelCheck&)>& meanwhile) {
    absl::Notification loading;
    absl::Notification waited;
    const std::jthread first([&] {
      const auto fill = [&] {
        loading.Notify();
        EXPECT_TRUE(waited.WaitForNotificationWithTimeout(absl::Seconds(30)));
        return outcome;
      };
      EXPECT_EQ(Acquire(1, Use::kCache, absl::OkStatus, fill).status(),
                outcome);
    });
    loading.WaitForNotification();
    meanwhile(OnceWaiting([&] { waited.Notify(); }));
  }

  DeviceCache cache_{HostDevice(), 2 * kMiB};
  std::atomic<int> loads_ = 0;
};

TEST_F(DeviceCacheTest, ASecondCallerWaitsForTheFirstOnesLoad) {
  DuringALoad(absl::OkStatus(), [&](const CancelCheck& cancel_check) {
    EXPECT_THAT(Acquire(1, Use::kLease, cancel_check), IsOk());
  });
  EXPECT_EQ(loads_, 1);
}

TEST_F(DeviceCacheTest, ItLoadsForItselfIfTheFirstGivesUp) {
  DuringALoad(absl::CancelledError(), [&](const CancelCheck& cancel_check) {
    EXPECT_THAT(Acquire(1, Use::kLease, cancel_check), IsOk());
  });
  EXPECT_EQ(loads_, 2);
  EXPECT_EQ(cache_.Stats().used_size(), kMiB);
}

TEST_F(DeviceCacheTest, RoomThatALoadHasIsWaitedForAndNotRefused) {
  DuringALoad(absl::OkStatus(), [&](const CancelCheck& cancel_check) {
    EXPECT_THAT(Acquire(2, Use::kLease, cancel_check, absl::OkStatus, 2 * kMiB),
                IsOk());
  });
  EXPECT_THAT(cache_.Versions(), testing::ElementsAre(testing::Key(2)));
}

TEST_F(DeviceCacheTest, EvictedMemoryIsNotReusedWhileAReadPointsIntoIt) {
  ASSERT_THAT(Acquire(1, Use::kCache), IsOk());
  std::shared_ptr<const Image> read = cache_.ImagesOf(1).at(0);
  const auto end_read = [&] {
    EXPECT_TRUE(read->retired());
    EXPECT_EQ(loads_, 1);
    read.reset();
  };
  EXPECT_THAT(Acquire(2, Use::kUserPin, OnceWaiting(end_read), absl::OkStatus,
                      2 * kMiB),
              IsOk());
  EXPECT_EQ(read, nullptr);
}

TEST_F(DeviceCacheTest, AStalledReadCountsAndBlocksNoLoadThatFitsBesideIt) {
  const Bytes chunk(std::string(600 * kKiB, 'x'));
  ASSERT_THAT(Acquire(1, Use::kCache), IsOk());
  const std::shared_ptr<const Image> stalled = cache_.ImagesOf(1).at(0);
  cache_.Evict(1);
  for (const char* name : {"a", "b", "c"})
    cache_.AddChunk("space", Digest::Of(name), chunk);
  EXPECT_THAT(cache_.Stats().used_size(),
              testing::AllOf(testing::Gt(kMiB), testing::Le(2 * kMiB)));

  EXPECT_THAT(Acquire(2, Use::kCache), IsOk());
  EXPECT_EQ(cache_.Stats().used_size(), 2 * kMiB);
}

TEST_F(DeviceCacheTest, ChunksAndImagesAgeTogether) {
  const Bytes chunk(std::string(600 * kKiB, 'x'));
  cache_.AddChunk("space", Digest::Of("old"), chunk);
  ASSERT_THAT(Acquire(1, Use::kCache), IsOk());
  cache_.AddChunk("space", Digest::Of("newer"), chunk);
  EXPECT_FALSE(cache_.FindChunk("space", Digest::Of("old")));
  EXPECT_EQ(cache_.Versions().size(), 1);

  cache_.AddChunk("space", Digest::Of("newest"), chunk);
  EXPECT_EQ(cache_.Versions().size(), 0);
  EXPECT_TRUE(cache_.FindChunk("space", Digest::Of("newer")));
}

TEST_F(DeviceCacheTest, AScanIsKeptOnlyIfItComesAgainAndFits) {
  const Bytes chunk(std::string(600 * kKiB, 'x'));
  const auto scan = [&](std::string_view names) {
    for (const char& name : names) {
      const ChunkRef ref{Digest::Of({&name, 1}), 600 * kKiB};
      if (cache_.OfferChunk("space", ref))
        cache_.AddChunk("space", ref.hash, chunk);
    }
  };
  cache_.AddChunk("space", Digest::Of("in use"), chunk);
  const uint64_t before = cache_.Stats().used_size();
  scan("abcd");
  scan("abcd");
  scan("xy");
  EXPECT_EQ(cache_.Stats().used_size(), before);
  scan("xy");
  for (const char* name : {"in use", "x", "y"})
    EXPECT_TRUE(cache_.FindChunk("space", Digest::Of(name))) << name;
}

TEST_F(DeviceCacheTest, ACondemnedImageCountsUntilItsLeaseEnds) {
  std::optional<DeviceCache::CachePin> lease = Must(Acquire(1, Use::kLease));
  cache_.Condemn(1, lease->image());
  ASSERT_THAT(Acquire(1, Use::kCache), IsOk());
  EXPECT_EQ(loads_, 2);
  EXPECT_EQ(cache_.Stats().used_size(), 2 * kMiB);

  lease.reset();
  EXPECT_EQ(cache_.Stats().used_size(), kMiB);
  EXPECT_EQ(cache_.ImagesOf(1).size(), 1);
}

}  // namespace

}  // namespace tensorkeep
