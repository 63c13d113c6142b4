// What must not grow with time.

#include "tensorkeep/storage/versions/tags.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class GrowthTest : public StoreTest {
 protected:
  static v1::PutRequest Fleeting(const std::string& ref, int seed,
                                 int seconds) {
    v1::PutRequest put = PutOf(ref, Noise(2000, seed));
    put.mutable_options()->mutable_ttl()->set_seconds(seconds);
    put.set_idempotency_key(std::to_string(seed));
    return put;
  }

  // Of every table, so that a new one cannot be forgotten.
  std::map<std::string, int64_t> RowCounts() {
    std::map<std::string, int64_t> counts;
    EXPECT_OK(store().catalog().Read([&](Transaction& txn) {
      txn.Each("SELECT name FROM sqlite_schema WHERE type = 'table'", {},
               [&](const Row& row) { counts[row.Text(0)] = 0; });
      for (auto& [table, count] : counts) {
        // A connection knows a statement by its address.
        const std::string& sql =
            counting_.try_emplace(table, "SELECT count(*) FROM " + table)
                .first->second;
        count = txn.Int(sql.c_str()).value_or(0);
      }
      return absl::OkStatus();
    }));
    return counts;
  }

 private:
  std::map<std::string, std::string> counting_;
};

TEST_F(GrowthTest, ShortLivedVersionsLeaveEveryTableFlat) {
  options.upload_lease = options.tag_grace = absl::Hours(1);
  options.default_quota = kMiB;
  ASSERT_OK(Reopen());
  int seed = 0;
  const auto pass_an_hour = [&] {
    for (int round = 0; round < 4; ++round) {
      for (int i = 0; i < 4; ++i) {
        // Some end in the order that they came, and some not.
        ASSERT_OK(Put(Fleeting("m:latest", ++seed, i % 2 == 0 ? 1000 : 60)));
        ++seed;
        ASSERT_OK(Put(Fleeting(fmt::format("n:run-{}", seed), seed, 60)));
      }
      const std::string id =
          Must(Begin("ref: 'f' options { ttl { seconds: 60 } } "
                     "files { path: 'a' size: 300000 }"));
      ASSERT_OK(Send(id, "file: 'a'", 0, Noise(300'000, seed)));
      ASSERT_OK(Commit(id));
      clock.Advance(absl::Minutes(15));
      ASSERT_OK(Collect(store(), {}));
    }
  };
  for (int hour = 0; hour < 2; ++hour) pass_an_hour();
  const auto rows = RowCounts();
  const int64_t pages = Sql("PRAGMA page_count");
  for (int hour = 0; hour < 4; ++hour) pass_an_hour();
  EXPECT_EQ(RowCounts(), rows);
  EXPECT_LE(Sql("PRAGMA page_count"), pages + 2);
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(GrowthTest, AReceiptOutlivesAShortLivedPutByFiveMinutes) {
  ASSERT_OK(Put(Fleeting("m", 1, 60)));
  clock.Advance(absl::Seconds(359));
  ASSERT_OK(Collect(store(), {}));
  EXPECT_EQ(Must(Put(Fleeting("m", 1, 60))).number(), 1);
  clock.Advance(absl::Seconds(1));
  ASSERT_OK(Collect(store(), {}));
  EXPECT_EQ(Sql("SELECT count(*) FROM receipts"), 0);
}

TEST_F(GrowthTest, AMoveStaysWhileOneOfItsVersionsDoes) {
  ASSERT_OK(Put("m:prod", "lasting"));
  ASSERT_OK(Put(Fleeting("m", 1, 60)));
  ASSERT_OK(
      SetTag(store(),
             Message("tag: 'prod' ref: 'm' if_expiring: IF_EXPIRING_ACCEPT")));
  ASSERT_OK(Put(Fleeting("m:prod", 2, 60)));
  clock.Advance(absl::Minutes(1));
  ASSERT_OK(Collect(store(), {}));
  EXPECT_EQ(Sql("SELECT count(*) FROM tag_moves"), 3);  // One expiry.
  ASSERT_OK(UndoTag(store(), Message("ref: 'm:prod'")));
  EXPECT_THAT(Read("m:prod"), Gives("lasting"));
}

TEST_F(GrowthTest, TheLogIsBoundedAndShrinksAfterALongReader) {
  int seed = 0;
  const auto write = [&](int mebibytes) {
    for (int i = 0; i < 4 * mebibytes; ++i) {
      EXPECT_OK(Put("m", Noise(kMaxInlineBytes, ++seed)));
    }
    return fs::file_size(folder / "catalog.sqlite-wal");
  };
  EXPECT_LT(write(20), 17 * kMiB);
  ASSERT_OK(store().catalog().Read([&](Transaction& txn) {
    EXPECT_TRUE(txn.Int("SELECT 1 FROM store"));
    InParallel(1, [&](int) { EXPECT_GT(write(34), 34 * kMiB); });
    return absl::OkStatus();
  }));
  EXPECT_LE(write(1), 32 * kMiB);
}

TEST_F(GrowthTest, ThePacksOfAKilledServerGoAtTheFirstCollection) {
  Sql("INSERT INTO packs VALUES (99, 'ab', 'pending', 9000000000000000000, 0, "
      "0, 0)");
  Spit(folder / "packs/ab.pack", "unfinished");
  ASSERT_OK(OpenFolder());
  ASSERT_OK(Collect(store(), {}));
  EXPECT_THAT(PackPaths(), IsEmpty());
}

}  // namespace
}  // namespace tensorkeep
