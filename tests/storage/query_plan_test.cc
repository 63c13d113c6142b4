// A scan in a write stalls every writer, and one for each item is quadratic.
// The catalog keeps no statistics, so its plans are the same at any size.

#include <deque>

#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/storage/versions/events.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/rename.h"
#include "tensorkeep/storage/versions/search.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tensorkeep/storage/versions/usage.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

class QueryPlanTest : public StoreTest {
 protected:
  static constexpr int kItems = 12;

  // Everything but the reports that scan by design.
  void UseOneOfEverything(int item) {
    const std::string data = Tuned(Weights(kPacked, 1), 3, item);
    v1::PutRequest put = PutOf("m:tag", data);
    put.mutable_options()->mutable_ttl()->set_seconds(3600);
    put.set_idempotency_key(std::to_string(item));
    const v1::Version version = Must(Put(put));
    const std::string id =
        Must(Begin("ref: 'f' files { path: 'd/a.toy' size: 30 }"));
    ASSERT_OK(Send(id, "file: 'd/a.toy'", 0, data.substr(0, 30)));
    ASSERT_OK(GetUpload(store(), Message("upload_id: '" + id + "'")));
    ASSERT_OK(ListUploads(store(), {}, Scope::All()));
    ASSERT_OK(Commit(id));
    ASSERT_OK(Send(Must(BeginBlob("left", 1)), "blob: 'b'", 0, "a"));

    for (const std::string& ref :
         {version.ref(), "m@" + version.digest(), std::string("m:tag")}) {
      ASSERT_OK(Read(ref));
    }
    ASSERT_OK(ReadFile("f", "d/a.toy"));
    ASSERT_OK(ListModels(store(), Message("page_size: 5"), Scope::All()));
    ASSERT_OK(ListVersions(store(), Message("model: 'm' page_size: 5")));
    ASSERT_OK(ListTags(store(), Message("model: 'm' page_size: 5")));
    ASSERT_OK(ListTagMoves(store(), Message("ref: 'm:tag' page_size: 5")));
    ASSERT_OK(EventsSince(store(), Message("ref: 'm'")));
    ASSERT_OK(UndoTag(store(), Message("ref: 'm:tag'")));
    ASSERT_OK(AddPin(store(), Message("if_expiring: IF_EXPIRING_ACCEPT"),
                     Message("ref: '" + version.ref() + "'")));
    ASSERT_OK(RemovePins(store(), Message("ref: 'm'")));
    ASSERT_OK(Delete(version.ref()));
    ASSERT_OK(RestoreVersion(store(), Message("ref: '" + version.ref() + "'")));
    UseTheRegistry(item);
  }

  void UseTheRegistry(int item) {
    const std::string model = fmt::format("child{}", item);
    v1::PutRequest put = PutOf(model + ":prod", "a");
    *put.mutable_options() =
        Message("parents: 'f' metadata { key: 'k' value: 'v' }");
    ASSERT_OK(SetProtection(
        store(), Message("rule { target: '" + model + "' tag: 'gold' }"),
        Scope::All()));
    ASSERT_OK(ListProtections(store(), Message("page_size: 5"), Scope::All()));
    ASSERT_OK(Put(put));
    ASSERT_OK(SetNotes(
        store(), Message("ref: '" + model + "' set { key: 'n' value: 'v' }")));
    ASSERT_OK(
        GetDetails(store(), Message("ref: '" + model + "'"), Scope::All()));
    for (const std::string filter :
         {"", "prefix: 'default/z'", "parent: 'f'", "tag: 'prod' author: 'ci'",
          "since { seconds: 1 } metadata { key: 'k' value: 'v' }",
          "since { seconds: 1 }",
          "tag: 'prod' notes { key: 'n' value: 'v' }"}) {
      ASSERT_OK(FindVersions(store(), Message("page_size: 5 " + filter),
                             Scope::All()));
    }
    ASSERT_OK(RenameModel(
        store(), Message(fmt::format("model: '{0}' to: '{0}b'", model)),
        {"admin", Scope::All()}));
    ASSERT_OK(Purge(model + "b@1"));
  }

