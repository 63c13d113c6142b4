// The scrub, and writes that meet damage which nobody has found yet.

#include "tensorkeep/storage/maintenance/scrub.h"

#include "tensorkeep/storage/ingest/put.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class ScrubTest : public StoreTest {
 protected:
  // Stops after `max_reads` reads.
  absl::Status Pass(size_t max_reads = SIZE_MAX) {
    reads_.clear();
    found_.clear();
    const auto pace = [&](uint64_t bytes) {
      if (bytes > 0) reads_.push_back(bytes);
      return reads_.size() < max_reads
                 ? absl::OkStatus()
                 : MakeError(Reason::kInterrupted, "enough");
    };
    return Scrub(store(), {pace, [&](const ScrubDamage& damage) {
                             found_.push_back(damage);
                           }});
  }

  absl::Duration Wait() {
    return Must(TimeUntilScrub(store(), absl::Hours(10)));
  }

  const std::string data_ = Noise(kMiB + kPacked, 1);
  std::vector<uint64_t> reads_;
  std::vector<ScrubDamage> found_;
};

TEST_F(ScrubTest, ReadsEachChunkOnceInOrderAndThenEachManifest) {
  ASSERT_OK(Put("small", "abc"));
  ASSERT_OK(Put("m", data_));
  ASSERT_OK(Put("m", data_));
  ASSERT_OK(Send(Must(BeginBlob("open", 9)), "blob: 'b'", 0, "123456789"));
  ASSERT_OK(Pass());
  const uint64_t large = Sql("SELECT max(length(bytes)) FROM manifest_pages");
  const uint64_t small = Sql("SELECT min(length(bytes)) FROM manifest_pages");
  EXPECT_THAT(reads_, ElementsAre(kMiB, kPacked, 3, 9, large, large, small));
  EXPECT_THAT(found_, IsEmpty());
}

