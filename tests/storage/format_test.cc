// Stores that releases wrote must keep opening. Never change one.
//
// For a new format, add a folder and a parameter for each engine. This writes
// format-N into the current folder:
//   storage_test --gtest_also_run_disabled_tests --gtest_filter='*MakeFolder'
// With TENSORKEEP_TEST_POSTGRES, it has the output of pg_dump as its catalog.

#include "tensorkeep/storage/catalog/sqlite/connection.h"
#include "tensorkeep/storage/catalog/sqlite/page_checksum.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/rename.h"
#include "tensorkeep/storage/versions/search.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tensorkeep/storage/versions/usage.h"
#include "tests/rpc/as_text.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

// Just enough to make a pack, and easy for git to compress.
std::string FixtureBody() {
  std::string body;
  for (int i = 0; i < 27000; ++i) body += "0123456789";
  return body;
}

std::string FixtureFile() {
  return "a toy's header.." + FixtureBody() + "tail";
}

// The second becomes deltas of the first.
v1::PutRequest FixtureCheckpoint(uint32_t number) {
  v1::PutRequest put = Message(R"(ref: 'team/tuned'
      blobs { spec { name: 'w' dtype: 'bfloat16' shape: 2001 } }
      blobs { spec { name: 'b' kind: BLOB_KIND_BYTES } })");
  put.mutable_blobs(0)->set_data(Tuned(Weights(4002, 1), 10, number));
  put.mutable_blobs(1)->set_data(FixtureBody() + std::to_string(number));
  return put;
}

