// The journal, and catalogs that are rebuilt from it.

#include "tensorkeep/storage/journal/journal.h"
#include <random>
#include "tensorkeep/storage/catalog/postgres/replacement.h"
#include "tensorkeep/storage/maintenance/retention.h"
#include "tensorkeep/storage/maintenance/scrub.h"
#include "tensorkeep/storage/versions/events.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tensorkeep/storage/versions/quotas.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

class JournalTest : public StoreTest {
 protected:
  void LoseCatalog() {
    Close();
    if (on_postgres()) {
      ASSERT_OK(EmptySchema({.url = database().Url()}));
    } else {
      fs::remove(folder / "catalog.sqlite");
    }
  }

  RecoveryReport LoseAndRecover() {
    LoseCatalog();
    return Must(Recover());
  }

  std::vector<std::string> SegmentPaths() {
    std::vector<std::string> paths;
    for (const auto& entry : fs::directory_iterator(folder / "packs/journal"))
      paths.push_back(entry.path());
    std::ranges::sort(paths);
    return paths;
  }

  bool JournalHas(const std::string& text) {
    return std::ranges::any_of(SegmentPaths(), [&](const std::string& path) {
      return Slurp(path).find(text) != std::string::npos;
    });
  }

  void PutAndFlush(const std::string& ref, const std::string& data) {
    ASSERT_OK(Put(ref, data));
    ASSERT_OK(AdvanceJournal());
  }

  // Any of them may be refused.
  void ChangeSomething(std::mt19937& random) {
    const auto pick = [&](int count) { return random() % count; };
    const std::string model = fmt::format("n{}/m{}", pick(2), pick(2));
    const std::string tag = fmt::format("{}:t{}", model, pick(2));
    const std::string version = fmt::format(
        "{}@{}", model,
        std::max<int64_t>(1,
                          static_cast<int64_t>(NumberOf(model) + 1 - pick(4))));
    const char* const expiring = pick(2) == 0
                                     ? "if_expiring: IF_EXPIRING_ACCEPT"
                                     : "if_expiring: IF_EXPIRING_END_TTL";
    v1::PutRequest put =
        PutOf(pick(2) == 0 ? model : tag,
              pick(8) == 0 ? Tuned(Weights(kPacked, 1), 3, pick(9))
                           : Noise(50, pick(20)));
    if (pick(3) == 0) put.mutable_options()->mutable_ttl()->set_seconds(3600);
    if (pick(9) == 0) put.mutable_options()->set_keep_last(2);

    const std::function<absl::Status()> changes[] = {
        [&] { return Put(put).status(); },
        [&] { return Put(put).status(); },
        [&] { return Put(put).status(); },
        [&] { return Upload(tag, put.blobs(0).data()).status(); },
        [&] {
          return SetTag(store(), Message(fmt::format("ref: '{}' tag: 't0' {}",
                                                     version, expiring)))
              .status();
        },
        [&] {
          return UndoTag(store(), Message("ref: '" + tag + "'")).status();
        },
        [&] {
          return DeleteTag(store(), Message("ref: '" + tag + "'")).status();
        },
        [&] { return Delete(version, "force: true"); },
        [&] {
          return pick(6) == 0 ? Delete(model, "all: true force: true")
                              : Purge(version);
        },
        [&] {
          return RestoreVersion(store(), Message("ref: '" + version + "'"))
              .status();
        },
        [&] {
          return AddPin(store(), Message(expiring),
                        Message("size: 7 ref: '" + version + "'"))
              .status();
        },
        [&] {
          return AddPin(store(), {},
                        Message(fmt::format("ref: '{}' follows: '{}'", version,
                                            tag)))
              .status();
        },
        [&] {
          return RemovePins(
                     store(),
                     Message("ref: '" + (pick(2) == 0 ? tag : version) + "'"))
              .status();
        },
        [&] {
          return SetQuota(
                     store(),
                     Message(pick(2) == 0 ? "namespace: 'n0' size: 1000000000"
                                          : "namespace: 'n0'"))
              .status();
        },
        [&] {
          return SetRetention(
                     store(),
                     Message(pick(2) == 0
                                 ? "rule { target: 'n1/' keep_last: 3 }"
                                 : "rule { target: 'n1/' } clear: true"),
                     Scope::All(), {})
              .status();
        },
        [&] {
          clock.Advance(pick(4) == 0 ? absl::Hours(8 * 24) : absl::Minutes(40));
          return Collect(store(), {.journal_staleness =
                                       pick(4) == 0 ? absl::ZeroDuration()
                                                    : absl::InfiniteDuration()})
              .status();
        },
    };
    changes[pick(std::size(changes))]().IgnoreError();
  }
};

