// Compression and deltas, which collection makes of what is stored.

#include <random>
#include <set>

#include "absl/time/clock.h"
#include "tensorkeep/storage/ingest/chunk_batch.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tests/rpc/as_text.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

class RecoderTest : public StoreTest {
 protected:
  static constexpr size_t kBytes = 400'000;

  void Save(const std::string& ref, const std::string& data,
            const std::string& base = "") {
    v1::PutRequest put = PutOf(ref, data);
    *put.mutable_blobs(0)->mutable_spec() = Message(
        fmt::format("name: 'b' dtype: 'bfloat16' shape: {}", data.size() / 2));
    put.mutable_options()->set_base(base);
    saved_[Must(Put(put)).ref()] = data;
  }

  // Each a step from the one before.
  void SaveCheckpoints(int count, uint32_t percent = 3) {
    for (int i = 0; i < count; ++i) {
      weights_ = Tuned(weights_, percent, saved_.size() + 100);
      Save("m", weights_);
    }
  }

  void Drop(const std::string& ref) {
    ASSERT_OK(Purge(ref));
    saved_.erase("default/" + ref);
  }

  int64_t CountOf(int64_t codec) {
    return Sql("SELECT count(*) FROM chunks WHERE codec = ?1", {codec});
  }

  void SaveTraining(int count) {
    for (int i = 0; i < count; ++i) {
      weights_ = Trained(weights_, ++steps_);
      Save("m", weights_);
    }
  }

  // A quarter of each is noise, which stays plain, so no pack dies by itself.
  void SaveFullPacks(uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      const std::string id = Must(BeginBlob("m", kPackTargetBytes));
      const auto writer = Must(Writer(id));
      std::string weights = Weights(kMiB, i);
      std::string noise = Noise(kMiB, i);
      for (size_t at = 0; at < kPackTargetBytes; at += kMiB) {
        std::string& chunk = at / kMiB % 4 == 3 ? noise : weights;
        ++chunk.front();
        ASSERT_OK(WritePiece(*writer, "blob: 'b'", at, chunk));
      }
      ASSERT_OK(writer->Finish());
      ASSERT_OK(Commit(id));
    }
  }

  // Of each version's one chunk, in order of ref.
  std::vector<size_t> Depths() {
    std::vector<size_t> depths;
    for (const auto& [ref, data] : saved_) {
      const auto row =
          Must(store().catalog().Query(FindChunk, "default", Digest::Of(data)));
      depths.push_back(row.value().bases.size());
    }
    return depths;
  }

  void FlipInChunkOf(const std::string& ref) {
    const Digest hash = Digest::Of(saved_.at("default/" + ref));
    const Location chunk = Must(store().catalog().Query([&](Transaction& txn) {
                             return LocateChunks(txn, "default", {&hash, 1});
                           })).front();
    FlipBit(folder / ("packs/" + chunk->pack_name + ".pack"),
            chunk->row.place.offset + 9);
  }

  void ExpectAllRead() {
    for (const auto& [ref, data] : saved_)
      EXPECT_THAT(Read(ref), Gives(data)) << ref;
    EXPECT_EQ(VerifyAll().damage_count(), 0);
  }

  // Within the one chunk that has this codec.
  void FlipIn(int64_t codec, int64_t offset) {
    std::map<int64_t, std::pair<std::string, int64_t>> places;
    ASSERT_OK(store().catalog().Inspect([&](Transaction& txn) {
      txn.Each(
          "SELECT c.id, name, pack_offset FROM chunks c JOIN packs p ON p.id = "
          "pack WHERE codec = ?1",
          {codec}, [&](const Row& row) {
            places[row.Int(0)] = {row.Text(1), row.Int(2)};
          });
    }));
    for (const auto& [id, place] : places)
      FlipBit(folder / ("packs/" + place.first + ".pack"),
              place.second + offset);
  }

  std::string weights_ = Weights(kBytes, 1);
  uint32_t steps_ = 0;
  std::map<std::string, std::string> saved_;
};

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

