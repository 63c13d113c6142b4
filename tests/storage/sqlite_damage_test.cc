// Damage to the files of a SQLite catalog, and to its log.

#include <fcntl.h>

#include "tensorkeep/storage/catalog/sqlite/log_checksums.h"
#include "tensorkeep/storage/maintenance/backup.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class SqliteDamageTest : public testing::Test, public Rig {
 protected:
  static constexpr size_t kPage = kSqlitePageBytes;

  void SetUp() override {
    if (on_postgres()) GTEST_SKIP() << "it is about SQLite";
    ASSERT_OK(Open());
    ASSERT_OK(Put("sound", "abc"));
    ASSERT_OK(Put("m", data_));
  }

  // Where in the file the middle of the version "m" lies.
  size_t Middle(const std::string& path) const {
    return Slurp(path).find(data_.substr(50'000, 8));
  }

  // Unlike FlipBit, it leaves the rest of a file that is in use alone.
  static void FlipInPlace(const std::string& path, size_t offset) {
    const std::string byte(1, static_cast<char>(Slurp(path).at(offset) ^ 1));
    ASSERT_OK(Must(File::Open(path, O_WRONLY)).WriteAt(offset, byte));
  }

  // Leaves in `copy` what a crash would leave now.
  void CrashInto(const Rig& copy) const {
    fs::copy(folder.path(), copy.folder.path(), fs::copy_options::recursive);
  }

  static auto AdvisesRecovery() {
    return Fails(Reason::kDamagedData, "tensorkeep-server --recover");
  }

  const std::string data_ = Noise(100'000, 1);
  const std::string path_ = folder / "catalog.sqlite";
  const std::string log_ = path_ + "-wal";
};

TEST_F(SqliteDamageTest, ADamagedPageStopsWritesButNotOtherReads) {
  Close();
  const size_t offset = Middle(path_);
  FlipBit(path_, offset);
  ASSERT_OK(Open());
  EXPECT_OK(store().catalog().damage().status());
  const std::string cause = fmt::format("page {} fails", offset / kPage + 1);
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, cause));
  EXPECT_THAT(Put("new", "a"), Fails(Reason::kDamagedData, cause));
  EXPECT_THAT(Collect(store(), {}), AdvisesRecovery());
  EXPECT_THAT(Read("sound"), Gives("abc"));
}

TEST_F(SqliteDamageTest, APageInTheWrongPlaceFails) {
  Close();
  std::string bytes = Slurp(path_);
  const size_t start = Middle(path_) / kPage * kPage;
  Spit(path_, bytes.replace(start, kPage, bytes.substr(start + kPage, kPage)));
  ASSERT_OK(Open());
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "fails its checksum"));
}

TEST_F(SqliteDamageTest, NoFlipInTheHeaderPassesForAnotherKindOfFile) {
  Close();
  const std::string sound = Slurp(path_);
  for (size_t bit = 0; bit < 800; ++bit) {
    std::string bytes = sound;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
    Spit(path_, bytes);
    ASSERT_THAT(OpenCatalog(), AdvisesRecovery()) << "bit " << bit;
    ASSERT_TRUE(Slurp(path_) == bytes) << "bit " << bit;
  }
}

TEST_F(SqliteDamageTest, AFileThatIsCutOffDoesNotOpen) {
  Close();
  const std::string sound = Slurp(path_);
  for (const size_t size :
       {size_t{1}, size_t{50}, kPage - 1, kPage, sound.size() - kPage}) {
    Spit(path_, sound.substr(0, size));
    EXPECT_THAT(OpenCatalog(), Fails(Reason::kDamagedData, "")) << size;
  }
}

TEST_F(SqliteDamageTest, TheCheckOfPagesLooksPastCachesAndCanBeStopped) {
  ASSERT_OK(Reopen());
  ASSERT_THAT(Read("m"), Gives(data_));
  Catalog& catalog = store().catalog();
  Sql("WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 5000) "
      "INSERT INTO backups SELECT 'backup ' || i, 0 FROM n");
  EXPECT_THAT(
      catalog.CheckPages([] { return MakeError(Reason::kCancelled, "stop"); }),
      Fails(Reason::kCancelled, "stop"));
  EXPECT_OK(catalog.CheckPages(absl::OkStatus));
  FlipInPlace(path_, Middle(path_));
  EXPECT_THAT(catalog.CheckPages(absl::OkStatus), AdvisesRecovery());
  EXPECT_THAT(catalog.damage().status(), AdvisesRecovery());
}

