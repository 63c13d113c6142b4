// Opening a data folder that is in use, mismatched, restored or too new.

#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class OpenTest : public StoreTest {
 protected:
  void SetUp() override {
    StoreTest::SetUp();
    ASSERT_OK(Put("m", data_));
    Close();
  }

  void ExpectRefusedUntouched(Reason reason, const std::string& text) {
    Close();
    const auto before = Survey(folder.path());
    EXPECT_THAT(Store::OpenFolder(folder.path(), {}), Fails(reason, text));
    EXPECT_EQ(Survey(folder.path()), before);
  }

  void ExpectBrokenAndUntouched(const std::string& text) {
    const auto before = Survey(folder / "packs");
    ASSERT_OK(OpenFolder());
    EXPECT_THAT(store().catalog().damage().status(),
                Fails(Reason::kDamagedData, text));
    EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, text));
    EXPECT_THAT(Put("m", "not @1 again"), Fails(Reason::kDamagedData, text));
    EXPECT_THAT(Collect(store(), {.confirm_catalog = true}),
                Fails(Reason::kDamagedData, text));
    Close();
    EXPECT_EQ(Survey(folder / "packs"), before);
  }

  // Also after a restart, and after a dry run that confirms.
  void ExpectHeld(const std::string& why) {
    const auto before = PackPaths();
    for (int start = 0; start < 2; ++start) {
      ASSERT_OK(Reopen());
      EXPECT_OK(Collect(store(), {.dry_run = true, .confirm_catalog = true}));
      EXPECT_THAT(Collect(store(), {}), Fails(Reason::kCollectionHeld, why));
    }
    EXPECT_EQ(PackPaths(), before);
  }

  const std::string data_ = Noise(kPacked, 1);
  const std::string catalog_ = folder / "catalog.sqlite";
  const std::string marker_ = folder / "packs/store";
};

TEST_F(OpenTest, OneOwnerAtATime) {
  const std::string path = folder / "new/data";
  auto first = Must(Store::OpenFolder(path, {}));
  EXPECT_THAT(Store::OpenFolder(path, {}),
              Fails(Reason::kStoreLocked, "in use"));
  first.reset();
  EXPECT_OK(Store::OpenFolder(path, {}));
}

TEST_F(OpenTest, ACopyOfTheWholeFolderIsAStore) {
  Rig copy;
  fs::copy(folder.path(), copy.folder.path(), fs::copy_options::recursive);
  ASSERT_OK(copy.Open());
  EXPECT_OK(copy.CollectFully());
  EXPECT_THAT(copy.Read("m"), Gives(data_));
}

TEST_F(OpenTest, AMissingCatalogFailsEveryCallUntilItIsPutBack) {
  const std::string right = Slurp(catalog_);
  fs::remove(catalog_);
  ExpectBrokenAndUntouched("--recover");
  EXPECT_THAT(Open(), Fails(Reason::kDamagedData, "missing or empty"));
  ExpectBrokenAndUntouched("missing or empty");
  Spit(catalog_, right);
  ASSERT_OK(Open());
  EXPECT_OK(Collect(store(), {}));
  EXPECT_THAT(Read("m"), Gives(data_));
}

TEST_F(OpenTest, AJournalShowsThatACatalogIsMissingEvenWithNoMarker) {
  fs::remove(catalog_);
  fs::remove(marker_);
  ExpectBrokenAndUntouched("missing or empty");
}

TEST_F(OpenTest, ARestoredCatalogSparesThePacksThatItLacks) {
  const std::string backup = Slurp(catalog_);
  ASSERT_OK(Open());
  ASSERT_OK(Put("later", Noise(kPacked, 2)));
  Close();
  Spit(catalog_, backup);
  ExpectHeld("does not know 1 of the packs");
  EXPECT_THAT(Read("m"), Gives(data_));
}

TEST_F(OpenTest, ARestoredCatalogDoesNotTrustPacksRemovedSince) {
  const std::string backup = Slurp(catalog_);
  ASSERT_OK(Open());
  ASSERT_OK(Purge("m@1"));
  ASSERT_OK(CollectFully());
  Close();
  Spit(catalog_, backup);
  ExpectHeld("older than the packs");
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "missing"));
  ASSERT_OK(Upload("again", data_));
  EXPECT_THAT(Read("m"), Gives(data_));
}

TEST_F(OpenTest, NoticesABackupFromBeforeTheLastCollection) {
  ASSERT_OK(Open());
  ASSERT_OK(Delete("m@1"));
  const std::string backup = Slurp(catalog_);
  const std::string log = Slurp(catalog_ + "-wal");
  ASSERT_OK(RestoreVersion(store(), Message("ref: 'm@1'")));
  ASSERT_OK(Collect(store(), {}));
  Close();
  Spit(catalog_, backup);
  Spit(catalog_ + "-wal", log);
  clock.Advance(options.grace);
  ExpectHeld("older than the packs");
}

TEST_F(OpenTest, RefusesAForeignCatalog) {
  const TempFolder other;
  ASSERT_OK(Store::OpenFolder(other.path(), {}));
  Spit(catalog_, Slurp(other / "catalog.sqlite"));
  ExpectRefusedUntouched(Reason::kStoreMismatch, "but the packs are of store");
}

TEST_F(OpenTest, RefusesACatalogWithoutItsPacks) {
  fs::remove_all(folder / "packs");
  ExpectRefusedUntouched(Reason::kStoreMismatch, "packs are missing");
}

TEST_F(OpenTest, RefusesFilesThatAreNotOurs) {
  ASSERT_OK(Open());
  Sql("PRAGMA application_id = 7");
  ExpectRefusedUntouched(Reason::kStoreMismatch, "not a Tensorkeep catalog");
  Spit(catalog_, Noise(8192, 1));
  ExpectBrokenAndUntouched("catalog");
  for (const char* text : {"", "tensorkeep-packs 1 id", "other 1 id 1"}) {
    Spit(marker_, text);
    ExpectRefusedUntouched(Reason::kStoreMismatch, "marker");
  }
}

TEST_F(OpenTest, RefusesANewerCatalog) {
  ASSERT_OK(Open());
  Sql("PRAGMA user_version = 99");
  ExpectRefusedUntouched(Reason::kNewerFormat, "format 99");
}

TEST_F(OpenTest, RefusesNewerPacksBeforeMakingACatalog) {
  fs::remove(catalog_);
  Spit(marker_, "tensorkeep-packs 99 in some other layout\n");
  ExpectRefusedUntouched(Reason::kNewerFormat, "format 99");
}

}  // namespace
}  // namespace tensorkeep
