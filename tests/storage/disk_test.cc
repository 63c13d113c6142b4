// A store on a small, real file system.

#include <sched.h>
#include <sys/mount.h>

#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

class SmallDiskTest : public StoreTest {
 protected:
  static constexpr uint64_t kDiskSize = 64 * kMiB;

  void SetUp() override {
    if (unshare(CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        !Mount(folder.path())) {
      GTEST_SKIP() << "this user may not mount a tmpfs in a mount namespace";
    }
    ASSERT_OK(OpenFolder());
  }

  void TearDown() override {
    StoreTest::TearDown();
    Close();
    umount2(folder.path().c_str(), MNT_DETACH);
  }

  static bool Mount(const std::string& path) {
    return mount("tmpfs", path.c_str(), "tmpfs", 0,
                 fmt::format("size={}", kDiskSize).c_str()) == 0;
  }

  uint64_t Available() const { return fs::space(folder.path()).available; }

  // As another program would: to the last byte.
  void Fill(const std::string& name = "other") {
    const std::string block(4 * kKiB, 'x');
    std::ofstream file(folder / name, std::ios::app | std::ios::binary);
    while (file << block << std::flush) {
    }
    ASSERT_EQ(fs::space(folder / name).available, 0);
  }

  // Leaves `ref` with the one live chunk of a pack that is two thirds dead.
  void PutInMostlyDeadPack(const std::string& ref, int seed) {
    const std::string kept = Noise(kMiB, seed);
    const v1::Version all =
        Must(Put("dead", kept + Noise(2 * kMiB, 1000 + seed)));
    ASSERT_OK(Put(ref, kept));
    ASSERT_OK(Purge(all.ref()));
  }

  // Returns how many puts it took.
  int PutUntilFull(size_t size) {
    for (int count = 0;; ++count) {
      if (const auto version = Put("m", Noise(size, count)); !version.ok()) {
        EXPECT_THAT(version, Fails(Reason::kDiskFull, "writes must leave"));
        return count;
      }
    }
  }
};

TEST_F(SmallDiskTest, ReportsItsSpace) {
  const v1::StoreStats stats = Stats();
  EXPECT_EQ(stats.disk_size(), kDiskSize);
  EXPECT_EQ(stats.disk_free_size(), Available());
  EXPECT_EQ(stats.disk_reserve_size(), kDiskSize / 20);
  // The rest is the marker, and the ends of blocks.
  EXPECT_LT(kDiskSize - Available() - fs::file_size(folder / "ballast") -
                stats.catalog_size(),
            16 * kKiB);
}

TEST_F(SmallDiskTest, PacksStopAtTheReserve) {
  options.disk_reserve = 40 * kMiB;
  ASSERT_OK(OpenFolder());
  EXPECT_GT(PutUntilFull(kMiB), 10);
  EXPECT_THAT(Available(), testing::AllOf(testing::Gt(40 * kMiB - 128 * kKiB),
                                          testing::Lt(41 * kMiB + 128 * kKiB)));
  EXPECT_THAT(Upload("u", Noise(2 * kMiB, 99)),
              Fails(Reason::kDiskFull, "run gc"));
  ASSERT_OK(Delete("m", "all: true purge: true"));
  EXPECT_GT(Must(Collect(store(), {})).freed_size(), 10 * kMiB);
  EXPECT_OK(Upload("u", Noise(2 * kMiB, 99)));
}

TEST_F(SmallDiskTest, ACatalogThatFilledTheDiskGivesItBack) {
  EXPECT_GT(PutUntilFull(200 * kKiB), 200);
  EXPECT_GT(Available(), kDiskSize / 20 - kMiB);
  Fill();
  ASSERT_OK(Delete("m", "all: true purge: true"));
  ASSERT_OK(Collect(store(), {}));
  EXPECT_LT(fs::file_size(folder / "catalog.sqlite"), kMiB);
  EXPECT_OK(Upload("u", Noise(30 * kMiB, 1)));
}

TEST_F(SmallDiskTest, UpgradesWithNoByteFreeIfTheBallastHasRoomForTheCatalog) {
  const auto no_change = [](Transaction&, DefineTables) {};
  ASSERT_OK(Put("m", "kept"));
  Close();
  Fill();
  options.migrations.emplace_back(no_change);
  ASSERT_OK(OpenFolder());
  EXPECT_THAT(Read("m"), Gives("kept"));

  fs::remove(folder / "other");
  PutUntilFull(200 * kKiB);
  options.migrations.emplace_back(no_change);
  EXPECT_THAT(OpenFolder(), Fails(Reason::kDiskFull, "MiB free"));
  options.migrations.pop_back();
  EXPECT_OK(OpenFolder());
}

TEST_F(SmallDiskTest, ARepeatedWriteStillGetsItsAnswer) {
  v1::PutRequest put = PutOf("m", "once");
  put.set_idempotency_key("key");
  ASSERT_OK(Put(put));
  Fill();
  EXPECT_EQ(Must(Put(put)).number(), 1);
  EXPECT_THAT(Put("m", ""), Fails(Reason::kDiskFull, "full"));
  EXPECT_THAT(BeginBlob("m", 1), Fails(Reason::kDiskFull, "full"));
}

TEST_F(SmallDiskTest, StartsReadsDeletesAndRepacksWithNoByteFree) {
  constexpr int kModels = 6;
  for (int i = 0; i < kModels; ++i) {
    PutInMostlyDeadPack(fmt::format("kept{}", i), i);
  }
  ASSERT_OK(Put("small", "inline"));
  Close();
  Fill();
  ASSERT_OK(OpenFolder());
  Fill();
  EXPECT_THAT(Read("kept0"), Gives(Noise(kMiB, 0)));
  EXPECT_THAT(Put("new", "x"), Fails(Reason::kDiskFull, "full"));
  ASSERT_OK(Delete("small@1"));
  Fill();
  ASSERT_OK(Purge("small@1"));
  Fill();

  const v1::CollectResponse foretold =
      Must(Collect(store(), {.dry_run = true}));
  const v1::CollectResponse report = Must(Collect(store(), {}));
  EXPECT_EQ(report.DebugString(), foretold.DebugString());
  EXPECT_EQ(report.repacked_pack_count(), kModels);
  EXPECT_EQ(fs::file_size(folder / "ballast"), kDiskSize / 8);
  EXPECT_OK(Put("new", Noise(3 * kMiB, 99)));
  for (int i = 0; i < kModels; ++i) {
    EXPECT_THAT(Read(fmt::format("kept{}", i)), Gives(Noise(kMiB, i)));
  }
}

TEST_F(SmallDiskTest, CompressionMakesRoomWithNoByteFree) {
  constexpr int kVersions = 10;
  for (int i = 0; i < kVersions; ++i) ASSERT_OK(Put("m", Weights(2 * kMiB, i)));
  Fill();
  const v1::CollectResponse report = Must(Collect(store(), {}));
  EXPECT_EQ(report.compressed_chunk_count(), 2 * kVersions);
  EXPECT_THAT(report.notices(), IsEmpty());
  EXPECT_GT(Available(), 6 * kMiB);
  EXPECT_THAT(Read("m@1"), Gives(Weights(2 * kMiB, 0)));
}

TEST_F(SmallDiskTest, CompressionMakesRoomInPacksThatPartlyStayPlain) {
  constexpr int kVersions = 12;
  for (int i = 0; i < kVersions; ++i)
    ASSERT_OK(Put("m", Weights(kMiB, i) + Noise(kMiB, i)));
  const uint64_t before = Available();
  uint64_t least = before;
  hooks.step = [&](Step, const std::string&) {
    least = std::min(least, Available());
    return absl::OkStatus();
  };
  // As in the background, where such packs are not dead enough otherwise.
  EXPECT_EQ(
      Must(Collect(store(), {.dead_percent = 60})).compressed_chunk_count(),
      kVersions);
  hooks = {};
  EXPECT_LT(before - least, 7 * kMiB);
  EXPECT_GT(Available(), before);
}

TEST_F(SmallDiskTest, SaysWhyCompressionWaits) {
  ASSERT_OK(Put("m", Weights(12 * kMiB, 1)));
  Fill();
  EXPECT_THAT(Must(Collect(store(), {})).notices(),
              ElementsAre(HasSubstr(
                  "compression waits, since the server's disk is too full")));
  fs::remove(folder / "other");
  EXPECT_EQ(Must(Collect(store(), {})).compressed_chunk_count(), 12);
}

TEST_F(SmallDiskTest, SaysThatABaseStaysForAsLongAsItsDeltas) {
  const std::string base = Weights(kMiB, 1);
  const std::string tuned = Tuned(base, 3, 2);
  ASSERT_OK(Put("m", base));
  ASSERT_OK(Put("m", tuned));
  ASSERT_OK(CollectFully());
  ASSERT_GT(Stats().delta_saved_size(), 0);

  const auto purge_and_collect = [&](const std::string& ref) {
    Fill();
    EXPECT_OK(Purge(ref));
    const v1::CollectResponse foretold =
        Must(Collect(store(), {.dry_run = true}));
    v1::CollectResponse report = Must(Collect(store(), {}));
    EXPECT_EQ(report.DebugString(), foretold.DebugString());
    return report;
  };
  const v1::CollectResponse first = purge_and_collect("m@1");
  EXPECT_EQ(first.freed_size(), 0);
  EXPECT_GT(first.kept_base_size(), kMiB / 2);
  EXPECT_THAT(Read("m@2"), Gives(tuned));
  const v1::CollectResponse second = purge_and_collect("m@2");
  EXPECT_GT(second.freed_size(), first.kept_base_size());
  EXPECT_EQ(second.kept_base_size(), 0);
}

TEST_F(SmallDiskTest, OutlastsAProgramThatTakesEveryByteThatIsFreed) {
  constexpr int kRounds = 150;
  for (int i = 1; i <= kRounds; ++i) ASSERT_OK(Put("m", Noise(100, i)));
  for (int i = 1; i <= kRounds; ++i) {
    SCOPED_TRACE(i);
    Fill();
    ASSERT_OK(Purge(fmt::format("m@{}", i)));
    Fill();
    ASSERT_EQ(Must(Collect(store(), {})).purged_version_count(), 1);
    if (i % 25 != 0) continue;
    Close();
    Fill();
    ASSERT_OK(OpenFolder());
  }
  EXPECT_GT(fs::file_size(folder / "ballast"), kDiskSize / 16);
  fs::remove(folder / "other");
  EXPECT_OK(Put("m", "again"));
  EXPECT_EQ(fs::file_size(folder / "ballast"), kDiskSize / 8);
}

TEST_F(SmallDiskTest, APackTooLargeToRewriteCostsNoBallast) {
  const std::string kept = Noise(10 * kMiB, 1);
  ASSERT_OK(Upload("dead", kept + Noise(kMiB, 2)));
  ASSERT_OK(Upload("kept", kept));
  ASSERT_OK(Purge("dead@1"));
  Fill();
  EXPECT_THAT(Collect(store(), {}), Fails(Reason::kDiskFull, "rewrite a pack"));
  EXPECT_GT(fs::file_size(folder / "ballast"), kDiskSize / 8 - kMiB);
  ASSERT_OK(Purge("kept@1"));
  EXPECT_GT(Must(Collect(store(), {})).freed_size(), 11 * kMiB);
}

TEST_F(SmallDiskTest, RepackingWaitsForABackup) {
  PutInMostlyDeadPack("kept", 1);
  Sql("INSERT INTO backups VALUES ('token', 9000000000000000000)");
  Fill();
  EXPECT_EQ(Must(Collect(store(), {})).repacked_pack_count(), 0);
  Sql("DELETE FROM backups");
  EXPECT_EQ(Must(Collect(store(), {})).repacked_pack_count(), 1);
}

TEST_F(SmallDiskTest, ThePacksMayHaveAVolumeOfTheirOwn) {
  Close();
  const std::string marker = Slurp(folder / "packs/store");
  ASSERT_TRUE(Mount(folder / "packs"));
  Spit(folder / "packs/store", marker);
  ASSERT_OK(OpenFolder());
  for (int i = 0; i < 3; ++i) PutInMostlyDeadPack("kept", i);
  Fill("packs/other");
  EXPECT_EQ(Stats().disk_free_size(), 0);
  EXPECT_THAT(Put("m", Noise(kPacked, 9)), Fails(Reason::kDiskFull, "full"));
  EXPECT_EQ(Must(Collect(store(), {})).repacked_pack_count(), 3);
  EXPECT_OK(Put("m", Noise(kPacked, 9)));
}

TEST_F(SmallDiskTest, ABallastThatWasCopiedWithHolesIsMadeAgain) {
  Close();
  const uint64_t available = Available();
  fs::resize_file(folder / "ballast", 0);
  fs::resize_file(folder / "ballast", kDiskSize / 8);
  ASSERT_OK(OpenFolder());
  Close();
  EXPECT_EQ(Available(), available);
}

TEST(SyncTest, EachDurableStepIsReported) {
  std::vector<std::string> syncs;
  Rig rig;
  rig.options.on_sync = [&](std::string_view what, absl::Duration) {
    syncs.emplace_back(what);
  };
  ASSERT_OK(rig.OpenFolder());
  const std::string id = Must(rig.BeginBlob("m", 1));
  syncs.clear();
  ASSERT_OK(rig.Writer(id));  // Renews the lease, lazily.
  ASSERT_OK(rig.Put("m", Noise(kPacked, 1)));
  EXPECT_THAT(syncs, ElementsAre("catalog", "pack", "catalog"));
}

}  // namespace
}  // namespace tensorkeep
