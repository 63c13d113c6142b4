// Upgrades between this build and imagined later ones, with one or two more
// formats. format_test.cc has the upgrades from real releases.

#include <unistd.h>

#include "tensorkeep/storage/maintenance/backup.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class MigrationTest : public StoreTest {
 protected:
  void SetUp() override {
    options.postgres.retry_timeout = absl::Milliseconds(500);
    ASSERT_OK(Start(0));
    ASSERT_OK(Put("m", "kept"));
  }

  static uint32_t Format(int later) { return KnownMigrations().size() + later; }
  static std::string Named(int later) {
    return fmt::format("format {}", Format(later));
  }

  // A step fails if it is run twice, or out of order.
  Migrations WithLaterFormats(int later) {
    Migrations steps = KnownMigrations();
    steps.emplace_back([](Transaction&, DefineTables define) {
      define("CREATE TABLE first (a INTEGER); INSERT INTO first VALUES (7)");
    });
    steps.emplace_back([this](Transaction& txn, DefineTables define) {
      define("ALTER TABLE first RENAME TO second");
      if (in_last_step_) in_last_step_(txn);
    });
    steps.resize(Format(later));
    return steps;
  }

  absl::Status Start(int later) {
    options.migrations = WithLaterFormats(later);
    return Reopen();
  }

  void ExpectFormat(int later) {
    EXPECT_EQ(Stats().format(), Format(later));
    EXPECT_THAT(Slurp(folder / "packs/store"),
                testing::StartsWith(
                    fmt::format("tensorkeep-packs {} ", Format(later))));
    if (later > 0) {
      EXPECT_EQ(
          Sql(later == 1 ? "SELECT a FROM first" : "SELECT a FROM second"), 7);
    }
  }

  std::function<void(Transaction&)> in_last_step_;
};

TEST_F(MigrationTest, AStoreIsUpgradedOnceAsItOpens) {
  for (const int later : {1, 1, 2, 2}) {
    ASSERT_OK(Start(later));
    ExpectFormat(later);
    EXPECT_THAT(Read("m"), Gives("kept"));
  }
}

TEST_F(MigrationTest, AnOlderServerRefusesAnUpgradedStoreUntouched) {
  ASSERT_OK(Start(2));
  Close();
  const auto before = Survey(folder.path());
  EXPECT_THAT(Start(1), Fails(Reason::kNewerFormat, Named(2)));
  EXPECT_EQ(Survey(folder.path()), before);
}

TEST_F(MigrationTest, AStepThatFailsTakesBackThoseBeforeIt) {
  in_last_step_ = [](Transaction& txn) { txn.Run("DELETE FROM absent"); };
  EXPECT_THAT(Start(2), Fails(Reason::kIoError, "absent"));
  ASSERT_OK(Start(0));
  ExpectFormat(0);
  in_last_step_ = nullptr;
  ASSERT_OK(Start(2));
  ExpectFormat(2);
}

// The catalog has the new format by then, and the marker may not.
TEST_F(MigrationTest, ACrashAfterTheUpgradeKeepsOlderServersOut) {
  hooks.step = [](Step, const std::string&) {
    return MakeError(Reason::kIoError, "crash");
  };
  EXPECT_THAT(Start(2), Fails(Reason::kIoError, "crash"));
  hooks = {};
  EXPECT_THAT(Start(0), Fails(Reason::kNewerFormat, Named(2)));
  ASSERT_OK(Start(2));
  ExpectFormat(2);
  EXPECT_THAT(Read("m"), Gives("kept"));
  EXPECT_EQ(Stats().collection_held(), "");
}

class SqliteMigrationTest : public MigrationTest {
 protected:
  std::string KeptCatalog() {
    return folder / fmt::format("catalog-format-{}.sqlite", Format(0));
  }
};

TEST_F(SqliteMigrationTest, ACrashDuringTheUpgradeLeavesTheOldFormat) {
  Close();
  in_last_step_ = [](Transaction&) { _exit(9); };
  EXPECT_EXIT(Start(2).IgnoreError(), testing::ExitedWithCode(9), "");
  ASSERT_OK(Start(0));
  ExpectFormat(0);
  EXPECT_THAT(Read("m"), Gives("kept"));
}