  // The tables that `sql` scans.
  std::vector<std::string> Scans(const std::string& sql) {
    std::vector<std::string> tables;
    // A connection knows a statement by its address.
    const std::string& kept = kept_.emplace_back("EXPLAIN QUERY PLAN " + sql);
    EXPECT_OK(store().catalog().Read([&](Transaction& txn) {
      // A subquery has its own lines, which show how it finds its rows.
      std::string subquery;
      txn.Each(kept.c_str(), {}, [&](const Row& row) {
        const std::vector<std::string_view> words = Split(row.View(3), ' ');
        if (words[0] == "CO-ROUTINE" || words[0] == "MATERIALIZE")
          subquery = words[1];
        if (words[0] == "SCAN" && words[1] != subquery)
          tables.emplace_back(words[1]);
      });
      return absl::OkStatus();
    }));
    return tables;
  }

 private:
  std::deque<std::string> kept_;
};

TEST_F(QueryPlanTest, NothingScansButOnePassOverPacksInACollection) {
  options.default_quota = kGiB;
  ASSERT_OK(Reopen());
  std::map<std::string, int> runs;
  hooks.statement = [&](const char* sql) { ++runs[sql]; };
  for (int item = 0; item < kItems; ++item) UseOneOfEverything(item);
  ASSERT_OK(Collect(store(), {}));
  ASSERT_OK(Purge("m@1"));
  ASSERT_OK(Collect(store(), {}));
  EXPECT_EQ(VerifyAll().version_count(), 2 * kItems - 1);
  ASSERT_OK(Delete("m", "all: true"));
  clock.Advance(2 * options.grace);
  ASSERT_OK(CollectFully());
  hooks = {};

  EXPECT_GT(runs.size(), 60);
  for (const auto& [sql, count] : runs) {
    for (const std::string& table : Scans(sql)) {
      // The first two have a row or so.
      EXPECT_TRUE(table == "store" || table == "backups" ||
                  (table == "packs" && count < kItems))
          << sql << " scans " << table << ", " << count << " times";
    }
  }
}

// PostgreSQL keeps a statement's plan, which it may have made while the tables
// were empty, or from statistics in which one large model does not show.
class PostgresPlanTest : public QueryPlanTest {
 protected:
  // A whole index of any large table here has several times as many.
  static constexpr int64_t kMostPagesRead = 300;

  void SetUp() override {
    if (!on_postgres()) GTEST_SKIP() << "tests/cluster runs this";
    options.default_quota = 1000 * kGiB;
    options.postgres.connections = 2;
    QueryPlanTest::SetUp();
    db_ = TempDatabase::Connect(database().Url());
    for (const std::string& table :
         db_->All<std::string>("SELECT tablename::text FROM pg_tables WHERE "
                               "schemaname = 'tensorkeep'")) {
      Administer("ALTER TABLE " + table + " SET (autovacuum_enabled = off)");
    }
    pages_read_ = "SELECT " +
                  db_->Text(
                         "SELECT string_agg('pg_stat_get_xact_blocks_fetched(' "
                         "|| oid || ')', ' + ') FROM pg_class WHERE "
                         "relnamespace = 'tensorkeep'::regnamespace")
                      .value_or("");
  }

  // The filler has no bytes behind it.
  void TearDown() override { Close(); }

  void Administer(const std::string& sql) {
    db_->Script(sql);
    ASSERT_OK(db_->TakeError());
  }