TEST_F(RecoderTest, CheckpointsBecomeDeltasAndTakeNewRootsAsTheyDrift) {
  SaveCheckpoints(30, 40);
  ASSERT_OK(CollectFully());
  EXPECT_THAT(CountOf(kCompressedCodec),
              testing::AllOf(testing::Gt(1), testing::Lt(5)));
  EXPECT_EQ(CountOf(kPlainCodec), 0);
  EXPECT_LT(Stats().stored_size(), 30 * kBytes * 0.25);
  EXPECT_GT(Stats().delta_saved_size(), Stats().compression_saved_size());
  ExpectAllRead();

  int reads = 0;
  hooks.step = [&](Step step, const std::string&) {
    reads += step == Step::kReadPack ? 1 : 0;
    return absl::OkStatus();
  };
  ASSERT_OK(Read("m@30"));
  EXPECT_LE(reads, kMaxDepth + 1);
}

TEST_F(RecoderTest, MostDeltasAreOneStepFromTheirBase) {
  SaveTraining(9);
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Depths(), ElementsAre(0, 1, 2, 3, 1, 2, 3, 4, 2));
  ExpectAllRead();
}

TEST_F(RecoderTest, LargeDeltasAreNotBuiltUpon) {
  for (uint32_t i = 0; i < 4; ++i) {
    const std::string noise = Noise(kBytes / 2, i);
    for (size_t at = 0; at < kBytes; at += 4) weights_[at] = noise[at / 2];
    Save("m", weights_);
  }
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Depths(), ElementsAre(0, 1, 1, 1));
}

TEST_F(RecoderTest, AnyVersionsOfAChainCanGoInAnyOrder) {
  std::mt19937 random(1);
  weights_.resize(kMaxInlineBytes + 2);
  for (int round = 0; round < 25; ++round) {
    SaveTraining(round == 0 ? 20 : static_cast<int>(random() % 4));
    for (uint32_t left = random() % 4; left > 0 && saved_.size() > 1; --left) {
      const auto victim = std::next(saved_.begin(), random() % saved_.size());
      Drop(victim->first.substr(sizeof "default"));
    }
    ASSERT_OK(Collect(store(), {}));
    ASSERT_EQ(Stats().chunk_count(), saved_.size()) << round;
    ExpectConsistent();
    ExpectAllRead();
  }
}

TEST_F(RecoderTest, KeepingTheLastFewWritesARootOnceInThatMany) {
  SaveTraining(4);
  std::set<int64_t> roots;
  for (int oldest = 1; oldest <= 12; ++oldest) {
    ASSERT_OK(CollectFully());
    roots.insert(Sql("SELECT max(id) FROM chunks WHERE codec = 1"));
    EXPECT_EQ(CountOf(kCompressedCodec), 1);
    SaveTraining(1);
    Drop(fmt::format("m@{}", oldest));
  }
  EXPECT_LE(roots.size(), 5);
}

TEST_F(RecoderTest, DamageInAChainHurtsWhatLiesBelowUntilItIsPushedAgain) {
  SaveTraining(8);
  for (const auto& [ref, hurt] :
       {std::pair("m@1", 8), {"m@5", 4}, {"m@3", 2}}) {
    ASSERT_OK(CollectFully());
    FlipInChunkOf(ref);
    EXPECT_EQ(VerifyAll().damage_count(), hurt);
    EXPECT_EQ(Stats().damaged_chunk_count(), 1);
    ASSERT_OK(Put("again", saved_.at(std::string("default/") + ref)));
    ASSERT_OK(Delete("again", "all: true purge: true"));
    ExpectAllRead();
  }
}

TEST_F(RecoderTest, TheDeepestDeltaOfADamagedRootIsNoDedupHit) {
  SaveTraining(8);
  ASSERT_OK(CollectFully());
  const std::string id = Must(BeginBlob("cited", kBytes));
  ASSERT_OK(Send(id, "blob: 'b'", 0, weights_));
  FlipInChunkOf("m@1");
  EXPECT_THAT(Read("m@8"), Fails(Reason::kDamagedData, ""));
  EXPECT_THAT(Commit(id), Fails(Reason::kDamagedData, "send the data again"));
  Save("again", weights_);
  EXPECT_THAT(Read("m@8"), Gives(weights_));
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
  uint64_t most_dead = 0;
  hooks.step = [&](Step step, const std::string&) {
    if (step == Step::kFinishPack)
      most_dead =
          std::max(most_dead, Stats().pack_size() - Stats().stored_size());
    return absl::OkStatus();
  };
  const v1::CollectResponse report = Must(Collect(store(), {}));
  hooks = {};
  EXPECT_THAT(most_dead,
              testing::AllOf(testing::Gt(0), testing::Lt(256 * kMiB)));
  EXPECT_GE(report.freed_size(), 12 * kPackTargetBytes);
  EXPECT_EQ(report.retired_size(), 0);
}

