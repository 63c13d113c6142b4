// Tables that disagree, on either engine.

#include "tensorkeep/storage/maintenance/catalog_review.h"

#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/storage/maintenance/scrub.h"
#include "tensorkeep/storage/maintenance/verify.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

struct BrokenRow {
  const char* sql;
  const char* message;
};

void PrintTo(const BrokenRow& broken, std::ostream* out) {
  *out << broken.message;
}

class CatalogReviewTest : public testing::TestWithParam<BrokenRow>, public Rig {
 protected:
  void SetUp() override {
    ASSERT_OK(Open());
    for (int step = 1; step <= 2; ++step) {
      ASSERT_OK(Put("m:prod", Tuned(Weights(kPacked, 1), 3, step)));
    }
    ASSERT_OK(Put("m", "small"));
    ASSERT_OK(AddPin(store(), {}, Message("ref: 'default/m@1'")));
    ASSERT_OK(Send(Must(BeginBlob("open", 2)), "blob: 'b'", 0, "ab"));
    ASSERT_OK(CollectFully());
    ASSERT_EQ(Sql("SELECT count(*) FROM deltas"), 1);
  }

  absl::Status ScrubAll() {
    notices_.clear();
    return Scrub(store(), {.pace = [](uint64_t) { return absl::OkStatus(); },
                           .found = [](const ScrubDamage&) {},
                           .noticed =
                               [&](const std::string& fault) {
                                 notices_.push_back(fault);
                               }});
  }

  void ExpectSound() {
    EXPECT_THAT(VerifyAll().damage(), IsEmpty());
    EXPECT_OK(ScrubAll());
    EXPECT_THAT(notices_, IsEmpty());
  }

  std::vector<std::string> notices_;
};

using BrokenCatalogTest = CatalogReviewTest;

TEST_P(BrokenCatalogTest, VerifyListsItAndNothingIsWrittenOrCollected) {
  const auto [sql, message] = GetParam();
  Sql(sql);
  const v1::VerifyResponse report = VerifyAll();
  ASSERT_GT(report.damage_size(), 0);
  EXPECT_EQ(report.damage(0).ref(), "");
  EXPECT_THAT(report.damage(0).message(), HasSubstr(message));
  EXPECT_THAT(Put("m", "a"), Fails(Reason::kDamagedData, "--recover"));

  // As another replica, which has yet to look.
  ASSERT_OK(Reopen());
  EXPECT_THAT(Collect(store(), {}), Fails(Reason::kCollectionHeld, message));
  EXPECT_OK(AdoptSavedDamage(store().catalog()));
  EXPECT_THAT(Put("m", "a"), Fails(Reason::kDamagedData, message));
}

TEST_P(BrokenCatalogTest, TheScrubFindsIt) {
  const auto [sql, message] = GetParam();
  Sql(sql);
  EXPECT_THAT(ScrubAll(), Fails(Reason::kDamagedData, message));
  EXPECT_THAT(store().catalog().damage().status(),
              Fails(Reason::kDamagedData, message));
}

INSTANTIATE_TEST_SUITE_P(
    Rows, BrokenCatalogTest,
    testing::ValuesIn<BrokenRow>({
        {"UPDATE models SET last_number = 2", "m@3 has a number that would"},
        {"DELETE FROM models", "m@1 has a number that would"},
        {"UPDATE versions SET ends = 7 WHERE number = 2", "m@2 has an end"},
        {"UPDATE versions SET ends = 0 WHERE number = 3", "m@3 has an end"},
        {"DELETE FROM versions WHERE number = 3", "has a manifest, but no row"},
        {"UPDATE tags SET number = 6", "m:prod is on a version that does not"},
        {"UPDATE tags SET number = 3", "m:prod is not where its last move"},
        {"UPDATE tags SET name = 'prud'", "m:prod is gone"},
        {"UPDATE pins SET number = 5", "pin of default/m@5 is on a version"},
        {"DELETE FROM deltas", "has lost track of its base"},
        {("DELETE FROM holds WHERE held_by = "
          "(SELECT id FROM versions WHERE number = 3)"),
         "m@3 does not hold all its chunks"},
    }));

using WastefulCatalogTest = CatalogReviewTest;

