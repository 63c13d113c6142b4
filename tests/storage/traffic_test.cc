// Writers, readers, deleters and collectors at once, on few enough chunks that
// they keep meeting. With no grace, packs vanish as early as they ever can.

#include "absl/synchronization/mutex.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class TrafficTest : public StoreTest,
                    public testing::WithParamInterface<uint64_t> {
 protected:
  static constexpr int kWriters = 3;
  static constexpr int kWritesEach = 25;
  static constexpr int kContents = 6;

  TrafficTest() {
    options.grace = absl::ZeroDuration();
    for (int i = 0; i < kContents; ++i) {
      contents_.push_back(Noise(i == 0 ? 100 : kPacked, i));
    }
  }

  // A put has a second blob, so that its pack can be left half dead.
  void WriteOne(std::mt19937_64& random) {
    const std::string& data = contents_[random() % kContents];
    v1::PutRequest put = PutOf("m", data);
    *put.add_blobs() = PutOf("", contents_[random() % kContents]).blobs(0);
    put.mutable_blobs(1)->mutable_spec()->set_name("other");
    const auto version = random() % 2 == 0 ? Put(put) : Upload("m", data);
    ASSERT_OK(version);
    const absl::MutexLock lock(&mutex_);
    live_[version->ref()] = &data;
  }

  void ReadOne(std::mt19937_64& random) {
    const auto [ref, data] = Pick(random, /*to_delete=*/false);
    if (data == nullptr) return std::this_thread::yield();
    const auto bytes = Read(ref);
    if (ReasonOf(bytes.status()) == Reason::kVersionNotFound) {
      const absl::MutexLock lock(&mutex_);
      EXPECT_FALSE(live_.contains(ref)) << bytes.status();
    } else {
      EXPECT_THAT(bytes, Gives(*data)) << ref;
    }
  }

  void DeleteOne(std::mt19937_64& random) {
    const auto [ref, data] = Pick(random, /*to_delete=*/true);
    if (data == nullptr) return std::this_thread::yield();
    EXPECT_OK(Delete(ref));
  }

  // The last live version is never deleted.
  std::pair<std::string, const std::string*> Pick(std::mt19937_64& random,
                                                  bool to_delete) {
    const absl::MutexLock lock(&mutex_);
    if (live_.size() <= (to_delete ? 1 : 0)) return {};
    const auto entry = std::next(live_.begin(), random() % live_.size());
    std::pair<std::string, const std::string*> picked = *entry;
    if (to_delete) live_.erase(entry);
    return picked;
  }

  std::vector<std::string> contents_;
  absl::Mutex mutex_;
  std::map<std::string, const std::string*> live_;
};

TEST_P(TrafficTest, LosesNothingAndLeavesNothing) {
  std::atomic<int> writing = kWriters;
  InParallel(kWriters + 5, [&](int thread) {
    SCOPED_TRACE(fmt::format("seed {}, thread {}", GetParam(), thread));
    std::mt19937_64 random(GetParam() * 100 + thread);
    if (thread < kWriters) {
      for (int i = 0; i < kWritesEach; ++i) WriteOne(random);
      --writing;
      return;
    }
    while (writing > 0) {
      if (thread == kWriters) {
        DeleteOne(random);
      } else if (thread <= kWriters + 2) {
        EXPECT_OK(Collect(store(), {}));
      } else {
        ReadOne(random);
      }
    }
  });

  ASSERT_OK(Reopen());
  for (const auto& [ref, data] : live_) EXPECT_THAT(Read(ref), Gives(*data));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
  EXPECT_EQ(Stats().collection_held(), "");
  ExpectConsistent();
  ASSERT_OK(Delete("m", "all: true"));
  ASSERT_OK(CollectFully());
  EXPECT_EQ(Stats().chunk_count(), 0);
  EXPECT_THAT(PackPaths(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Seeds, TrafficTest, testing::Values(1, 2));

}  // namespace
}  // namespace tensorkeep