TEST_F(RecoderTest, GoingBackMakesNoCycle) {
  const std::string other = Tuned(weights_, 3, 2);
  for (const bool between : {false, true, false}) {
    for (const std::string& data : {weights_, other}) {
      Save("m", data);
      ASSERT_OK(between ? CollectFully() : absl::OkStatus());
    }
  }
  ASSERT_OK(CollectFully());
  EXPECT_EQ(CountOf(kCompressedCodec), 1);
  EXPECT_EQ(CountOf(kDeltaCodec), 1);
  EXPECT_EQ(Stats().dedup_saved_size(), 4 * kBytes);
  ExpectAllRead();
}

TEST_F(RecoderTest, ANamedBaseServesAnotherModelOfItsNamespace) {
  Save("z", weights_);
  Save("a", Tuned(weights_, 3, 2), "z");
  Save("b", Tuned(weights_, 3, 3));
  Save("other/z", Tuned(weights_, 3, 4));
  v1::PutRequest put = PutOf("other/m", "x");
  put.mutable_options()->set_base("z");
  EXPECT_THAT(Put(put), Fails(Reason::kInvalidRequest, "another namespace"));
  ASSERT_OK(CollectFully());
  EXPECT_EQ(CountOf(kDeltaCodec), 1);
  EXPECT_EQ(CountOf(kCompressedCodec), 3);
  EXPECT_EQ(Sql("SELECT count(*) FROM version_marks"), 0);
  ExpectAllRead();
}

TEST_F(RecoderTest, APurgedBaseGoesAndItsDeltasStay) {
  SaveCheckpoints(4);
  ASSERT_OK(CollectFully());
  ASSERT_EQ(CountOf(kDeltaCodec), 3);
  for (const int number : {1, 4, 2}) {
    const uint64_t before = Stats().pack_size();
    Drop(fmt::format("m@{}", number));
    ASSERT_OK(CollectFully());
    EXPECT_EQ(CountOf(kCompressedCodec), 1);
    EXPECT_EQ(Stats().chunk_count(), saved_.size());
    EXPECT_LT(Stats().pack_size(), before);
    ExpectAllRead();
  }
}