  void Fill(const std::string& upload) {
    Administer(fmt::format(R"sql(
      CREATE TEMP VIEW some_rows AS SELECT n::bigint, 1e9::bigint + n AS id FROM generate_series(1, 150000) AS n;
      INSERT INTO chunks SELECT 1e9 + n, 'default', int8send(n), 9, 0, 0, 1e9 + n / 32, 0, 9, 0 FROM generate_series(1::bigint, 1000000) AS n;
      INSERT INTO holds SELECT 1e9 + n / 8, 1e9 + n FROM generate_series(1, 1000000) AS n;
      INSERT INTO deltas VALUES (1e9 + 1, 1e9 + 2);
      INSERT INTO packs SELECT id, n::text, 'sealed', 0, 9, 9, 9 FROM some_rows;
      INSERT INTO inline_chunks SELECT id, '' FROM some_rows;
      INSERT INTO models SELECT 'default/z' || n, 1 FROM some_rows;
      UPDATE models SET last_number = 200000 WHERE name = 'default/m';
      INSERT INTO versions SELECT model, number, id, int8send(n), 0, {0}, 0, {0}, 1, 0, 9 FROM some_rows,
        LATERAL (VALUES ('default/m', 1000 + n), ('default/z' || n, 1)) AS v (model, number);
      INSERT INTO manifest_pages SELECT id, 0, '' FROM some_rows;
      INSERT INTO tags SELECT model, 'z' || n, number FROM some_rows,
        LATERAL (VALUES ('default/m', 1000 + n), ('default/z' || n, 1)) AS v (model, number);
      INSERT INTO tag_moves SELECT model, 'z', id, n + 999, n + 1000, 0, 1 FROM some_rows,
        LATERAL (VALUES ('default/m'), ('default/z' || n)) AS v (model);
      INSERT INTO annotations SELECT 'default/z' || n, 1, '' FROM some_rows;
      INSERT INTO labels SELECT model, number, int8send(n / 1000) FROM some_rows,
        LATERAL (VALUES ('default/m', 1000 + n), ('default/z' || n, 1)) AS v (model, number);
      INSERT INTO protections SELECT 'default/z' || n, 'z', '', 0 FROM some_rows;
      INSERT INTO renames SELECT 'default/y' || n, 1, 'default/z' || n FROM some_rows;
      INSERT INTO version_marks SELECT 'default/m', 1000 + n, 'restored' FROM some_rows;
      INSERT INTO receipts SELECT 'default/z' || n, '', '', {0} FROM some_rows;
      INSERT INTO uploads SELECT id, n::text, 'default/z', '', 0, {0}, 1, 0, 1, '' FROM some_rows;
      INSERT INTO parts SELECT upload, 1000 + n, int8send(n), 0, '', '' FROM some_rows,
        LATERAL (SELECT id UNION ALL SELECT u.id FROM uploads u WHERE token = '{1}') AS v (upload);
      SELECT setval('ids', 2e9::bigint))sql",
                           kNever, upload));
  }

  void Work(int item, const std::string& upload) {
    UseOneOfEverything(item);
    const auto writer = Must(Writer(upload));
    ASSERT_OK(WritePiece(*writer, "file: 'big'", 2 * item, "a"));
    ASSERT_OK(writer->Finish());
    v1::PutRequest batch[] = {PutOf("m", Noise(9, item)),
                              PutOf("other", Noise(10, item))};
    batch[1].mutable_options()->set_keep_last(1);
    const v1::PutRequest* const requests[] = {&batch[0], &batch[1]};
    ASSERT_OK(PutVersions(store(), requests));
    ASSERT_OK(Purge(fmt::format("m@{}", NumberOf("m"))));
    ASSERT_OK(ListPins(store()));
    ASSERT_OK(GetStoreState(store()));
    clock.Advance(absl::Hours(2));
    ASSERT_OK(
        Collect(store(), {.journal_staleness = absl::InfiniteDuration()}));
  }

  void ExpectSmallReads(int item, const std::string& upload) {
    std::map<std::string, int64_t> most;
    const char* last = nullptr;
    int64_t before = 0;
    hooks.probe = [&](Transaction& txn, const char* sql) {
      const int64_t now = txn.IntOrZero(pages_read_.c_str());
      if (last != nullptr) most[last] = std::max(most[last], now - before);
      last = sql;
      before = now;
    };
    Work(item, upload);
    hooks = {};
    EXPECT_GT(most.size(), 80);
    for (const auto& [sql, pages] : most) {
      // A collection looks over all the packs.
      if (sql.starts_with("SELECT * FROM packs WHERE state <> 'sealed'"))
        continue;
      EXPECT_LE(pages, kMostPagesRead) << sql;
    }
  }

 private:
  std::unique_ptr<PostgresConnection> db_;
  std::string pages_read_;
};

TEST_F(PostgresPlanTest, NoStatementReadsMuchOfAMillionChunks) {
  const std::string upload =
      Must(Begin("ref: 'u' files { path: 'big' size: 99 }"));
  Administer("VACUUM ANALYZE");
  for (int item = 0; item < 2; ++item) Work(item, upload);
  Fill(upload);
  {
    SCOPED_TRACE("planned while empty");
    ExpectSmallReads(2, upload);
  }
  Administer("ANALYZE");
  SCOPED_TRACE("planned with statistics");
  ExpectSmallReads(3, upload);
}

}  // namespace
}  // namespace tensorkeep
