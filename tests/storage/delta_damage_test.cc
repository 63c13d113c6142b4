// Damage to deltas and their bases, and how it heals.

#include "tests/storage/recoding.h"

namespace tensorkeep {
namespace {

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

TEST_F(RecoderTest, DamageIsFoundInAChainThatIsDecodedAhead) {
  weights_ = Weights(4 * kMiB, 1);
  SaveTraining(3);
  ASSERT_OK(CollectFully());
  for (const char* ref : {"m@1", "m@2", "m@3"}) {
    FlipInChunkOf(ref, 3 * kMiB);
    store().FetchFromDisk();
    LetFetcherRunAhead("m@3");
    EXPECT_THAT(Read("m@3"), Fails(Reason::kDamagedData, "blob 'b'")) << ref;
    FlipInChunkOf(ref, 3 * kMiB);
    store().FetchFromDisk();
    ExpectAllRead();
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

}  // namespace
}  // namespace tensorkeep
