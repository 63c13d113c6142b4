// Runs one story again and again, with a failure at each step in turn.

#include <set>

#include "absl/synchronization/mutex.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

enum class Failure : uint8_t {
  kOneError,   // The next step works again.
  kPowerLoss,  // No later step works, and what was not synced is gone.
};

class Story : public Rig {
 public:
  Story(Failure failure, int failing_step)
      : failure_(failure), failing_step_(failing_step) {
    options.grace = absl::ZeroDuration();
  }

  // It goes on after an error, as a server does.
  void Tell() {
    hooks.step = [this](Step step, const std::string& pack) {
      return OnStep(step, pack);
    };
    if (!Open().ok()) return;
    Write("inline:tag", "small", /*upload=*/false);
    Write("uploaded", Noise(kPacked, 1), /*upload=*/true);

    // Two chunks in one pack, of which one outlives the put.
    v1::PutRequest pair = PutOf("pair", Noise(kPacked, 2));
    *pair.add_blobs() = PutOf("", "dead" + Noise(kPacked / 2, 3)).blobs(0);
    pair.mutable_blobs(1)->mutable_spec()->set_name("other");
    Put(pair).IgnoreError();
    Write("shared", Noise(kPacked, 2), /*upload=*/true);
    purged_ = Purge("pair@1").ok();
    Collect(store(), {}).IgnoreError();
  }

  bool failed() const { return steps_ > failing_step_; }

  void Restart() {
    Close();
    hooks = {};
    if (failure_ == Failure::kPowerLoss) {
      for (const std::string& pack : unfinished_) {
        fs::remove(folder / ("packs/" + pack + ".pack"));
      }
      if (synced_) CopyCatalog(*synced_, folder);
    }
    ASSERT_OK(Open());
  }

  void ExpectWholeOrAbsent() {
    EXPECT_EQ(Stats().collection_held(), "");
    ExpectConsistent();
    // Long enough for the leases of dead writers to end.
    clock.Advance(options.upload_lease);
    ASSERT_OK(CollectFully());
    for (const auto& [ref, data, acknowledged] : written_) {
      if (acknowledged || NumberOf(ref) != 0) {
        EXPECT_THAT(Read(ref), Gives(data)) << ref;
      }
    }
    EXPECT_EQ(NumberOf("inline"), NumberOf("inline:tag"));
    EXPECT_FALSE(purged_ && NumberOf("pair") != 0);
    EXPECT_EQ(VerifyAll().damage_count(), 0);
    EXPECT_EQ(Stats().pack_count(), PackPaths().size());
    EXPECT_LT(Stats().pack_size(), Stats().stored_size() + 16 * kKiB);
    ExpectConsistent();
  }

 private:
  static void CopyCatalog(const TempFolder& from, const TempFolder& to) {
    for (const char* name : {"catalog.sqlite", "catalog.sqlite-wal"}) {
      fs::copy_file(from / name, to / name,
                    fs::copy_options::overwrite_existing);
    }
  }

  void Write(const std::string& ref, const std::string& data, bool upload) {
    written_.emplace_back(ref, data,
                          (upload ? Upload(ref, data) : Put(ref, data)).ok());
  }

  absl::Status OnStep(Step step, const std::string& pack) {
    const absl::MutexLock lock(&mutex_);
    if (step == Step::kCreatePack) unfinished_.insert(pack);
    if (step == Step::kFinishedPack) unfinished_.erase(pack);
    if (step == Step::kWrote) synced_.reset();
    const int index = steps_++;
    if (failure_ == Failure::kPowerLoss ? index >= failing_step_
                                        : index == failing_step_) {
      return MakeError(Reason::kIoError, "injected");
    }
    if (step == Step::kWriteLazily && !synced_) {
      CopyCatalog(folder, synced_.emplace());
    }
    return absl::OkStatus();
  }

  const Failure failure_;
  const int failing_step_;
  absl::Mutex mutex_;  // A collection takes steps on several threads.
  int steps_ = 0;
  std::vector<std::tuple<std::string, std::string, bool>> written_;
  bool purged_ = false;
  std::set<std::string> unfinished_;
  std::optional<TempFolder> synced_;  // The catalog, before any lazy writes.
};