TEST_P(WastefulCatalogTest, TheScrubSaysSoAndTheStoreGoesOn) {
  const auto [sql, message] = GetParam();
  Sql(sql);
  EXPECT_THAT(VerifyAll().damage(), IsEmpty());
  EXPECT_OK(ScrubAll());
  EXPECT_THAT(notices_, testing::Contains(HasSubstr(message)));
  EXPECT_OK(Put("m", "a"));
}

INSTANTIATE_TEST_SUITE_P(
    Rows, WastefulCatalogTest,
    testing::ValuesIn<BrokenRow>({
        {"DELETE FROM holds WHERE held_by IN (SELECT id FROM uploads)",
         "has no holder"},
        {"INSERT INTO holds SELECT 9999, id FROM chunks", "9999 holds chunks"},
        {"INSERT INTO deltas SELECT base, delta FROM deltas", "keeps a base"},
        {"INSERT INTO inline_chunks SELECT 9999, digest FROM versions LIMIT 1",
         "9999 is not in use"},
        {"UPDATE packs SET live_size = live_size + 1", "other live bytes"},
        {"UPDATE parts SET upload = 9999", "but its parts are not"},
        {"UPDATE pieces SET upload = 9999", "but its pieces are not"},
    }));

TEST_F(CatalogReviewTest, TheScrubCorrectsAnAccount) {
  const char* const total =
      "SELECT chunk_size + 3 * record_size + 5 * excused_size FROM accounts";
  const int64_t right = Sql(total);
  for (const char* drift :
       {"UPDATE accounts SET chunk_size = 1",
        "UPDATE accounts SET record_size = 99999",
        "UPDATE accounts SET excused_size = 1", "DELETE FROM accounts"}) {
    Sql(drift);
    EXPECT_OK(ScrubAll());
    EXPECT_THAT(notices_, ElementsAre(HasSubstr("is corrected"))) << drift;
    EXPECT_EQ(Sql(total), right) << drift;
  }
}

TEST_F(CatalogReviewTest, ItLooksBeyondTheFirstPage) {
  std::vector<v1::PutRequest> puts(1100);
  std::vector<const v1::PutRequest*> requests(puts.size());
  for (size_t i = 0; i < puts.size(); ++i) {
    requests[i] = &(puts[i] = PutOf(fmt::format("m:t{:04}", i), "small"));
  }
  ASSERT_OK(PutVersions(store(), requests));
  Sql("UPDATE tags SET number = 1 WHERE name = 't1099'");
  Sql("DELETE FROM tags WHERE name = 't1098'");
  Sql("UPDATE versions SET ends = 7 WHERE number = 1103");
  EXPECT_THAT(Must(ReviewCatalog(store().catalog(), absl::OkStatus)),
              ElementsAre(Fails(Reason::kDamagedData, "m@1103"),
                          Fails(Reason::kDamagedData, "t1099"),
                          Fails(Reason::kDamagedData, "t1098")));
}

TEST_F(CatalogReviewTest, ATagMayLeaveAHiddenVersionUnrecorded) {
  ASSERT_OK(Put("other:tag", "first"));
  ASSERT_OK(Delete("other@1", "force: true"));
  v1::PutRequest brief = PutOf("other:tag", "second");
  brief.mutable_options()->mutable_ttl()->set_seconds(60);
  ASSERT_OK(Put(brief));
  ASSERT_OK(Purge("other@2"));
  ASSERT_OK(CollectFully());
  ExpectSound();
  ASSERT_OK(RestoreVersion(store(), Message("ref: 'other@1'")));
  ASSERT_EQ(NumberOf("other:tag"), 0);
  ExpectSound();
}

TEST_F(CatalogReviewTest, ChangesBetweenItsTransactionsRaiseNoAlarm) {
  bool busy = false;
  int turn = 0;
  hooks.step = [&](Step step, const std::string&) {
    // A limit, since each pass runs until it finds no more rows.
    if (step != Step::kRead || busy || turn == 150) return absl::OkStatus();
    busy = true;
    const std::string model = fmt::format("{}/m", "az"[++turn % 2]);
    const v1::Version made = Must(Put(model + ":tag", std::to_string(turn)));
    if (made.number() > 1) {
      EXPECT_OK(Purge(fmt::format("{}@{}", model, made.number() - 1)));
    }
    if (turn % 3 == 0) {
      EXPECT_OK(Collect(store(), {}));
    }
    busy = false;
    return absl::OkStatus();
  };
  ExpectSound();
  hooks = {};
}

}  // namespace
}  // namespace tensorkeep