// They become a chain of sorted deltas, as deep as any can be.
v1::PutRequest FixtureTraining(uint32_t number) {
  std::string weights = Weights(60'000, 1);
  for (uint32_t step = 1; step < number; ++step)
    weights = Trained(weights, step);
  v1::PutRequest put = Message(R"(ref: 'team/run'
      options { message: 'why' parents: 'team/small@1' }
      blobs { spec { name: 'w' dtype: 'bfloat16' shape: 30000 } }
      blobs { spec { name: 'b' kind: BLOB_KIND_BYTES } })");
  put.mutable_blobs(0)->set_data(weights);
  put.mutable_blobs(1)->set_data(
      std::string(270'000, static_cast<char>(number)));
  return put;
}

v1::PutRequest FixturePut() {
  return Message(R"(ref: 'team/small:prod' idempotency_key: 'first'
      options { metadata { key: 'step' value: '100' }
                metadata { key: 'by' value: 'é' } }
      blobs { spec { name: 'words' dtype: 'string' shape: 2 }
              data: '\002\003hiyou' }
      blobs { spec { name: 'tokens' dtype: 'uint8' shape: [5, 1]
                     lod { offsets: [0, 2, 5] }
                     origin { type: 'cuda' id: 1 numa_node: 0 host: 'node' } }
              data: '12345' }
      blobs { spec { name: 'weights' dtype: 'int8' shape: [2, 2]
                     quantization { scales: [0.5, 0.25] zero_points: [-3, 4]
                                    axis: 0 } }
              data: 'wxyz' })");
}

TEST_F(StoreTest, DISABLED_MakeFolder) {
  ASSERT_OK(Put(FixturePut()));
  v1::PutRequest brief = PutOf("team/small", "second");
  brief.mutable_options()->mutable_ttl()->set_seconds(7200);
  ASSERT_OK(Put(brief));
  ASSERT_OK(SetTag(
      store(),
      Message(
          "ref: 'team/small@2' tag: 'prod' if_expiring: IF_EXPIRING_ACCEPT")));
  ASSERT_OK(Put("team/small", "third"));
  ASSERT_OK(Delete("team/small@3"));
  ASSERT_OK(
      AddPin(store(), {},
             Message("ref: 'team/small@1' set: '.' device: 'cpu' size: 16")));

  const std::string big = Must(Begin(R"(ref: 'team/big'
      files { path: 'model.toy' size: 270020 }
      files { path: 'config.json' size: 2 }
      files { path: 'empty' }
      blobs { spec { name: 'grid' dtype: 'uint8' shape: [2, 4] }
              tile { start: [0, 2] shape: [2, 2] } }
      blobs { spec { name: 'grid' dtype: 'uint8' shape: [2, 4] }
              tile { start: [0, 0] shape: [2, 2] } })"));
  ASSERT_OK(Send(big, "file: 'model.toy'", 0, FixtureFile()));
  ASSERT_OK(Send(big, "file: 'config.json'", 0, "{}"));
  ASSERT_OK(Send(big, "blob: 'grid' tile_start: [0, 2]", 0, "cdgh"));
  ASSERT_OK(Send(big, "blob: 'grid'", 0, "abef"));
  ASSERT_OK(Commit(big));

  const std::string open = Must(Begin(R"(ref: 'team/big:next'
      options { metadata { key: 'step' value: '200' } }
      files { path: 'next.toy' size: 26 }
      blobs { spec { name: 'b' dtype: 'int16' shape: 2 } })"));
  ASSERT_OK(Send(open, "file: 'next.toy'", 0, "a toy's header..abc"));
  ASSERT_OK(Send(open, "blob: 'b'", 0, "1234"));

  ASSERT_OK(Put(FixtureCheckpoint(1)));
  ASSERT_OK(Put(FixtureCheckpoint(2)));
  for (uint32_t number = 1; number <= 8; ++number)
    ASSERT_OK(Put(FixtureTraining(number)));
  ASSERT_OK(RenameModel(store(),
                        Message("model: 'team/run' to: 'team/trained'"),
                        {"", Scope::All()}));
  ASSERT_OK(SetNotes(
      store(), Message("ref: 'team/trained' set { key: 'score' value: '1' }")));
  ASSERT_OK(SetProtection(
      store(), Message("rule { target: 'team/trained' tag: 'prod' }"),
      Scope::All()));
  ASSERT_OK(CollectFully());
  ASSERT_OK(AdvanceJournal());

  Close();
  std::string name = fmt::format("format-{}", options.format());
  if (on_postgres()) {
    name += "-postgres";
    // With psql's own commands left out, so that any client can run it.
    const std::string dump = fmt::format(
        "pg_dump --inserts --no-owner --no-privileges '{}' | grep -v '^\\\\' > "
        "'{}'",
        database().Url(), folder / "catalog.sql");
    // NOLINTNEXTLINE(cert-env33-c, concurrency-mt-unsafe)
    ASSERT_EQ(std::system(dump.c_str()), 0);
  }
  fs::copy(folder.path(), name, fs::copy_options::recursive);
}

class FormatTest : public StoreTest,
                   public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam().ends_with("postgres") != on_postgres()) {
      GTEST_SKIP() << "this store is for the other engine";
    }
    fs::copy(fs::path(TENSORKEEP_FORMATS_DIR) / GetParam(), folder.path(),
             fs::copy_options::recursive);
    if (on_postgres()) {
      const auto db = TempDatabase::Connect(database().Url());
      db->Script(Slurp(folder / "catalog.sql"));
      ASSERT_OK(db->TakeError());
    }
    clock.Advance(absl::Minutes(1));
    StoreTest::SetUp();
  }

  static bool first_format() { return GetParam() == "format-1"; }
  static bool has_training() { return GetParam() >= "format-3"; }
};

TEST_P(FormatTest, IsSound) {
  EXPECT_EQ(Stats().format(), options.format());
  const v1::VerifyResponse report = VerifyAll();
  EXPECT_EQ(report.version_count(),
            (first_format() ? 4 : 6) + (has_training() ? 8 : 0));
  EXPECT_EQ(report.damage_count(), 0);
  EXPECT_EQ(Stats().pack_count(),
            (first_format() ? 1 : 4) + (has_training() ? 8 : 0));
  EXPECT_EQ(Must(Collect(store(), {})).removed_chunk_count(), 0);
}

TEST_P(FormatTest, IsFoundByItsMetadata) {
  const auto found = Must(FindVersions(
      store(), Message("metadata { key: 'by' value: 'é' }"), Scope::All()));
  ASSERT_THAT(found.versions(), testing::Not(IsEmpty()));
  EXPECT_EQ(found.versions(0).version().number(), 1);
}

TEST_P(FormatTest, IsCompressed) {
  EXPECT_EQ(Stats().compression_saved_size() > 0, !first_format());
  ASSERT_OK(CollectFully());
  EXPECT_LT(Stats().pack_size(), 150'000);
  EXPECT_THAT(ReadFile("team/big", "model.toy"), Gives(FixtureFile()));
}

TEST_P(FormatTest, HasItsAccounts) {
  const auto usage = Must(GetUsage(store(), {}, Scope::All()));
  ASSERT_EQ(usage.namespaces_size(), 1);
  EXPECT_EQ(usage.namespaces(0).stored_size(), Stats().stored_size());
}

// Their columns, and the columns of their indexes.
std::vector<std::string> TablesOf(Catalog& catalog) {
  std::vector<std::string> lines;
  EXPECT_OK(catalog.Inspect([&](Transaction& txn) {
    txn.Each(catalog.shared() ? R"sql(
        SELECT concat_ws(' ', table_name, ordinal_position, column_name, udt_name, domain_name)
        FROM information_schema.columns WHERE table_schema = 'tensorkeep'
        UNION ALL SELECT regexp_replace(indexdef, 'INDEX \w+', '')
        FROM pg_indexes WHERE schemaname = 'tensorkeep' ORDER BY 1)sql"
                              : R"sql(
        SELECT t.name || ' ' || c.cid || ' ' || c.name || ' ' || c.type
        FROM sqlite_schema t, pragma_table_info(t.name) c
        UNION ALL SELECT i.name || ' ' || c.seqno || ' ' || c.cid
        FROM sqlite_schema i, pragma_index_xinfo(i.name) c ORDER BY 1)sql",
             {}, [&](const Row& row) { lines.push_back(row.Text(0)); });
  }));
  return lines;
}

TEST_P(FormatTest, HasTheTablesOfANewStore) {
  Rig fresh;
  ASSERT_OK(fresh.Open());
  const std::vector<std::string> expected = TablesOf(fresh.store().catalog());
  EXPECT_GT(expected.size(), 100);
  EXPECT_THAT(TablesOf(store().catalog()), testing::ContainerEq(expected));
}

class SecondFormatTest : public FormatTest {};

TEST_P(SecondFormatTest, HasItsDeltas) {
  EXPECT_GT(Stats().delta_saved_size(), 3000);
  for (const uint32_t number : {1, 2}) {
    const v1::PutRequest put = FixtureCheckpoint(number);
    for (const v1::Blob& blob : put.blobs()) {
      EXPECT_THAT(
          Read(fmt::format("team/tuned@{}", number), blob.spec().name()),
          Gives(blob.data()));
    }
  }
}

// If it found nothing, a replica that missed the upgrade would report damage.
TEST_P(SecondFormatTest, TheOldQueryForABaseFails) {
  EXPECT_THAT(store().catalog().Inspect([](Transaction& txn) {
    txn.Exists("SELECT chunk FROM holds WHERE holder < 0");
  }),
              Fails(Reason::kIoError, "holder"));
}

TEST_P(SecondFormatTest, KeepsABaseForItsDeltasAndThenFreesIt) {
  const uint64_t chunks = Stats().chunk_count();
  ASSERT_OK(Delete("team/tuned@1", "purge: true"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Read("team/tuned@2", "w"),
              Gives(FixtureCheckpoint(2).blobs(0).data()));
  EXPECT_EQ(Stats().chunk_count(), chunks - 2);
}

class ThirdFormatTest : public FormatTest {};

TEST_P(ThirdFormatTest, HasItsChainAndSoDoItsPacksAlone) {
  EXPECT_EQ(Sql("SELECT count(*) FROM chunks WHERE size = 60000 AND "
                "stored_size < 6000"),
            7);
  Rig bare;
  fs::copy(fs::path(TENSORKEEP_FORMATS_DIR) / GetParam() / "packs",
           bare.folder / "packs", fs::copy_options::recursive);
  EXPECT_THAT(Must(bare.Recover()).losses, IsEmpty());
  for (uint32_t number = 1; number <= 8; ++number) {
    const std::string ref = fmt::format("team/trained@{}", number);
    const v1::PutRequest put = FixtureTraining(number);
    EXPECT_THAT(Read(ref, "w"), Gives(put.blobs(0).data()));
    EXPECT_THAT(bare.Read(ref, "w"), Gives(put.blobs(0).data()));
  }
}

TEST_P(ThirdFormatTest, HasItsRegistry) {
  const auto details =
      Must(GetDetails(store(), Message("ref: 'team/trained'"), Scope::All()));
  EXPECT_EQ(details.version().message(), "why");
  EXPECT_EQ(details.annotations().parents(0).ref(), "team/small@1");
  EXPECT_EQ(details.annotations().notes().at("score"), "1");
  EXPECT_THAT(Must(ListProtections(store(), {}, Scope::All())).rules(),
              SizeIs(1));
}

TEST_P(FormatTest, HasItsBlobs) {
  const std::string ref =
      "team/small@sha256:"
      "64dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a";
  const auto indexed = Must(Load(ref));
  EXPECT_EQ(indexed->version().number, 1);
  EXPECT_EQ(indexed->version().created, FakeClock::kStartSeconds * 1'000'000);
  EXPECT_EQ(indexed->version().size, 16);

  const Manifest& manifest = indexed->manifest();
  EXPECT_EQ(manifest.metadata, (Metadata{{"by", "é"}, {"step", "100"}}));
  ASSERT_THAT(manifest.blobs, SizeIs(3));
  EXPECT_EQ(
      manifest.blobs[0].spec,
      (BlobSpec{
          .name = "words", .bytes = 7, .dtype = DType::kString, .shape = {2}}));
  EXPECT_EQ(manifest.blobs[1].spec,
            (BlobSpec{.name = "tokens",
                      .bytes = 5,
                      .dtype = DType::kUint8,
                      .shape = {5, 1},
                      .lod = {{0, 2, 5}},
                      .origin = Origin{"cuda", 1, 0, "node"}}));
  EXPECT_EQ(manifest.blobs[2].spec,
            (BlobSpec{.name = "weights",
                      .bytes = 4,
                      .dtype = DType::kInt8,
                      .shape = {2, 2},
                      .quantization = Quantization{{0.5, 0.25}, {-3, 4}, 0}}));
  EXPECT_THAT(Read(ref, "words"), Gives("\x02\x03hiyou"));
  EXPECT_THAT(Read(ref, "tokens"), Gives("12345"));
  EXPECT_THAT(Read(ref, "weights"), Gives("wxyz"));
}

TEST_P(FormatTest, HasItsFilesAndTiles) {
  const std::string ref =
      "team/big@sha256:"
      "9749fd575284fe51fc32ec6ae875e7fe51c6e2d92e5fb98303760c1f0499556d";
  EXPECT_THAT(ReadFile(ref, "model.toy"), Gives(FixtureFile()));
  EXPECT_THAT(ReadFile(ref, "config.json"), Gives("{}"));
  EXPECT_THAT(ReadFile(ref, "empty"), Gives(""));
  EXPECT_THAT(Read(ref, "body", {}, "model.toy"), Gives(FixtureBody()));
  EXPECT_THAT(Read(ref, "grid"), Gives("abcdefgh"));
  EXPECT_THAT(Read(ref, "grid", Box{{0, 1}, {2, 2}}), Gives("bcfg"));

  const Manifest manifest = Must(Load(ref))->manifest();
  EXPECT_EQ(manifest.files.at(2).format, "toy");
  EXPECT_EQ(manifest.sets.at(1).format, "toy");
  EXPECT_EQ(manifest.sets.at(1).metadata, (Metadata{{"maker", "rig"}}));
  EXPECT_THAT(manifest.sets.at(1).files, ElementsAre(2));
}

TEST_P(FormatTest, HasItsTagHistoryAndPin) {
  EXPECT_THAT(Read("team/small:prod"), Gives("second"));
  ASSERT_OK(UndoTag(store(), Message("ref: 'team/small:prod'")));
  EXPECT_EQ(NumberOf("team/small:prod"), 1);
  EXPECT_EQ(Must(ListTagMoves(store(), Message("ref: 'team/small:prod'")))
                .moves_size(),
            3);

  const std::vector<v1::PinInfo> pins = Must(ListPins(store()));
  ASSERT_THAT(pins, SizeIs(1));
  EXPECT_EQ(AsLine(pins[0]),
            R"(ref: "team/small@1" set: "." device: "cpu" size: 16)");
}

TEST_P(FormatTest, HasItsDeletedAndItsExpiringVersion) {
  EXPECT_EQ(NumberOf("team/small"), 2);
  clock.Advance(absl::Hours(2));
  EXPECT_EQ(NumberOf("team/small"), 1);
  ASSERT_OK(CollectFully());
  ASSERT_OK(RestoreVersion(store(), Message("ref: 'team/small@3'")));
  EXPECT_THAT(Read("team/small"), Gives("third"));
  EXPECT_EQ(Must(Put("team/small", "fourth")).number(), 4);
}

TEST_P(FormatTest, ItsOpenUploadCanBeFinished) {
  const v1::ListUploadsResponse open =
      Must(ListUploads(store(), {}, Scope::All()));
  ASSERT_EQ(open.uploads_size(), 1);
  const std::string& id = open.uploads(0).id();
  const auto state =
      Must(GetUpload(store(), Message("upload_id: '" + id + "'")));
  ASSERT_EQ(state.missing_size(), 1);
  EXPECT_EQ(AsLine(state.missing(0)), R"(file: "next.toy" offset: 19 size: 7)");

  ASSERT_OK(Send(id, "file: 'next.toy'", 19, "deftail"));
  EXPECT_EQ(Must(Commit(id)).ref(), "team/big@2");
  EXPECT_THAT(ReadFile("team/big:next", "next.toy"),
              Gives("a toy's header..abcdeftail"));
  EXPECT_THAT(Read("team/big:next", "body", {}, "next.toy"), Gives("abcdef"));
  EXPECT_THAT(Read("team/big:next"), Gives("1234"));
  EXPECT_EQ(Must(Load("team/big:next"))->manifest().metadata,
            (Metadata{{"step", "200"}}));
}

class SqliteUpgradeTest : public testing::Test, public Rig {
 protected:
  void SetUp() override {
    fs::copy(fs::path(TENSORKEEP_FORMATS_DIR) / "format-2", folder.path(),
             fs::copy_options::recursive);
  }

  std::unique_ptr<SqliteConnection> Connect() {
    return Must(SqliteConnection::Open(path_, SqliteConnection::Access::kWrite,
                                       {.allow_unchecked = true}));
  }

  void ZeroRootOf(const char* table) {
    const int64_t page = Connect()->IntOrZero(
        "SELECT rootpage FROM sqlite_schema WHERE name = ?1",
        {std::string_view{table}});
    Spit(path_, Slurp(path_).replace((page - 1) * kSqlitePageBytes,
                                     kSqlitePageBytes, kSqlitePageBytes, '\0'));
  }

  const std::string path_ = folder / "catalog.sqlite";
};

TEST_F(SqliteUpgradeTest, ItGivesChecksumsAndKeepsTheOldFile) {
  const std::string old = Slurp(path_);
  ASSERT_FALSE(Connect()->has_checksums());
  ASSERT_OK(Open());
  EXPECT_OK(store().catalog().CheckPages(absl::OkStatus));
  EXPECT_EQ(Sql("PRAGMA auto_vacuum"), 2);
  Close();
  EXPECT_TRUE(Connect()->has_checksums());
  EXPECT_TRUE(Slurp(folder / "catalog-format-2.sqlite") == old);
}

TEST_F(SqliteUpgradeTest, ItTakesInTheLogOfACrash) {
  const auto crash = [&] {
    const auto db = Connect();
    db->Script("UPDATE tags SET name = 'logged'");
    _exit(9);
  };
  EXPECT_EXIT(crash(), testing::ExitedWithCode(9), "");
  ASSERT_GT(fs::file_size(path_ + "-wal"), 0);
  ASSERT_OK(Open());
  EXPECT_GT(Sql("SELECT count(*) FROM tags WHERE name = 'logged'"), 0);
}

TEST_F(SqliteUpgradeTest, ADamagedPageOfManifestsDoesNotStopIt) {
  ZeroRootOf("manifest_pages");
  ASSERT_OK(Open());
  EXPECT_EQ(NumberOf("team/tuned"), 2);
  EXPECT_EQ(ReasonOf(Load("team/tuned").status()), Reason::kDamagedData);
  EXPECT_OK(Put("team/tuned", "still takes writes"));
}

TEST_F(SqliteUpgradeTest, ADamagedPageOfAChunkCostsOnlyThatChunk) {
  const std::string data = Noise(100'000, 1);
  Connect()->Run(
      "UPDATE inline_chunks SET bytes = ?1 WHERE bytes = CAST('third' AS BLOB)",
      {Binary{data}});
  // Such a page starts with the number of the next.
  FlipBit(path_, Slurp(path_).find(data.substr(50'000, 8)) / kSqlitePageBytes *
                     kSqlitePageBytes);
  ASSERT_OK(Open());
  EXPECT_EQ(Stats().damaged_chunk_count(), 1);
  EXPECT_THAT(Read("team/small@1", "tokens"), Gives("12345"));
  ASSERT_OK(Put("team/heals", "third"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(SqliteUpgradeTest, OtherDamageStopsItAndChangesNothing) {
  ZeroRootOf("models");
  const auto before = Survey(folder.path());
  EXPECT_THAT(Open(), Fails(Reason::kDamagedData, "restore a backup"));
  EXPECT_EQ(Survey(folder.path()), before);
}

INSTANTIATE_TEST_SUITE_P(Sqlite, FormatTest,
                         testing::Values("format-1", "format-2", "format-3"));
INSTANTIATE_TEST_SUITE_P(Sqlite, SecondFormatTest,
                         testing::Values("format-2", "format-3"));
INSTANTIATE_TEST_SUITE_P(Sqlite, ThirdFormatTest, testing::Values("format-3"));
INSTANTIATE_TEST_SUITE_P(Postgres, FormatTest,
                         testing::Values("format-2-postgres",
                                         "format-3-postgres"));
INSTANTIATE_TEST_SUITE_P(Postgres, SecondFormatTest,
                         testing::Values("format-2-postgres",
                                         "format-3-postgres"));
INSTANTIATE_TEST_SUITE_P(Postgres, ThirdFormatTest,
                         testing::Values("format-3-postgres"));

}  // namespace
}  // namespace tensorkeep