TEST_F(SqliteMigrationTest, TheOldCatalogIsKeptUntilABackupIsWhole) {
  EXPECT_FALSE(fs::exists(KeptCatalog()));
  ASSERT_OK(Start(2));
  ASSERT_OK(Put("m", "later"));
  ASSERT_OK(Start(2));
  {
    const TempFolder other;
    fs::copy(KeptCatalog(), other / "catalog.sqlite");
    const auto old = Must(OpenSqliteCatalog(other / "catalog.sqlite"));
    EXPECT_THAT(old->Query([](Transaction& txn) {
      return LastNumberOf(txn, "default/m").value_or(0);
    }),
                Gives(1));
  }
  const auto backup =
      Must(Backup::Begin(store(), folder.path(), {}, absl::OkStatus));
  EXPECT_TRUE(fs::exists(KeptCatalog()));
  ASSERT_OK(MarkBackupTaken(store(), backup->summary().backup_id()));
  EXPECT_FALSE(fs::exists(KeptCatalog()));
}

TEST_F(SqliteMigrationTest, NothingIsUpgradedUnlessTheOldCatalogCanBeKept) {
  fs::create_directories(KeptCatalog() + "/in the way");
  EXPECT_THAT(Start(1), Fails(Reason::kIoError, "cannot keep a copy"));
  ASSERT_OK(Start(0));
}

TEST_F(SqliteMigrationTest, ACatalogThatIsRefusedIsNotUpgraded) {
  Close();
  options.migrations = WithLaterFormats(1);
  const std::string marker = Slurp(folder / "packs/store");
  Spit(folder / "packs/store", "tensorkeep-packs 1 another 1\n");
  EXPECT_THAT(OpenFolder(), Fails(Reason::kStoreMismatch, "the packs are of"));
  fs::remove(folder / "packs/store");
  EXPECT_THAT(OpenFolder(), Fails(Reason::kStoreMismatch, "are missing"));
  Spit(folder / "packs/store", marker);
  ASSERT_OK(Start(0));
}

TEST_F(SqliteMigrationTest, ARestoredCatalogIsUpgradedAgain) {
  Close();
  const std::string backup = Slurp(folder / "catalog.sqlite");
  ASSERT_OK(Start(1));
  Close();
  Spit(folder / "catalog.sqlite", backup);
  EXPECT_THAT(Start(0), Fails(Reason::kNewerFormat, Named(1)));
  ASSERT_OK(Start(1));
  ExpectFormat(1);
}

class PostgresMigrationTest : public MigrationTest {
 protected:
  void SetUp() override {
    if (!on_postgres()) GTEST_SKIP() << "tests/cluster runs this";
    MigrationTest::SetUp();
  }

  absl::Status StartBeside(int later) {
    PostgresOptions postgres = options.postgres;
    postgres.migrations = WithLaterFormats(later);
    return database().Open(nullptr, postgres).status();
  }
};

TEST_F(PostgresMigrationTest, WaitsForOlderServersAndNamesThem) {
  EXPECT_OK(StartBeside(0));
  EXPECT_THAT(StartBeside(1),
              Fails(Reason::kStoreLocked, "'tensorkeep " + Named(0) + " on "));
  EXPECT_OK(Put("m", "still writable"));
  Close();
  EXPECT_OK(StartBeside(1));
}

TEST_F(PostgresMigrationTest, AStepMayOutlastTheStatementTimeout) {
  Close();
  in_last_step_ = [](Transaction& txn) { txn.Run("SELECT pg_sleep(2.5)"); };
  EXPECT_OK(OpenPostgresCatalog(
      {.url = database().Url() + "&options=-c%20statement_timeout%3D2s",
       .migrations = WithLaterFormats(2)},
      std::make_shared<EngineCounters>()));
}

// As one that was cut off from the database during the upgrade.
TEST_F(PostgresMigrationTest, AnOlderServerThatWentUnseenCannotGoOn) {
  Close();
  const auto older = Must(OpenPostgresCatalog(
      {.url = database().Url() + "&application_name=unseen"},
      std::make_shared<EngineCounters>()));
  std::optional<int64_t> found;
  const auto body = [&](Transaction& txn) {
    found = txn.Int("SELECT 1 FROM store");
  };
  ASSERT_OK(older->Apply(Lock::All(), body));
  ASSERT_OK(Start(1));
  EXPECT_THAT(older->Apply(Lock::All(), body),
              Fails(Reason::kStoreMismatch, "no longer has"));
  EXPECT_THAT(older->Inspect(body),
              Fails(Reason::kStoreMismatch, "no longer has"));
  EXPECT_EQ(found, std::nullopt);
}

}  // namespace
}  // namespace tensorkeep