TEST_F(JournalTest, EveryKindOfChangeComesBack) {
  std::mt19937 random(1);
  for (int step = 1; step <= 400 && !HasFailure(); ++step) {
    ChangeSomething(random);
    ASSERT_OK(AdvanceJournal());
    if (step % 8 == 0) ExpectRecoverable();
    if (step % 100 != 0) continue;
    const std::vector<std::string> before = Contents(store().catalog());
    ASSERT_OK(Journal(store()).Close());
    EXPECT_THAT(LoseAndRecover().losses, IsEmpty());
    EXPECT_EQ(Contents(store().catalog()), before);
    EXPECT_EQ(VerifyAll().damage_count(), 0);
    ExpectConsistent();
  }
}

TEST_F(JournalTest, WhatWasPurgedStaysGoneAndKeepsItsNumber) {
  PutAndFlush("m", "kept");
  PutAndFlush("m", "a secret");
  PutAndFlush("m", Noise(kPacked, 1));
  ASSERT_OK(Purge("m@2"));
  ASSERT_OK(Purge("m@3"));
  ASSERT_OK(Journal(store()).Close());
  EXPECT_EQ(LoseAndRecover().version_count, 1);
  EXPECT_EQ(NumberOf("m"), 1);
  EXPECT_THAT(RestoreVersion(store(), Message("ref: 'm@2'")),
              Fails(Reason::kVersionNotFound, "m@2"));

  ASSERT_TRUE(JournalHas("a secret"));
  clock.Advance(
      absl::Hours(24 * 365 * 100));  // The recovery had the real time.
  clock.Reboot();
  ASSERT_OK(Collect(store(), {}));
  EXPECT_FALSE(JournalHas("a secret"));
  ASSERT_OK(Journal(store()).Close());
  LoseAndRecover();
  EXPECT_EQ(Must(Put("m", "next")).number(), 4);
}

