#include "tensorkeep/storage/maintenance/collector.h"

#include "tests/rpc/as_text.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class CollectorTest : public StoreTest {
 protected:
  // Leaves "kept" with the one live chunk of a pack that is half dead.
  void HalfKillAPack() {
    ASSERT_OK(Put("both", kept_ + Noise(kMiB, 2)));
    ASSERT_OK(Put("kept", kept_));
    ASSERT_OK(Purge("both@1"));
  }

  // Checks that a dry run changes nothing, and foretells the real one.
  v1::CollectResponse CollectAsForetold(int dead_percent = 1) {
    const std::string before = Stats().DebugString();
    const v1::CollectResponse dry =
        Must(Collect(store(), {.dry_run = true, .dead_percent = dead_percent}));
    EXPECT_EQ(Stats().DebugString(), before);
    v1::CollectResponse real =
        Must(Collect(store(), {.dead_percent = dead_percent}));
    EXPECT_EQ(dry.DebugString(), real.DebugString());
    return real;
  }

  const std::string kept_ = Noise(kMiB, 1);
};

TEST_F(CollectorTest, FreesOnlyWhatNothingHolds) {
  HalfKillAPack();
  ASSERT_OK(Put("inline", "small"));
  ASSERT_OK(Put("packed", Noise(kPacked, 3)));
  ASSERT_OK(Put("deleted", Noise(kPacked, 4)));
  const std::string open = Must(BeginBlob("open", kPacked));
  const std::string aborted = Must(BeginBlob("aborted", kPacked));
  ASSERT_OK(Send(open, "blob: 'b'", 0, Noise(kPacked, 5)));
  ASSERT_OK(Send(aborted, "blob: 'b'", 0, Noise(kPacked, 6)));
  ASSERT_OK(AbortUpload(store(), Message("upload_id: '" + aborted + "'")));
  ASSERT_OK(Purge("inline@1"));
  ASSERT_OK(Purge("packed@1"));
  ASSERT_OK(Delete("deleted@1"));

  const v1::CollectResponse first = CollectAsForetold();
  EXPECT_EQ(first.purged_version_count(), 3);
  EXPECT_EQ(first.expired_upload_count(), 1);
  EXPECT_EQ(first.removed_chunk_count(), 4);
  EXPECT_EQ(first.removed_chunk_size(), kMiB + 5 + 2 * kPacked);
  EXPECT_EQ(first.repacked_pack_count(), 1);
  EXPECT_EQ(first.freed_size() == 0, on_postgres());
  EXPECT_THAT(PackPaths(), SizeIs(on_postgres() ? 6 : 3));

  clock.Advance(absl::Minutes(5));
  EXPECT_EQ(CollectAsForetold().freed_size(), first.retired_size());
  EXPECT_THAT(PackPaths(), SizeIs(3));
  EXPECT_EQ(AsText(CollectAsForetold()), "");

  ASSERT_OK(RestoreVersion(store(), Message("ref: 'deleted@1'")));
  ASSERT_OK(Commit(open));
  EXPECT_THAT(Read("kept"), Gives(kept_));
  EXPECT_THAT(Read("deleted"), Gives(Noise(kPacked, 4)));
  EXPECT_THAT(Read("open"), Gives(Noise(kPacked, 5)));
}

TEST_F(CollectorTest, SlightlyDeadPacksAreRepackedOnceTheyWasteMuch) {
  const auto leave_a_quarter_dead = [&](int first, int count) {
    for (int i = first; i < first + count; ++i) {
      const std::string kept = Noise(9 * kMiB, i);
      const v1::Version all =
          Must(Put("dead", kept + Noise(3 * kMiB, 100 + i)));
      ASSERT_OK(Put("kept", kept));
      ASSERT_OK(Purge(all.ref()));
    }
  };
  leave_a_quarter_dead(0, 21);
  EXPECT_EQ(Must(Collect(store(), {.dead_percent = 30})).repacked_pack_count(),
            0);
  leave_a_quarter_dead(21, 1);
  EXPECT_EQ(Must(Collect(store(), {.dead_percent = 30})).repacked_pack_count(),
            22);
}

TEST_F(CollectorTest, RepacksFromTheGivenShareOfDeadBytes) {
  options.grace = absl::ZeroDuration();
  ASSERT_OK(Reopen());
  HalfKillAPack();
  EXPECT_EQ(CollectAsForetold(51).repacked_pack_count(), 0);
  EXPECT_EQ(CollectAsForetold(50).repacked_pack_count(), 1);
  ASSERT_THAT(PackPaths(), SizeIs(1));
  EXPECT_EQ(Stats().pack_size(), fs::file_size(PackPaths()[0]));
  EXPECT_LT(Stats().pack_size(), kMiB + kKiB);
  EXPECT_THAT(Read("kept"), Gives(kept_));
}

