// Fetching ahead, and the cache on disk of a remote store.

#include <atomic>

#include <fcntl.h>
#include "tensorkeep/storage/packs/disk_pack_store.h"
#include "tensorkeep/storage/store/chunk_fetcher.h"
#include "tensorkeep/tensor/device.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

ChunkKey CacheKeyOf(const std::string& bytes) {
  return {"space", Digest::Of(bytes)};
}

// It is opened again now and then, with another capacity.
TEST(RingCacheTest, KeepsTheNewestWithinItsSizeAcrossRestarts) {
  const TempFolder folder;
  uint64_t capacity = 100'000;
  auto cache = Must(DiskCache::Open(folder.path(), capacity));
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp,cert-msc32-c)
  std::vector<std::string> chunks;
  size_t shrunk_at = 0;
  for (int i = 0; i < 300; ++i) {
    const std::string& newest =
        chunks.emplace_back(Noise(8 + random() % 20'000, i));
    cache->Put(CacheKeyOf(newest), Bytes(newest));
    cache->Flush();
    if (i % 3 == 0) {
      const uint64_t before = capacity;
      if (i % 30 == 0) capacity = 100'000 + random() % 200'000;
      if (capacity < before) shrunk_at = chunks.size();
      cache.reset();
      cache = Must(DiskCache::Open(folder.path(), capacity));
    }
    uint64_t held = 0;
    for (size_t j = 0; j < chunks.size(); ++j) {
      if (!cache->Contains(CacheKeyOf(chunks[j]))) {
        ASSERT_TRUE(j + 3 < chunks.size() || j < shrunk_at) << i << " " << j;
        continue;
      }
      const auto got =
          cache->Get(CacheKeyOf(chunks[j]), ChunkRef::Of(chunks[j]));
      ASSERT_TRUE(got.has_value() && got->bytes.view() == chunks[j])
          << i << " " << j;
      held += chunks[j].size();
    }
    ASSERT_LE(held, capacity);
    ASSERT_LE(DiskCache::SizeIn(folder.path()), capacity);
  }
}

TEST(RingCacheTest, ADamagedIndexLosesOnlyItsDamagedEntry) {
  const TempFolder folder;
  auto cache = Must(DiskCache::Open(folder.path(), kMiB));
  for (const std::string bytes : {"first", "second"}) {
    cache->Put(CacheKeyOf(bytes), Bytes(bytes));
    cache->Flush();
  }
  cache.reset();
  FlipBit(folder / "chunk-cache.index", 33);
  cache = Must(DiskCache::Open(folder.path(), kMiB));
  EXPECT_FALSE(cache->Contains(CacheKeyOf("first")));
  EXPECT_TRUE(cache->Get(CacheKeyOf("second"), ChunkRef::Of("second")));
}

TEST(RingCacheTest, DamageAndOtherNamespacesAreMisses) {
  const TempFolder folder;
  const auto cache = Must(DiskCache::Open(folder.path(), kMiB));
  const std::string bytes = Noise(5000, 1);
  const ChunkRef ref = ChunkRef::Of(bytes);
  cache->Put(CacheKeyOf(bytes), Bytes(bytes));
  cache->Flush();
  EXPECT_FALSE(cache->Get({"other", ref.hash}, ref).has_value());
  FlipBit(folder / "chunk-cache", 77);
  EXPECT_FALSE(cache->Get(CacheKeyOf(bytes), ref).has_value());
  EXPECT_FALSE(cache->Contains(CacheKeyOf(bytes)));
}

TEST(RingCacheTest, TakesWhatFitsItsBacklogAndServesThatAtOnce) {
  const TempFolder folder;
  const auto cache = Must(DiskCache::Open(folder.path(), 8 * kMiB, kMiB / 2));
  for (const size_t size : {kMiB / 2, kMiB / 2 + 1, kMiB / 4 + 5, size_t{9}}) {
    const std::string bytes = Noise(size, 1);
    const Buffer buffer = Must(HostDevice().Allocate(size));
    bytes.copy(buffer.data(), size);
    cache->Put(CacheKeyOf(bytes), buffer.bytes());
    for (const char* when : {"at once", "from the disk"}) {
      const auto got = cache->Get(CacheKeyOf(bytes), ChunkRef::Of(bytes));
      EXPECT_EQ(got && got->bytes.view() == bytes, size <= kMiB / 2)
          << size << when;
      cache->Flush();
    }
  }
}

std::string ContentsOf(const std::string& path) {
  return Must(Must(File::Open(path, O_RDONLY)).ReadAll(kGiB));
}

TEST(RingCacheTest, ErasingLeavesNothingButWhatIsKept) {
  const TempFolder folder;
  auto cache = Must(DiskCache::Open(folder.path(), 100'000));
  std::vector<std::string> chunks;
  // The ring comes round, so that parts of evicted chunks lie about too.
  for (int i = 0; i < 20; ++i) {
    const std::string& bytes =
        chunks.emplace_back(20'000 - 701 * i, static_cast<char>('A' + i));
    cache->Put(CacheKeyOf(bytes), Bytes(bytes));
    cache->Flush();
  }
  const std::string& kept = chunks[18];
  std::vector<DiskCache::Name> others = cache->List();
  ASSERT_EQ(std::erase(others, DiskCache::Name(DiskCache::TagOf("space"),
                                               Digest::Of(kept))),
            1);
  ASSERT_OK(cache->Erase(others));

  std::string left = ContentsOf(folder / "chunk-cache");
  std::erase(left, '\0');
  EXPECT_TRUE(left == kept);
  EXPECT_EQ(ContentsOf(folder / "chunk-cache.index")
                .find(Digest::Of(chunks[19]).bytes()),
            std::string::npos);
  cache->Put(CacheKeyOf("later"), Bytes(std::string("later")));
  cache->Flush();
  cache.reset();
  cache = Must(DiskCache::Open(folder.path(), 100'000));
  EXPECT_EQ(cache->List().size(), 2);
  for (const std::string& bytes : {kept, std::string("later")})
    EXPECT_TRUE(cache->Get(CacheKeyOf(bytes), ChunkRef::Of(bytes)));
}

class FetcherTest : public StoreTest {
 protected:
  // From now on, with nothing cached.
  void GoRemote() {
    ASSERT_OK(store().FetchThroughCache(TempFolder().path(), 64 * kMiB));
  }

  void TearDown() override {
    GoRemote();  // Waits for the fetches that are under way.
    StoreTest::TearDown();
  }

  void CountPackReads() {
    hooks.step = [this](Step step, const std::string&) {
      if (step == Step::kReadPack) ++pack_reads_;
      return absl::OkStatus();
    };
  }

  std::atomic<int> pack_reads_ = 0;
};

TEST_F(FetcherTest, ReadersAtOnceFetchEachChunkOnce) {
  const std::string data = Noise(20 * kMiB, 1);
  ASSERT_OK(Upload("m", data));
  CountPackReads();
  GoRemote();
  InParallel(8, [&](int) { EXPECT_THAT(Read("m"), Gives(data)); });
  EXPECT_EQ(pack_reads_, 20);
}

TEST_F(FetcherTest, ALocalChunkIsReadOnceForEachRead) {
  const std::string data = Noise(40 * kMiB, 1);
  ASSERT_OK(Upload("m", data));
  CountPackReads();
  store().FetchFromDisk();
  EXPECT_THAT(Read("m"), Gives(data));
  EXPECT_EQ(pack_reads_, 40);

  for (const std::string& pack : PackPaths()) FlipBit(pack, 5 * kMiB);
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "is damaged"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 1);
  store().FetchFromDisk();  // Waits for the fetches that are under way.
  ASSERT_OK(Upload("m", data));
  EXPECT_THAT(Read("m@1"), Gives(data));
}

TEST_F(FetcherTest, ABoxFetchesExactlyItsChunks) {
  const std::string data = Noise(16 * kMiB, 1);
  const std::string id =
      Must(Begin("ref: 'm' blobs { spec { name: 'b' dtype: 'uint8' shape: [4, "
                 "4, 1048576] } }"));
  ASSERT_OK(Send(id, "blob: 'b'", 0, data));
  ASSERT_OK(Commit(id));
  CountPackReads();
  for (const Box& box :
       {Box{{0, 1, 5}, {4, 1, 10}}, Box{{1, 2, 0}, {3, 2, kMiB}},
        Box{{3, 3, 9}, {1, 1, 1}}}) {
    GoRemote();
    pack_reads_ = 0;
    ASSERT_OK(Read("m", "b", box));
    GoRemote();
    EXPECT_EQ(pack_reads_, box.shape[0] * box.shape[1]);
  }
}

TEST_F(FetcherTest, AWriteNeverReliesOnALostPackThatItCouldNotMark) {
  const std::string data = Noise(3 * kMiB, 1);
  ASSERT_OK(Upload("old", data));
  fs::remove(PackPaths().front());
  GoRemote();
  for (int failing = 0; failing < 6; ++failing) {
    int writes = 0;
    hooks.step = [&](Step step, const std::string&) {
      return step == Step::kWrite && writes++ == failing
                 ? MakeError(Reason::kInterrupted, "injected")
                 : absl::OkStatus();
    };
    const absl::StatusOr<v1::Version> version = Put("m", data);
    hooks = {};
    if (version.ok()) {
      EXPECT_THAT(Read(version->ref()), Gives(data)) << failing;
    }
  }
  EXPECT_THAT(Read("old"), Gives(data));
}

TEST_F(FetcherTest, AChunkThatMovedIsFoundAgain) {
  const std::string kept = Noise(kMiB, 1);
  ASSERT_OK(Upload("old", kept + Noise(kMiB, 2)));
  ASSERT_OK(Upload("m", kept));
  ASSERT_OK(Purge("old@1"));
  GoRemote();
  // Another replica repacks between this one's lookup and its request.
  Before(Step::kReadPack, [&] {
    const auto other = Must(
        Store::Open(Must(OpenCatalog()),
                    Must(OpenDiskPackStore(folder / "packs")), {.grace = {}}));
    EXPECT_EQ(Must(Collect(*other, {})).repacked_pack_count(), 1);
  });
  EXPECT_THAT(Read("m"), Gives(kept));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

}  // namespace
}  // namespace tensorkeep