// Returns the number of steps.
int FailAtEachStep(Failure failure) {
  for (int step = 0;; ++step) {
    SCOPED_TRACE(fmt::format("step {}", step));
    Story story(failure, step);
    story.Tell();
    story.Restart();
    if (testing::Test::HasFailure()) return step;
    story.ExpectWholeOrAbsent();
    if (!story.failed()) return step;
  }
}

TEST(FailureTest, AnErrorAtAnyStepLeavesVersionsWholeOrAbsent) {
  EXPECT_GT(FailAtEachStep(Failure::kOneError), 50);
}

TEST(FailureTest, PowerLossAtAnyStepLeavesVersionsWholeOrAbsent) {
  EXPECT_GT(FailAtEachStep(Failure::kPowerLoss), 50);
}

class FullDiskTest : public StoreTest {
 protected:
  // From the next `first` step on, whatever needs space fails.
  void FillAt(Step first, bool catalog_too) {
    hooks.step = [=, full = false](Step step, const std::string&) mutable {
      full = full || step == first;
      const bool needs_space =
          step == Step::kCreatePack || step == Step::kAppend ||
          step == Step::kFinishPack || step == Step::kWriteMarker ||
          (catalog_too && step == Step::kWrite);
      return full && needs_space ? MakeError(Reason::kDiskFull, "full")
                                 : absl::OkStatus();
    };
  }

  const std::string data_ = Noise(kPacked, 1);
};

TEST_F(FullDiskTest, AnUploadGoesOnOnceThereIsSpace) {
  const std::string id = Must(BeginBlob("m", kPacked));
  FillAt(Step::kAppend, /*catalog_too=*/true);
  EXPECT_THAT(Send(id, "blob: 'b'", 0, data_),
              Fails(Reason::kDiskFull, "full"));
  EXPECT_THAT(PackPaths(), IsEmpty());
  hooks = {};
  EXPECT_THAT(Commit(id), Fails(Reason::kUploadIncomplete, "blob 'b'"));
  ASSERT_OK(Send(id, "blob: 'b'", 0, data_));
  ASSERT_OK(Commit(id));
  EXPECT_THAT(Read("m"), Gives(data_));
}

TEST_F(FullDiskTest, APackThatCannotBeFinishedGivesItsSpaceBack) {
  FillAt(Step::kFinishPack, /*catalog_too=*/true);
  EXPECT_THAT(Put("m", data_), Fails(Reason::kDiskFull, "full"));
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(FullDiskTest, TheStoreOpensReadsAndFreesSpace) {
  ASSERT_OK(Put("both", Noise(kMiB, 2) + data_));
  ASSERT_OK(Put("kept", data_));
  ASSERT_OK(Put("dead", Noise(kPacked, 3)));
  FillAt(Step::kWrite, /*catalog_too=*/false);
  ASSERT_OK(Reopen());
  ASSERT_OK(Purge("both@1"));
  ASSERT_OK(Purge("dead@1"));
  // Repacking has no room, but the dead pack goes all the same.
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(Collect(store(), {}), Fails(Reason::kDiskFull, "full"));
    clock.Advance(absl::Minutes(5));
  }
  EXPECT_THAT(PackPaths(), SizeIs(1));
  EXPECT_THAT(Read("kept"), Gives(data_));
}

TEST_F(FullDiskTest, AFullCatalogRefusesAWriteAndRecovers) {
  ASSERT_OK(Put("m", "first"));
  Sql("PRAGMA max_page_count = 1");  // It stops at the present size.
  EXPECT_THAT(Put("m", Noise(100 * kKiB, 1)),
              Fails(Reason::kDiskFull, "catalog"));
  EXPECT_THAT(Read("m"), Gives("first"));
  Sql("PRAGMA max_page_count = 100000");
  EXPECT_EQ(Must(Put("m", Noise(100 * kKiB, 1))).number(), 2);
}

}  // namespace
}  // namespace tensorkeep
