// Which base a delta gets, and what becomes of it when that base goes.

#include <random>
#include <set>

#include "absl/time/clock.h"
#include "tests/storage/recoding.h"

namespace tensorkeep {
namespace {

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

TEST_F(RecoderTest, ReadersAtOnceShareChainsThatAreDecodedAhead) {
  store().FetchFromDisk();
  weights_ = Weights(5 * kMiB, 1);
  SaveTraining(8);
  ASSERT_OK(CollectFully());
  ASSERT_EQ(CountOf(kDeltaCodec), 7 * 5);
  store().FetchFromDisk();  // The old one would skip what it has just read.
  // Each one's chunks are the bases of another's.
  InParallel(8, [&](int reader) {
    for (int turn = 0; turn < 3; ++turn) {
      const std::string ref =
          fmt::format("default/m@{}", (reader + turn) % 8 + 1);
      if (turn == 0) LetFetcherRunAhead(ref);
      EXPECT_THAT(Read(ref), Gives(saved_.at(ref)));
    }
  });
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

}  // namespace
}  // namespace tensorkeep
