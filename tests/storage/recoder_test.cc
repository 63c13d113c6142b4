// Runs of compression: what they change, what they cost, and when they stop.

#include "absl/time/clock.h"
#include "tensorkeep/storage/ingest/chunk_batch.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tests/storage/recoding.h"

namespace tensorkeep {
namespace {

TEST_F(RecoderTest, CollectionCompressesAndChangesNoDigest) {
  Save("m", Weights(2 * kMiB + 3000, 1));
  const Digest digest = Must(Load("m"))->version().digest;
  EXPECT_EQ(Stats().uncompressed_version_count(), 1);
  EXPECT_EQ(CountOf(kPlainCodec), 3);

  const v1::CollectResponse report = Must(Collect(store(), {}));
  ASSERT_OK(CollectFully());
  const v1::StoreStats stats = Stats();
  EXPECT_EQ(report.compressed_chunk_count(), 3);
  EXPECT_EQ(report.saved_size(), stats.compression_saved_size());
  EXPECT_EQ(stats.stored_size() + stats.compression_saved_size(),
            stats.logical_size());
  EXPECT_LT(stats.pack_size(), stats.logical_size() * 0.64);
  EXPECT_EQ(stats.uncompressed_version_count(), 0);
  EXPECT_EQ(Must(Load("m"))->version().digest, digest);
  ExpectAllRead();
  EXPECT_EQ(AsText(Must(Collect(store(), {}))), "");
}

TEST_F(RecoderTest, NoiseStaysWhereItIs) {
  Save("m", Noise(kBytes, 1));
  Save("m", Noise(kBytes, 2));
  const auto packs = Survey(folder / "packs");
  EXPECT_EQ(AsText(Must(Collect(store(), {}))), "");
  for (const std::string& path : PackPaths()) EXPECT_TRUE(packs.contains(path));
  EXPECT_EQ(Stats().uncompressed_version_count(), 0);
}

TEST_F(RecoderTest, ABackupThatBeginsStopsARun) {
  SaveFullPacks(8);
  Before(Step::kReadPack, [&] {
    Sql("INSERT INTO backups VALUES ('open', 9223372036854775807)");
  });
  EXPECT_LT(Must(Collect(store(), {})).compressed_chunk_count(), 160);
}

TEST_F(RecoderTest, OldPacksGoWhileARunGoesOn) {
  SaveFullPacks(12);
  const auto [report, most_dead] = CollectAndWatchDeadBytes();
  EXPECT_THAT(most_dead,
              testing::AllOf(testing::Gt(0), testing::Lt(256 * kMiB)));
  EXPECT_GE(report.freed_size(), 12 * kPackTargetBytes);
  EXPECT_EQ(report.retired_size(), 0);
}

TEST_F(RecoderTest, OldPacksGoWhileRepackingGoesOn) {
  options.compress = false;
  ASSERT_OK(Reopen());
  std::string data(kPackTargetBytes, '\0');
  for (char pack = 0; pack < 9; ++pack) {
    for (size_t at = 0; at < data.size(); at += kMiB) {
      data[at] = pack;
      data[at + 1] = static_cast<char>(at / kMiB);
    }
    const v1::Version whole = Must(Upload("dead", data));
    ASSERT_OK(Upload("kept", std::string_view{data}.substr(kMiB)));
    ASSERT_OK(Purge(whole.ref()));
  }
  const auto [report, most_dead] = CollectAndWatchDeadBytes();
  EXPECT_EQ(report.repacked_pack_count(), 9);
  EXPECT_LT(most_dead, 192 * kMiB);
}

TEST_F(RecoderTest, NothingIsRecodedDuringABackup) {
  SaveCheckpoints(1);
  Sql("INSERT INTO backups VALUES ('open', 9223372036854775807)");
  ASSERT_OK(CollectFully());
  EXPECT_EQ(CountOf(kPlainCodec), 1);
  Sql("DELETE FROM backups");
  ASSERT_OK(CollectFully());
  EXPECT_EQ(CountOf(kPlainCodec), 0);
}

TEST_F(RecoderTest, ARunThatIsOutOfTimeLeavesTheRestToTheNext) {
  v1::PutRequest put = Message("ref: 'm'");
  for (int i = 0; i < 70; ++i) {
    v1::Blob& blob = *put.add_blobs();
    *blob.mutable_spec() =
        Message(fmt::format("name: '{}' kind: BLOB_KIND_BYTES", i));
    blob.set_data(i < 40 ? Noise(8000, i) : Weights(8000, i));
  }
  ASSERT_OK(Put(put));
  const CollectOptions hurried{.recoding_time = absl::Milliseconds(50)};
  hooks.step = [](Step step, const std::string&) {
    if (step == Step::kReadPack) absl::SleepFor(absl::Milliseconds(2));
    return absl::OkStatus();
  };
  int runs = 0;
  for (; runs < 100 && Stats().uncompressed_version_count() > 0; ++runs) {
    ASSERT_OK(Collect(store(), hurried));
  }
  EXPECT_GE(runs, 3);
  EXPECT_EQ(CountOf(kCompressedCodec), 30);

  // Once healed, the chunks that those runs passed are compressed again too.
  FlipIn(kCompressedCodec, 100);
  EXPECT_EQ(VerifyAll().damage_count(), 30);
  const UploadRow upload = Must(LookUpUpload(store(), Must(Begin("ref: 'm'"))));
  ChunkBatch batch(store(), upload);
  for (const v1::Blob& blob : put.blobs()) {
    ASSERT_OK(
        batch.Add("default", ChunkRef::Of(blob.data()), Bytes(blob.data())));
  }
  ASSERT_OK(batch.Commit([](Transaction&) { return absl::OkStatus(); }));
  EXPECT_EQ(CountOf(kCompressedCodec), 0);
  ASSERT_OK(CollectFully());
  EXPECT_EQ(CountOf(kCompressedCodec), 30);
}

TEST_F(RecoderTest, LeavesAloneWhatIsAboutToExpireOrIsNotAskedFor) {
  v1::PutRequest brief = PutOf("brief", weights_);
  brief.mutable_options()->mutable_ttl()->set_seconds(500);
  ASSERT_OK(Put(brief));
  ASSERT_OK(Collect(store(), {}));
  options.compress = false;
  ASSERT_OK(Reopen());
  SaveCheckpoints(1);
  ASSERT_OK(Collect(store(), {}));
  EXPECT_EQ(CountOf(kPlainCodec), 2);
}

TEST_F(RecoderTest, AFailureAtAnyStepLosesNothing) {
  SaveCheckpoints(3);
  ASSERT_OK(CollectFully());
  int failures = 0;
  for (bool done = false; !done; ++failures) {
    // So that each run has a base to free and a version to recode.
    Drop(saved_.begin()->first.substr(sizeof "default"));
    Save(fmt::format("n{:03}", failures),
         weights_ = Tuned(weights_, 1, failures), saved_.rbegin()->first);
    hooks.step = [left = failures](Step, const std::string&) mutable {
      return left-- > 0 ? absl::OkStatus() : MakeError(Reason::kIoError, "x");
    };
    done = Collect(store(), {}).ok();
    hooks = {};
    ExpectAllRead();
    ASSERT_OK(CollectFully());
    ASSERT_EQ(Stats().chunk_count(), 3);
  }
  EXPECT_GT(failures, 20);
}

TEST_F(RecoderTest, AFetcherDecodesBothForms) {
  weights_ = Weights(3 * kMiB + 5000, 1);
  SaveCheckpoints(3);
  ASSERT_OK(CollectFully());
  for (const std::string ref : {"default/m@3", "default/m@1"}) {
    ASSERT_OK(Reopen());
    ASSERT_OK(store().FetchThroughCache(TempFolder().path(), 64 * kMiB));
    std::atomic<int> reads = 0;
    hooks.step = [&](Step step, const std::string&) {
      reads += step == Step::kReadPack ? 1 : 0;
      return absl::OkStatus();
    };
    InParallel(4, [&](int) { EXPECT_THAT(Read(ref), Gives(saved_.at(ref))); });
    Close();
    hooks = {};
    EXPECT_EQ(reads, ref.ends_with('3') ? 12 : 4);
  }
}

}  // namespace
}  // namespace tensorkeep