TEST_F(RecoderTest, PurgingAllLeavesNothing) {
  SaveCheckpoints(3);
  ASSERT_OK(CollectFully());
  ASSERT_OK(Delete("m", "all: true purge: true"));
  EXPECT_EQ(Must(Collect(store(), {.dry_run = true})).removed_chunk_count(), 3);
  EXPECT_EQ(Must(Collect(store(), {})).removed_chunk_count(), 3);
  ASSERT_OK(CollectFully());
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(RecoderTest, ABaseThatIsCollectedMeanwhileIsNotUsed) {
  SaveCheckpoints(1);
  ASSERT_OK(CollectFully());
  SaveCheckpoints(1);
  Before(Step::kFinishPack, [&] {
    Drop("m@1");
    ASSERT_OK(Collect(store(), {.recoding_time = absl::ZeroDuration()}));
  });
  ASSERT_OK(CollectFully());
  EXPECT_EQ(CountOf(kDeltaCodec), 0);
  ExpectAllRead();
}

TEST_F(RecoderTest, AReadFollowsADeltaThatIsRecodedUnderIt) {
  options.grace = absl::ZeroDuration();
  ASSERT_OK(Reopen());
  SaveCheckpoints(2);
  ASSERT_OK(CollectFully());
  Before(Step::kReadPack, [&] {
    Drop("m@1");
    ASSERT_OK(CollectFully());
  });
  EXPECT_THAT(Read("m@2"), Gives(weights_));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(RecoderTest, DamageIsFoundAnywhereInEitherForm) {
  SaveCheckpoints(2);
  ASSERT_OK(CollectFully());
  for (const int64_t codec : {kCompressedCodec, kDeltaCodec}) {
    const int64_t size =
        Sql("SELECT stored_size FROM chunks WHERE codec = ?1", {codec});
    for (const int64_t offset :
         {int64_t{0}, int64_t{1}, int64_t{9}, size / 2, size - 20, size - 1}) {
      FlipIn(codec, offset);
      EXPECT_THAT(Read("m@2"), Fails(Reason::kDamagedData, "blob 'b'"));
      EXPECT_EQ(Sql("SELECT sum(codec) FROM chunks WHERE damaged = 1"), codec);
      FlipIn(codec, offset);
      ExpectAllRead();
      EXPECT_EQ(Stats().damaged_chunk_count(), 0);
    }
  }
}

TEST_F(RecoderTest, PushingTheBaseAgainHealsItsDeltas) {
  SaveCheckpoints(3);
  ASSERT_OK(CollectFully());
  FlipIn(kCompressedCodec, 100);
  Save("again", saved_.at("default/m@1"));
  ExpectAllRead();
  ASSERT_OK(CollectFully());
  EXPECT_EQ(CountOf(kDeltaCodec), 2);
  ExpectAllRead();
}

TEST_F(RecoderTest, ADeltaOfADamagedBaseIsNoDedupHit) {
  SaveCheckpoints(2);
  ASSERT_OK(CollectFully());
  FlipIn(kCompressedCodec, 100);
  Save("again", weights_);
  EXPECT_THAT(Read("m@2"), Gives(weights_));
  EXPECT_THAT(Read("m@1"), Fails(Reason::kDamagedData, ""));
  Drop("m@1");
  ASSERT_OK(CollectFully());
  ExpectAllRead();
}

TEST_F(RecoderTest, AnUploadIsNotCommittedOverADamagedBase) {
  SaveCheckpoints(2);
  ASSERT_OK(CollectFully());
  const std::string id = Must(BeginBlob("again", kBytes));
  ASSERT_OK(Send(id, "blob: 'b'", 0, weights_));
  FlipIn(kCompressedCodec, 100);
  EXPECT_EQ(VerifyAll().damage_count(), 2);
  EXPECT_THAT(Commit(id), Fails(Reason::kDamagedData, "send the data again"));
}

TEST_F(RecoderTest, HealingADeltaIsNotUndoneByHealingItsBase) {
  SaveCheckpoints(2);
  ASSERT_OK(CollectFully());
  FlipIn(kCompressedCodec, 100);
  FlipIn(kDeltaCodec, 100);
  Before(Step::kFinishPack, [&] { Save("base", saved_.at("default/m@1")); });
  Save("delta", weights_);
  ExpectAllRead();
}

TEST_F(RecoderTest, RetentionSparesWhatIsOlderThanADeltaOfADamagedBase) {
  Save("base", weights_);
  Save("m", Noise(kBytes, 1));
  Save("m", Tuned(weights_, 3, 2), "base");
  ASSERT_OK(CollectFully());
  FlipIn(kCompressedCodec, 100);
  EXPECT_EQ(VerifyAll().damage_count(), 2);
  v1::PutRequest put = PutOf("m", "x");
  put.mutable_options()->set_keep_last(2);
  ASSERT_OK(Put(put));
  EXPECT_EQ(NumberOf("m@1"), 1);
}

TEST_F(RecoderTest, APutThatDeletedItsBaseCanBeRepeated) {
  SaveCheckpoints(1);
  v1::PutRequest put = PutOf("m", "x");
  put.set_idempotency_key("k");
  *put.mutable_options() = Message("base: 'm@1' keep_last: 1");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Must(Put(put)).number(), 2);
  put.clear_idempotency_key();
  EXPECT_THAT(Put(put), Fails(Reason::kVersionNotFound, "base"));
}

TEST_F(RecoderTest, ARunThatBeginsToFreeABaseEndsTheJob) {
  SaveCheckpoints(4);
  ASSERT_OK(CollectFully());
  Drop("m@1");
  Before(Step::kReadPack, [] { absl::SleepFor(absl::Milliseconds(300)); });
  for (int run = 0; run < 100 && Stats().chunk_count() == 4; ++run) {
    ASSERT_OK(Collect(store(), {.recoding_time = absl::Milliseconds(200)}));
  }
  EXPECT_EQ(CountOf(kCompressedCodec), 1);
  EXPECT_EQ(CountOf(kDeltaCodec), 2);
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
