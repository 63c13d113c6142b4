// Finding, marking and healing damage.

#include "tensorkeep/storage/maintenance/verify.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class DamageTest : public StoreTest {
 protected:
  void SetUp() override {
    StoreTest::SetUp();
    ASSERT_OK(Put("m", data_));
    pack_ = PackPaths().at(0);
  }

  const std::string data_ = Noise(kMiB + kPacked, 1);
  std::string pack_;
};

TEST_F(DamageTest, AReadNamesTheBlobAndMarksTheChunk) {
  FlipBit(pack_, kMiB + 5);
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "blob 'b'"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 1);
}

TEST_F(DamageTest, ATruncatedOrMissingPackIsDamage) {
  fs::resize_file(pack_, kMiB + 5);
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "truncated"));
  fs::remove(pack_);
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "missing"));
}

TEST_F(DamageTest, AnErrorOfAnotherKindMarksNothing) {
  hooks.step = [](Step step, const std::string&) {
    return step == Step::kReadPack ? MakeError(Reason::kIoError, "busy")
                                   : absl::OkStatus();
  };
  EXPECT_THAT(Read("m"), Fails(Reason::kIoError, "busy"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(DamageTest, SendingTheBytesAgainHealsEveryVersion) {
  FlipBit(pack_, 5);
  ASSERT_EQ(VerifyAll().damage_count(), 1);
  ASSERT_OK(Upload("other", data_));
  EXPECT_THAT(Read("m"), Gives(data_));

  FlipBit(pack_, kMiB + 5);
  ASSERT_EQ(VerifyAll().damage_count(), 2);
  ASSERT_OK(Put("other", data_));
  ASSERT_OK(CollectFully());
  EXPECT_FALSE(fs::exists(pack_));
  EXPECT_THAT(Read("m"), Gives(data_));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(DamageTest, AnInlineChunkIsCheckedAndHealedToo) {
  const std::string id = Must(Begin("ref: 'f' files { path: 'a' size: 3 }"));
  ASSERT_OK(Send(id, "file: 'a'", 0, "abc"));
  ASSERT_OK(Commit(id));
  Sql("UPDATE inline_chunks SET bytes = ?1", {Binary{"abd"}});
  EXPECT_THAT(ReadFile("f", "a"), Fails(Reason::kDamagedData, "file 'a'"));
  EXPECT_THAT(VerifyAll().damage(0).message(), HasSubstr("file 'a'"));
  ASSERT_OK(Put("other", "abc"));
  EXPECT_THAT(ReadFile("f", "a"), Gives("abc"));
}

TEST_F(DamageTest, AMarkedChunkCannotBeCitedOrCommitted) {
  const std::string id = Must(BeginBlob("other", data_.size()));
  ASSERT_OK(Send(id, "blob: 'b'", 0, data_));
  FlipBit(pack_, 5);
  ASSERT_EQ(VerifyAll().damage_count(), 1);
  EXPECT_THAT(Commit(id), Fails(Reason::kDamagedData, "send the data again"));

  v1::Piece cite = Message("blob: 'b'");
  cite.set_chunk_sha256(std::string(Digest::Of(data_.substr(0, kMiB)).bytes()));
  {
    const auto writer = Must(Writer(id));
    absl::Status cited = writer->Write(cite, {});
    if (cited.ok()) cited = writer->Finish();
    EXPECT_THAT(cited, Fails(Reason::kChunkNotFound, "send its bytes"));
  }

  ASSERT_OK(Send(id, "blob: 'b'", 0, data_));
  ASSERT_OK(Commit(id));
  EXPECT_THAT(Read("other"), Gives(data_));
}

TEST_F(DamageTest, VerifyMarksAllDamageAndUnmarksWhatWasRepaired) {
  ASSERT_OK(Put("deleted", data_));
  ASSERT_OK(Delete("deleted@1"));
  const std::string sound = Slurp(pack_);
  FlipBit(pack_, 5);
  FlipBit(pack_, kMiB + 5);
  const v1::VerifyResponse damaged = VerifyAll();
  ASSERT_EQ(damaged.damage_size(), 2);
  EXPECT_EQ(damaged.damage(0).ref(), "default/deleted@1");
  EXPECT_THAT(damaged.damage(1).message(), HasSubstr("blob 'b'"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 2);

  Spit(pack_, sound);
  const v1::VerifyResponse repaired = VerifyAll();
  EXPECT_EQ(repaired.version_count(), 2);
  EXPECT_EQ(repaired.size(), data_.size());
  EXPECT_EQ(repaired.damage_count(), 0);
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(DamageTest, VerifyTakesOneVersionAndCanBeStopped) {
  ASSERT_OK(Put("other", "a"));
  FlipBit(pack_, 5);
  const v1::VerifyResponse report = Must(Verify(
      store(), Message("ref: 'other'"), [] { return absl::OkStatus(); }));
  EXPECT_EQ(report.version_count(), 1);
  EXPECT_EQ(report.damage_count(), 0);
  EXPECT_THAT(
      Verify(store(), {}, [] { return MakeError(Reason::kCancelled, "stop"); }),
      Fails(Reason::kCancelled, "stop"));
}

TEST_F(DamageTest, APackThatIsMissingAtTheStartIsNoDedupHit) {
  fs::remove(pack_);
  ASSERT_OK(Reopen());
  EXPECT_EQ(Stats().damaged_chunk_count(), 2);
  ASSERT_OK(Put("other", data_));
  EXPECT_THAT(Read("m"), Gives(data_));
}

TEST_F(DamageTest, ADamagedManifestIsReportedAndCanBePurged) {
  Sql("UPDATE versions SET digest = ?1", {Binary{std::string(32, 'x')}});
  EXPECT_THAT(VerifyAll().damage(0).message(), HasSubstr("its digest"));
  Sql("UPDATE manifest_pages SET bytes = substr(bytes, 2)");
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "m@1"));
  Sql("DELETE FROM manifest_pages");
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "m@1"));
  EXPECT_EQ(VerifyAll().damage_count(), 1);

  ASSERT_OK(Purge("m@1"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(DamageTest, AChunkThatTheCatalogLostIsDamage) {
  Sql("DELETE FROM chunks");
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "not in the catalog"));
  Close();
}

TEST_F(DamageTest, AnUnknownCodecIsRefusedButNotMarked) {
  Sql("UPDATE chunks SET codec = 200");
  EXPECT_THAT(Read("m"), Fails(Reason::kNewerFormat, "codec 200"));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

}  // namespace
}  // namespace tensorkeep