TEST_F(JournalTest, AReplicaThatGoesOnOpensTheJournalThatAnotherClosed) {
  PutAndFlush("m", "recorded");
  ASSERT_OK(Journal(store()).Close());
  ASSERT_OK(AdvanceJournal());
  ASSERT_OK(Put("m", "lost"));
  EXPECT_EQ(LoseAndRecover().skipped_numbers, 100'000);
  EXPECT_EQ(Must(Put("m", "next")).number(), 100'002);
}

TEST_F(JournalTest, AClosingSegmentThatWasNeverAcceptedIsNotBelieved) {
  PutAndFlush("m", "recorded");
  PackStore& packs = store().packs();
  Segment rival = Must(ReadSegment(packs, Must(ListSegments(packs)).back()));
  ++rival.name.token;
  ++rival.time;
  rival.closes = true;
  ASSERT_OK(packs.WriteSegment(rival.name.ToString(), EncodeSegment(rival)));
  ASSERT_OK(Put("m", "lost"));
  EXPECT_EQ(LoseAndRecover().skipped_numbers, 100'000);
}

TEST_F(JournalTest, CompactionWaitsForWhatItIsTold) {
  PutAndFlush("m", "a secret");
  ASSERT_OK(Purge("m@1"));
  const CollectOptions patient{.journal_staleness = absl::Hours(24)};
  ASSERT_OK(Collect(store(), patient));
  EXPECT_TRUE(JournalHas("a secret"));
  clock.Advance(absl::Hours(24));
  ASSERT_OK(Collect(store(), patient));
  EXPECT_FALSE(JournalHas("a secret"));
  EXPECT_THAT(SegmentPaths(), SizeIs(1));
}

TEST_F(JournalTest, ManySmallSegmentsBecomeOne) {
  for (int i = 0; i < 260; ++i) {
    ASSERT_OK(Put("m", std::to_string(i)));
    ASSERT_OK(Journal(store()).Flush());
  }
  ASSERT_OK(Collect(store(), {}));
  EXPECT_THAT(SegmentPaths(), SizeIs(1));
}

TEST_F(JournalTest, NoPackGoesBeforeThePurgeIsRecorded) {
  options.grace = absl::ZeroDuration();
  ASSERT_OK(Reopen());
  PutAndFlush("m", Noise(kPacked, 1));
  ASSERT_OK(Purge("m@1"));
  hooks.step = [](Step step, const std::string&) {
    return step == Step::kWriteSegment
               ? MakeError(Reason::kIoError, "no journal")
               : absl::OkStatus();
  };
  EXPECT_THAT(Collect(store(), {}), Fails(Reason::kIoError, "no journal"));
  EXPECT_THAT(PackPaths(), SizeIs(1));
}

TEST_F(JournalTest, ARewriteSpansSegmentsWhileWritesGoOn) {
  for (int i = 0; i < 70; ++i)
    ASSERT_OK(Put(fmt::format("m{}", i), Noise(kMaxInlineBytes, i)));
  ASSERT_OK(AdvanceJournal());
  fs::remove_all(folder / "packs/journal");
  int segments = 0;
  hooks.step = [&](Step step, const std::string&) {
    if (step == Step::kWriteSegment && ++segments < 3) {
      EXPECT_FALSE(Must(ReadJournalHealth(store())).complete);
      EXPECT_OK(Put("a:tag", std::to_string(segments)));
      EXPECT_OK(Purge(fmt::format("m{}@1", segments)));
    }
    return absl::OkStatus();
  };
  ASSERT_OK(AdvanceJournal());
  hooks = {};
  EXPECT_GE(segments, 3);
  EXPECT_EQ(LoseAndRecover().version_count, 70);
  EXPECT_THAT(Read("a:tag"), Gives("2"));
  EXPECT_THAT(Read("m69"), Gives(Noise(kMaxInlineBytes, 69)));
}

TEST_F(JournalTest, OfTwoWritersOfOneSegmentTheAcceptedOneCounts) {
  for (int round = 0; round < 8; ++round) {
    ASSERT_OK(Put("m:tag", "overtaken"));
    Before(Step::kWriteSegment, [&] {
      ASSERT_OK(Put("m:tag", std::to_string(round)));
      ASSERT_OK(Journal(store()).Flush());
    });
    ASSERT_OK(Journal(store()).Flush());
    hooks = {};
    ExpectRecoverable();
  }
  EXPECT_EQ(Stats().collection_held(), "");
}

TEST_F(JournalTest, ASegmentThatWasNeverAcceptedIsNoSignOfARestore) {
  ASSERT_OK(Put("m", "a"));
  hooks.step = [](Step step, const std::string&) {
    return step == Step::kWrite ? MakeError(Reason::kIoError, "read-only")
                                : absl::OkStatus();
  };
  Journal journal(store());
  for (int i = 0; i < 3; ++i)
    EXPECT_THAT(journal.Flush(), Fails(Reason::kIoError, "read-only"));
  EXPECT_THAT(SegmentPaths(), SizeIs(2));
  hooks = {};
  EXPECT_OK(Collect(store(), {}));
}

TEST_F(JournalTest, ALostOrDamagedSegmentIsReportedAndStopsCollection) {
  for (const bool lost : {true, false}) {
    PutAndFlush("before", "a");
    PutAndFlush("hurt", Noise(kPacked, lost ? 1 : 2));
    const std::string hurt = SegmentPaths().back();
    PutAndFlush("after", "c");
    lost ? void(fs::remove(hurt)) : FlipBit(hurt, 100);
    EXPECT_THAT(LoseAndRecover().losses,
                ElementsAre(HasSubstr(lost ? "lacks" : "is damaged")));
    EXPECT_THAT(Read("before"), Gives("a"));
    EXPECT_THAT(Read("after"), Gives("c"));
    EXPECT_THAT(Collect(store(), {}),
                Fails(Reason::kCollectionHeld, "--confirm-catalog"));
    EXPECT_EQ(
        Must(Collect(store(), {.confirm_catalog = true})).unknown_pack_count(),
        1);
    EXPECT_TRUE(Must(ReadJournalHealth(store())).complete);
  }
}

TEST_F(JournalTest, ASoundCatalogMendsItsJournal) {
  PutAndFlush("m", "a");
  FlipBit(SegmentPaths().back(), 100);
  const auto unpaced = [](uint64_t) { return absl::OkStatus(); };
  EXPECT_THAT(Must(Journal(store()).Scrub(unpaced)),
              testing::Optional(HasSubstr("is damaged")));
  ExpectRecoverable();
  EXPECT_EQ(Must(Journal(store()).Scrub(unpaced)), std::nullopt);

  PutAndFlush("m", "b");
  fs::remove(SegmentPaths().back());
  PutAndFlush("m", "c");
  EXPECT_EQ(LoseAndRecover().version_count, 3);
}

TEST_F(JournalTest, TheScrubMendsWhatOnlyARecoveryWouldMiss) {
  const std::string data = Noise(kPacked, 1);
  PutAndFlush("m", data);
  FlipBit(PackPaths().front(), fs::file_size(PackPaths().front()) - 30);
  FlipBit(SegmentPaths().back(), 100);
  std::vector<std::string> notices;
  ASSERT_OK(Scrub(
      store(),
      {.pace = [](uint64_t) { return absl::OkStatus(); },
       .found =
           [](const ScrubDamage& damage) { ADD_FAILURE() << damage.cause; },
       .noticed =
           [&](const std::string& notice) { notices.push_back(notice); }}));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("no sound index"),
                                   HasSubstr("of the journal is damaged")));
  ASSERT_OK(AdvanceJournal());
  EXPECT_THAT(LoseAndRecover().losses, IsEmpty());
  EXPECT_THAT(Read("m"), Gives(data));
}

TEST_F(JournalTest, ACatalogThatHasLostARowDoesNotReplaceItsJournal) {
  if (!on_postgres()) GTEST_SKIP() << "tests/cluster runs this";
  PutAndFlush("lost", "a");
  PutAndFlush("purged", "b");
  ASSERT_OK(Purge("purged@1"));
  Sql("DELETE FROM versions WHERE model = 'default/lost'");
  EXPECT_THAT(Collect(store(), {}), Fails(Reason::kDamagedData, "--recover"));
  ASSERT_OK(Recover());
  EXPECT_THAT(Read("lost"), Gives("a"));
}

TEST_F(JournalTest, AChunkWhosePackIsGoneIsHealedByPushingIt) {
  const std::string data = Noise(kPacked, 1);
  PutAndFlush("m", data);
  fs::remove(PackPaths().front());
  EXPECT_THAT(LoseAndRecover().losses,
              ElementsAre(HasSubstr("'default/m@1' has lost 1 of its chunks")));
  EXPECT_THAT(Read("m"), Fails(Reason::kDamagedData, "damaged"));
  ASSERT_OK(Upload("again", data));
  EXPECT_THAT(Read("m"), Gives(data));
}

TEST_F(JournalTest, OfADamagedCopyAndAHealedOneTheSoundOneIsTaken) {
  for (int round = 0; round < 6; ++round) {
    const std::string data = Noise(kPacked, round);
    const std::vector<std::string> older = PackPaths();
    ASSERT_OK(Put("m", data));
    for (const std::string& path : PackPaths()) {
      if (std::ranges::count(older, path) == 0) FlipBit(path, 5);
    }
    ASSERT_OK(Put("m", data));
  }
  ASSERT_OK(AdvanceJournal());
  EXPECT_EQ(LoseAndRecover().unneeded_pack_count, 6);
  EXPECT_EQ(VerifyAll().damage_count(), 0);
}

TEST_F(JournalTest, DeltasComeBackWithTheirBasesAtEveryStepOfACollection) {
  std::vector<std::string> weights = {Weights(2 * kPacked, 1)};
  // The eighth lies as deep as any can.
  for (int i = 0; i < 8; ++i) weights.push_back(Trained(weights.back(), i));
  for (const std::string& data : weights) ASSERT_OK(Put("m", data));
  ASSERT_OK(CollectFully());
  ASSERT_OK(Purge("m@1"));
  ASSERT_OK(Purge("m@6"));
  ASSERT_OK(AdvanceJournal());
  // Copies of the packs, as the base is let go and its deltas are recoded.
  std::deque<Rig> moments;
  hooks.step = [&](Step step, const std::string&) {
    if (step == Step::kCreatePack || step == Step::kFinishedPack ||
        step == Step::kRemovePack) {
      fs::copy(folder / "packs", moments.emplace_back().folder / "packs",
               fs::copy_options::recursive);
    }
    return absl::OkStatus();
  };
  ASSERT_OK(CollectFully());
  hooks = {};
  ASSERT_GE(moments.size(), 4);
  for (Rig& moment : moments) {
    EXPECT_THAT(Must(moment.Recover()).losses, IsEmpty());
    EXPECT_EQ(moment.Sql("SELECT count(*) FROM chunks WHERE codec = 2") > 0,
              true);
    for (int pass = 0; pass < 2; ++pass) {
      moment.ExpectConsistent();
      for (const int i : {1, 2, 3, 4, 6, 7, 8})
        EXPECT_THAT(moment.Read(fmt::format("m@{}", i + 1)), Gives(weights[i]));
      ASSERT_OK(moment.CollectFully());
    }
    moment.Close();
  }
}

TEST_F(JournalTest, AWatcherMissesNoMoveAfterARecovery) {
  PutAndFlush("m:tag", "a");
  ASSERT_OK(SetTag(store(), Message("ref: 'm@1' tag: 'lost'")));
  const std::string cursor =
      Must(EventsSince(store(), Message("ref: 'm'"))).cursor();
  LoseAndRecover();
  ASSERT_OK(SetTag(store(), Message("ref: 'm@1' tag: 'new'")));
  EXPECT_EQ(
      Must(EventsSince(store(), Message("ref: 'm' cursor: '" + cursor + "'")))
          .events_size(),
      1);
}

TEST_F(JournalTest, AnOldCatalogIsKeptAndGivesUpItsLastChanges) {
  ASSERT_OK(Put("m", "never flushed"));
  std::set<std::string> kept;
  for (int run = 0; run < 2; ++run) {
    kept.insert(Must(Recover()).kept_catalog);
    EXPECT_THAT(Read("m"), Gives("never flushed"));
  }
  EXPECT_THAT(kept, ElementsAre(HasSubstr("replaced"), HasSubstr("replaced")));
}

TEST_F(JournalTest, ARecoveryThatStopsLeavesNoCatalogToServe) {
  PutAndFlush("m", "a");
  Close();
  StoreOptions chosen;
  if (on_postgres()) chosen.postgres.url = database().Url();
  struct Stop {};
  const auto stop = [](std::string_view stage, uint64_t, uint64_t) {
    if (stage == "rebuilding versions") throw Stop();
  };
  EXPECT_THROW(RecoverStore(folder.path(), chosen, stop).IgnoreError(), Stop);
  EXPECT_THAT(Open(), Fails(Reason::kDamagedData, "--recover"));
  EXPECT_EQ(Must(Recover()).kept_catalog, "");
  EXPECT_THAT(Read("m"), Gives("a"));
}

TEST_F(JournalTest, TheJournalNamesTheStoreIfTheMarkerIsLostToo) {
  PutAndFlush("m", "a");
  const std::string id = Stats().id();
  Spit(folder / "packs/store", "?");
  EXPECT_EQ(LoseAndRecover().store_id, id);
  EXPECT_THAT(Read("m"), Gives("a"));
  EXPECT_THAT(Rig().Recover(),
              Fails(Reason::kStoreMismatch, "no store to recover"));
}

using SqliteJournalTest = JournalTest;

TEST_F(SqliteJournalTest,
       ARestoredCatalogGivesNoNumberAgainAndLosesNothingForGood) {
  PutAndFlush("m:tag", "first");
  Close();
  const std::string old = Slurp(folder / "catalog.sqlite");
  ASSERT_OK(Open());
  PutAndFlush("m:tag", "second");
  Close();
  Spit(folder / "catalog.sqlite", old);
  ASSERT_OK(Open());
  ASSERT_OK(AdvanceJournal());
  PutAndFlush("m:tag", "third");
  EXPECT_EQ(NumberOf("m"), 3);

  ASSERT_OK(Recover());
  EXPECT_THAT(Read("m@2"), Gives("second"));
  EXPECT_THAT(Read("m:tag"), Gives("third"));
  EXPECT_EQ(Must(ListTagMoves(store(), Message("ref: 'm:tag'"))).moves_size(),
            3);
}

TEST_F(SqliteJournalTest, ADamagedCatalogIsNotReplacedByLess) {
  ASSERT_OK(Put("m", "a"));
  Close();
  fs::remove_all(folder / "packs/journal");
  Spit(folder / "catalog.sqlite", Noise(8192, 1));
  EXPECT_THAT(Recover(), Fails(Reason::kDamagedData, "does not cover"));
  EXPECT_EQ(Slurp(folder / "catalog.sqlite"), Noise(8192, 1));
  EXPECT_THAT(LoseAndRecover().losses,
              ElementsAre(HasSubstr("does not cover")));
}

}  // namespace

}  // namespace tensorkeep