TEST_F(ScrubTest, MarksDamageNamesWhatItHurtsAndUnmarksARepair) {
  for (const char* ref : {"m", "deleted", "purged"}) ASSERT_OK(Put(ref, data_));
  ASSERT_OK(Delete("deleted@1"));
  ASSERT_OK(Purge("purged@1"));
  ASSERT_OK(Put("small", "abc"));
  const std::string pack = PackPaths().at(0);
  const std::string sound = Slurp(pack);
  fs::resize_file(pack, 100);
  Sql("UPDATE inline_chunks SET bytes = ?1", {Binary{"abd"}});
  ASSERT_OK(Pass());
  ASSERT_THAT(found_, SizeIs(2));
  EXPECT_EQ(found_[0].count, 2);
  EXPECT_THAT(found_[0].cause, HasSubstr("truncated"));
  EXPECT_THAT(found_[0].refs, ElementsAre("default/deleted@1", "default/m@1"));
  EXPECT_THAT(found_[1].refs, ElementsAre("default/small@1"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 3);

  Spit(pack, sound);
  Sql("UPDATE inline_chunks SET bytes = ?1", {Binary{"abc"}});
  ASSERT_OK(Pass());
  EXPECT_THAT(found_, IsEmpty());
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(ScrubTest, ADamagedManifestCountsUntilItIsRepairedOrPurged) {
  ASSERT_OK(Put("m", "abc"));
  Sql("UPDATE manifest_pages SET version = -version");
  ASSERT_OK(Pass());
  ASSERT_THAT(found_, SizeIs(1));
  EXPECT_THAT(found_[0].refs, ElementsAre("default/m@1"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 1);

  Sql("UPDATE manifest_pages SET version = -version");
  ASSERT_OK(Pass());
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);

  Sql("UPDATE manifest_pages SET bytes = substr(bytes, 2)");
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "m@1"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 1);
  ASSERT_OK(Purge("m@1"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(ScrubTest, GoesOnAfterARestartInEveryStage) {
  for (int i = 0; i < 3; ++i) ASSERT_OK(Put("m", Noise(kPacked, i)));
  std::vector<v1::PutRequest> puts(1200);
  std::vector<const v1::PutRequest*> requests(puts.size());
  for (size_t i = 0; i < puts.size(); ++i) {
    requests[i] = &(puts[i] = PutOf("small", std::to_string(i)));
  }
  ASSERT_OK(PutVersions(store(), requests));

  // Each stop falls on the first read of a pack or a page, which is read again.
  for (const size_t reads : {3, 1 + 997 + 1, 203 + 1000 + 1}) {
    EXPECT_THAT(Pass(reads), Fails(Reason::kInterrupted, "enough"));
    EXPECT_FALSE(Stats().has_scrub_time());
    ASSERT_OK(Reopen());
    EXPECT_EQ(Wait(), absl::ZeroDuration());
  }
  ASSERT_OK(Put("too-new", data_));
  ASSERT_OK(Pass());
  EXPECT_THAT(reads_, SizeIs(203));
  EXPECT_TRUE(Stats().has_scrub_time());
}

TEST_F(ScrubTest, TheIntervalRunsFromTheStartOfAPass) {
  ASSERT_OK(Put("m", data_));
  EXPECT_EQ(Wait(), absl::ZeroDuration());
  Before(Step::kReadPack, [&] { clock.Advance(absl::Hours(3)); });
  ASSERT_OK(Pass());
  EXPECT_EQ(Wait(), absl::Hours(7));
  clock.Advance(absl::Hours(8));
  EXPECT_EQ(Wait(), absl::ZeroDuration());
  clock.Jump(-absl::Hours(100));
  EXPECT_EQ(Wait(), absl::ZeroDuration());
}

TEST_F(ScrubTest, ARepackOrACollectionAtAnyMomentIsNoDamage) {
  bool collected = true;
  for (int moment = 0; collected; ++moment) {
    const std::string data = Noise(kMiB + kPacked, moment);
    const std::string whole = Must(Put("m", data)).ref();
    const std::string half = Must(Put("m", data.substr(0, kMiB))).ref();
    const std::string small = Must(Put("m", data.substr(0, 9))).ref();
    collected = false;
    int steps = 0;
    hooks.step = [&](Step, const std::string&) {
      if (steps++ != moment) return absl::OkStatus();
      collected = true;
      TK_RETURN_IF_ERROR(Purge(whole));
      TK_RETURN_IF_ERROR(Purge(small));
      return CollectFully();
    };
    ASSERT_OK(Pass()) << moment;
    hooks = {};
    ASSERT_THAT(found_, IsEmpty()) << moment;
    ASSERT_EQ(Stats().damaged_chunk_count(), 0) << moment;
    ASSERT_OK(Read(half));
    ASSERT_OK(Delete("m", "all: true purge: true"));
    ASSERT_OK(CollectFully());
  }
}

TEST_F(ScrubTest, AnotherErrorStopsThePassAndMarksNothing) {
  ASSERT_OK(Put("m", data_));
  hooks.step = [](Step step, const std::string&) {
    return step == Step::kReadPack ? MakeError(Reason::kIoError, "busy")
                                   : absl::OkStatus();
  };
  EXPECT_THAT(Pass(), Fails(Reason::kIoError, "busy"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
  EXPECT_FALSE(Stats().has_scrub_time());
}

TEST_F(ScrubTest, AWriteHealsDamageThatNobodyHasFound) {
  const std::string tail = "the last chunk is small";
  const std::string data = Noise(kMiB, 1) + tail;
  ASSERT_OK(Put("m", data));
  const std::string pack = PackPaths().at(0);
  FlipBit(pack, kMiB + 5);
  ASSERT_OK(Put("other", tail));
  EXPECT_THAT(Read("m"), Gives(data));

  Sql("UPDATE inline_chunks SET bytes = ?1", {Binary{Noise(tail.size(), 99)}});
  FlipBit(pack, 5);
  ASSERT_OK(Upload("other", data));
  EXPECT_THAT(Read("m"), Gives(data));
}

}  // namespace
}  // namespace tensorkeep