TEST_F(CollectorTest, ADamagedChunkKeepsItsPack) {
  HalfKillAPack();
  const std::string pack = PackPaths().at(0);
  FlipBit(pack, 10);
  ASSERT_OK(CollectFully());
  EXPECT_THAT(PackPaths(), ElementsAre(pack));
  FlipBit(pack, 10);
  EXPECT_THAT(Read("kept"), Gives(kept_));
}

TEST_F(CollectorTest, AVersionHalfReleasedStaysEnded) {
  v1::PutRequest put = Message("ref: 'm' options { ttl { seconds: 1 } }");
  for (int i = 0; i < 3000; ++i) {
    *put.add_blobs() = PutOf("", std::to_string(i)).blobs(0);
    put.mutable_blobs(i)->mutable_spec()->set_name(std::to_string(i));
  }
  ASSERT_OK(Put(put));
  clock.Advance(absl::Seconds(1));
  int steps = 0;
  const auto stop_soon = [&] {
    return ++steps > 1 ? MakeError(Reason::kInterrupted, "stop")
                       : absl::OkStatus();
  };
  EXPECT_THAT(Collect(store(), {.cancel_check = stop_soon}),
              Fails(Reason::kInterrupted, "stop"));
  EXPECT_THAT(Stats().chunk_count(),
              testing::AllOf(testing::Gt(0), testing::Lt(3000)));
  clock.Jump(-absl::Seconds(1));
  EXPECT_EQ(NumberOf("m"), 0);
  EXPECT_EQ(CollectAsForetold().purged_version_count(), 1);
  EXPECT_EQ(Stats().chunk_count(), 0);
}

TEST_F(CollectorTest, SparesAPackWhileItIsWritten) {
  Before(Step::kFinishedPack, [&] { EXPECT_OK(CollectFully()); });
  ASSERT_OK(Put("m", kept_));
  EXPECT_THAT(Read("m"), Gives(kept_));
}

TEST_F(CollectorTest, AWriterThatOutlivesItsPackFails) {
  Before(Step::kFinishedPack, [&] {
    clock.Advance(absl::Hours(1));
    EXPECT_OK(CollectFully());
  });
  EXPECT_THAT(Put("m", kept_), Fails(Reason::kInterrupted, "collected"));
  EXPECT_EQ(NumberOf("m"), 0);
  EXPECT_THAT(PackPaths(), IsEmpty());
}

// Sweeps the only other holder of a chunk at each step of a write in turn.
TEST_F(CollectorTest, ADedupHitSurvivesASweepAtAnyMoment) {
  const std::string data = Noise(kPacked, 1);
  for (const bool upload : {false, true}) {
    for (int moment = 0, steps = 1; moment < steps; ++moment) {
      SCOPED_TRACE(fmt::format("upload {}, moment {}", upload, moment));
      const std::string old = Must(Put("old", data)).ref();
      ASSERT_OK(Purge(old));
      steps = 0;
      hooks.step = [&](Step, const std::string&) {
        return steps++ == moment ? CollectFully() : absl::OkStatus();
      };
      const auto version = upload ? Upload("new", data) : Put("new", data);
      hooks = {};
      ASSERT_OK(version);
      ASSERT_OK(CollectFully());
      ASSERT_THAT(Read("new"), Gives(data));
      ExpectConsistent();
      ASSERT_OK(Purge(version->ref()));
      ASSERT_OK(CollectFully());
    }
  }
}

TEST_F(CollectorTest, AReaderFollowsAChunkWhosePackIsRemoved) {
  HalfKillAPack();
  const std::string pack = PackPaths().at(0);
  Before(Step::kReadPack, [&] { EXPECT_OK(CollectFully()); });
  EXPECT_THAT(Read("kept"), Gives(kept_));
  EXPECT_FALSE(fs::exists(pack));
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

TEST_F(CollectorTest, AReaderOfAPurgedVersionIsToldSo) {
  ASSERT_OK(Put("m", kept_));
  const VersionRow version = Must(ResolveVersion(store(), "m"));
  Before(Step::kReadPack, [&] {
    EXPECT_OK(Purge("m@1"));
    EXPECT_OK(CollectFully());
  });
  EXPECT_THAT(Read("m"), Fails(Reason::kVersionNotFound, "purged while"));
  EXPECT_THAT(ManifestIndex::Load(store(), version),
              Fails(Reason::kVersionNotFound, "m@1"));
}

TEST_F(CollectorTest, AChunkCanBeReplacedWhileItIsRepacked) {
  HalfKillAPack();
  Before(Step::kFinishPack, [&] {
    EXPECT_OK(Purge("kept@1"));
    EXPECT_OK(CollectFully());
    EXPECT_OK(Put("kept", kept_));
  });
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Read("kept"), Gives(kept_));
  EXPECT_THAT(PackPaths(), SizeIs(1));
}

}  // namespace
}  // namespace tensorkeep