// As after a write that the disk acknowledged and then lost.
TEST_F(SqliteDamageTest, TheCheckOfPagesFindsAnIndexThatIsOutOfDate) {
  const size_t start = kPage * Sql("SELECT rootpage - 1 FROM sqlite_schema "
                                   "WHERE name = 'versions_by_digest'");
  ASSERT_OK(Reopen());
  const std::string old = Slurp(path_).substr(start, kPage);
  ASSERT_OK(Put("m", "later"));
  Close();
  Spit(path_, Slurp(path_).replace(start, kPage, old));
  ASSERT_OK(Open());
  EXPECT_THAT(store().catalog().CheckPages(absl::OkStatus),
              Fails(Reason::kDamagedData, "versions_by_digest"));
}

TEST_F(SqliteDamageTest, ADamagedPageOfTheLogIsNotRead) {
  FlipInPlace(log_, Middle(log_));
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "its log fails"));
}

TEST_F(SqliteDamageTest, ADamagedPageOfTheLogIsNotFoldedInOrDropped) {
  FlipInPlace(log_, Middle(log_));
  absl::Status written;
  for (int i = 0; i < 200 && written.ok(); ++i) {
    written = Put("filler", Noise(200'000, 2 + i)).status();
  }
  EXPECT_THAT(written, Fails(Reason::kDamagedData, "its log fails"));
  EXPECT_THAT(Reopen(), Fails(Reason::kDamagedData, "acknowledged writes"));
}

TEST_F(SqliteDamageTest, AfterACrashDamageToTheLogIsNotTakenForItsEnd) {
  const size_t size = fs::file_size(log_);
  // The log's header, a frame's header, and two pages.
  for (const size_t offset :
       {size_t{17}, size_t{kLogHeaderBytes + 9}, Middle(log_), size - 1}) {
    Rig copy;
    CrashInto(copy);
    FlipBit(copy.folder / "catalog.sqlite-wal", offset);
    EXPECT_THAT(copy.Open(), AdvisesRecovery()) << offset;
    FlipBit(copy.folder / "catalog.sqlite-wal", offset);
    ASSERT_OK(copy.Open());
    EXPECT_THAT(copy.Read("m"), Gives(data_));
  }
}

TEST_F(SqliteDamageTest, AfterACrashTheLogMayLackWhatWasNotSynced) {
  const size_t synced = fs::file_size(log_);
  ASSERT_OK(store().catalog().Apply(
      Lock::All(),
      [](Transaction& txn) { txn.Run("INSERT INTO backups VALUES ('a', 0)"); },
      Catalog::Sync::kLazy));
  Rig copy;
  CrashInto(copy);
  FlipBit(copy.folder / "catalog.sqlite-wal", synced + 100);
  ASSERT_OK(copy.Open());
  EXPECT_EQ(copy.Sql("SELECT count(*) FROM backups"), 0);
  EXPECT_THAT(copy.Read("m"), Gives(data_));
}

TEST_F(SqliteDamageTest, ABackupHasChecksumsAndTakesInNoDamage) {
  ASSERT_OK(Reopen());
  {
    const auto backup =
        Must(Backup::Begin(store(), folder.path(), {}, absl::OkStatus));
    const std::string copy =
        Slurp(fs::directory_iterator(folder / "snapshots")->path());
    ASSERT_GT(copy.size(), data_.size());
    for (size_t page = 0; page * kPage < copy.size(); ++page) {
      EXPECT_TRUE(
          PageMatchesChecksum(copy.substr(page * kPage, kPage), page + 1));
    }
  }
  FlipInPlace(path_, Middle(path_));
  EXPECT_THAT(Backup::Begin(store(), folder.path(), {}, absl::OkStatus),
              AdvisesRecovery());
  EXPECT_THAT(store().catalog().damage().status(), AdvisesRecovery());
}

}  // namespace
}  // namespace tensorkeep
