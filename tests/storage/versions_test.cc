// Refs, lists, time to live, delete, restore and pins.

#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class VersionsTest : public StoreTest {
 protected:
  absl::Status Restore(const std::string& ref) {
    return RestoreVersion(store(), Message("ref: '" + ref + "'")).status();
  }

  void PutForAnHour(const std::string& ref) {
    v1::PutRequest put = PutOf(ref, "brief");
    put.mutable_options()->mutable_ttl()->set_seconds(3600);
    ASSERT_OK(Put(put));
  }

  // All pages of ListVersions.
  std::vector<uint64_t> History(const std::string& text) {
    std::vector<uint64_t> numbers;
    v1::ListVersionsRequest request = Message(text);
    do {
      const auto page = Must(ListVersions(store(), request));
      for (const auto& version : page.versions()) {
        numbers.push_back(version.number());
      }
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return numbers;
  }
};

TEST_F(VersionsTest, ResolvesEveryKindOfRef) {
  const std::string digest = Must(Put("m:prod", "a")).digest();
  ASSERT_OK(Put("m", "a"));
  ASSERT_OK(Put("default/m", "b"));
  EXPECT_EQ(NumberOf("m"), 3);
  EXPECT_EQ(NumberOf("m:prod"), 1);
  EXPECT_EQ(NumberOf("m@2"), 2);
  EXPECT_EQ(NumberOf("m@" + digest), 2);
  ASSERT_OK(Delete("m@2"));
  EXPECT_EQ(NumberOf("m@" + digest), 1);

  EXPECT_THAT(Load("m@4"), Fails(Reason::kVersionNotFound, "m@4"));
  EXPECT_THAT(Load("m:dev"), Fails(Reason::kTagNotFound, "m:dev"));
  EXPECT_THAT(Load("n@" + digest), Fails(Reason::kVersionNotFound, "n@"));
}

TEST_F(VersionsTest, RacingWritersGetDifferentNumbers) {
  InParallel(8, [&](int i) {
    const std::string data = std::to_string(i);
    EXPECT_THAT(Read(Must(Put("m", data)).ref()), Gives(data));
  });
  EXPECT_THAT(History("model: 'm'"), ElementsAre(8, 7, 6, 5, 4, 3, 2, 1));
}

TEST_F(VersionsTest, ANumberIsNeverReused) {
  ASSERT_OK(Put("m", "a"));
  ASSERT_OK(Put("m", "b"));
  ASSERT_OK(Delete("m", "all: true purge: true"));
  ASSERT_OK(CollectFully());
  ASSERT_OK(Reopen());
  EXPECT_EQ(Must(Put("m", "a")).number(), 3);
}

TEST_F(VersionsTest, PagesThroughVersions) {
  for (int i = 0; i < 5; ++i) ASSERT_OK(Put("m", "a"));
  ASSERT_OK(Delete("m@4"));
  EXPECT_THAT(History("model: 'm' page_size: 2"), ElementsAre(5, 3, 2, 1));
  EXPECT_THAT(History("model: 'm' page_size: 2 include_deleted: true"),
              ElementsAre(5, 4, 3, 2, 1));
  EXPECT_THAT(ListVersions(store(), Message("model: 'm' page_token: '-1'")),
              Fails(Reason::kInvalidRequest, "page token"));
  EXPECT_THAT(ListVersions(store(), Message("model: 'n'")),
              Fails(Reason::kVersionNotFound, "default/n"));
}

TEST_F(VersionsTest, PagesThroughModelsByPrefix) {
  for (const char* ref : {"t/a", "t/a", "t/a-b", "t/gone", "t/z", "u/a"}) {
    ASSERT_OK(Put(ref, "a"));
  }
  ASSERT_OK(Delete("t/gone@1"));
  std::vector<std::string> refs;
  v1::ListModelsRequest request = Message("prefix: 't/' page_size: 1");
  do {
    const auto page = Must(ListModels(store(), request, Scope::All()));
    refs.push_back(page.newest(0).ref());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_THAT(refs, ElementsAre("t/a@2", "t/a-b@1", "t/z@1"));
}

TEST_F(VersionsTest, AVersionEndsWithItsTimeToLiveThoughTagged) {
  ASSERT_OK(Put("m", "lasting"));
  PutForAnHour("m:prod");
  clock.Advance(absl::Hours(1) - absl::Microseconds(1));
  EXPECT_THAT(Read("m:prod"), Gives("brief"));
  clock.Advance(absl::Microseconds(1));
  EXPECT_THAT(Read("m"), Gives("lasting"));
  EXPECT_EQ(NumberOf("m:prod"), 0);
  EXPECT_THAT(Restore("m@2"), Fails(Reason::kVersionNotFound, "m@2"));
  EXPECT_EQ(Must(Collect(store(), {})).purged_version_count(), 1);
}

TEST_F(VersionsTest, DeleteAndRestoreDoNotExtendATimeToLive) {
  PutForAnHour("m");
  PutForAnHour("m");
  ASSERT_OK(Delete("m", "all: true"));
  ASSERT_OK(Restore("m@1"));
  clock.Advance(absl::Hours(1));
  EXPECT_EQ(NumberOf("m@1"), 0);
  EXPECT_THAT(Restore("m@2"), Fails(Reason::kVersionNotFound, "m@2"));
}

TEST_F(VersionsTest, RestoresUntilTheGraceEnds) {
  const std::string data = Noise(kPacked, 1);
  ASSERT_OK(Put("m", data));
  ASSERT_OK(Put("m", "b"));
  ASSERT_OK(Delete("m", "all: true"));
  EXPECT_THAT(Load("m@1"),
              Fails(Reason::kVersionNotFound, "still be restored"));

  clock.Advance(options.grace - absl::Minutes(10));
  ASSERT_OK(CollectFully());
  ASSERT_OK(Restore("m@1"));
  clock.Advance(absl::Minutes(5));
  EXPECT_THAT(Restore("m@2"), Fails(Reason::kVersionNotFound, "m@2"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Read("m"), Gives(data));
}

TEST_F(VersionsTest, APurgeIsFinalEvenIfTheClockStepsBack) {
  ASSERT_OK(Put("m", "a"));
  ASSERT_OK(Delete("m@1"));
  ASSERT_OK(Purge("m@1"));
  clock.Jump(-absl::Hours(48));
  EXPECT_THAT(Restore("m@1"), Fails(Reason::kVersionNotFound, "m@1"));
}

TEST_F(VersionsTest, DeleteAsksForPrecision) {
  ASSERT_OK(Put("m", "a"));
  ASSERT_OK(Put("m:prod", "b"));
  EXPECT_THAT(Delete("m"), Fails(Reason::kInvalidRequest, "--all"));
  EXPECT_THAT(Delete("m:prod"), Fails(Reason::kInvalidRequest, "one version"));
  EXPECT_THAT(Delete("m@1", "all: true"),
              Fails(Reason::kInvalidRequest, "m@1"));
  EXPECT_THAT(Delete("m@2"), Fails(Reason::kVersionTagged, "'prod'"));
  EXPECT_THAT(Delete("m", "all: true"), Fails(Reason::kVersionTagged, "m@2"));
  EXPECT_THAT(Delete("n", "all: true"), Fails(Reason::kVersionNotFound, "n"));
  EXPECT_THAT(Restore("m"), Fails(Reason::kInvalidRequest, "one version"));
  EXPECT_THAT(History("model: 'm'"), ElementsAre(2, 1));
}

TEST_F(VersionsTest, ALongHistoryIsDeletedInSteps) {
  const v1::PutRequest put = PutOf("m", "a");
  const std::vector<const v1::PutRequest*> puts(2 * kDeletionsPerStep - 1,
                                                &put);
  ASSERT_OK(PutVersions(store(), puts));
  ASSERT_OK(Put("m:prod", "b"));
  EXPECT_THAT(Delete("m", "all: true"),
              Fails(Reason::kVersionTagged, "'prod'"));
  EXPECT_OK(ResolveVersion(store(), "m@1"));

  const v1::DeleteRequest request =
      Message("ref: 'm' all: true force: true idempotency_key: 'k'");
  const v1::DeleteResponse deleted = Must(DeleteVersions(store(), request));
  EXPECT_EQ(deleted.deleted_count(), 2 * kDeletionsPerStep);
  EXPECT_TRUE(deleted.has_purge_time());
  EXPECT_THAT(History("model: 'm'"), IsEmpty());

  ASSERT_OK(Restore("m@1"));
  EXPECT_EQ(Must(DeleteVersions(store(), request)).deleted_count(),
            deleted.deleted_count());
  EXPECT_THAT(History("model: 'm'"), ElementsAre(1));
}

TEST_F(VersionsTest, APinLastsUntilItOrItsVersionEnds) {
  const auto pin = [&](const std::string& ref) {
    return AddPin(store(), Message("if_expiring: IF_EXPIRING_ACCEPT"),
                  Message("device: 'cpu' ref: '" + ref + "'"));
  };
  for (int i = 0; i < 2; ++i) ASSERT_OK(Put("m", "a"));
  PutForAnHour("m");
  for (const char* ref : {"m@1", "m@1", "m@2", "m@3"}) ASSERT_OK(pin(ref));
  EXPECT_THAT(pin("m@4"), Fails(Reason::kVersionNotFound, "m@4"));
  ASSERT_OK(Reopen());
  EXPECT_THAT(Must(ListPins(store())), SizeIs(3));

  EXPECT_EQ(Must(RemovePins(store(), Message("ref: 'm@1'"))).pins_size(), 1);
  ASSERT_OK(Delete("m@2"));
  ASSERT_OK(Restore("m@2"));
  clock.Advance(absl::Hours(1));
  EXPECT_THAT(Must(ListPins(store())), IsEmpty());
  EXPECT_OK(CollectFully());
}

TEST_F(VersionsTest, APinThatFollowsNamesWhatItsTagDoesNow) {
  const auto refs = [&] {
    std::vector<std::string> out;
    for (const v1::PinInfo& pin : Must(ListPins(store())))
      out.push_back(pin.ref());
    return out;
  };
  ASSERT_OK(Put("m:prod", "one"));
  for (const std::string device : {"cpu", "cuda:0"}) {
    ASSERT_OK(AddPin(
        store(), Message("if_expiring: IF_EXPIRING_ACCEPT"),
        Message("ref: 'm@1' follows: 'm:prod' device: '" + device + "'")));
  }
  EXPECT_THAT(Must(RemovePins(store(), Message("ref: 'm@1'"))).pins(),
              IsEmpty());
  EXPECT_THAT(
      Must(RemovePins(store(), Message("ref: 'm:prod' device: 'cpu'"))).pins(),
      SizeIs(1));

  ASSERT_OK(Put("m:prod", "two"));
  EXPECT_THAT(refs(), ElementsAre("default/m@2"));
  ASSERT_OK(Delete("m@2", "force: true"));
  ASSERT_OK(Delete("m@1"));
  EXPECT_THAT(refs(), ElementsAre(""));
  ASSERT_OK(Delete("m", "all: true"));
  EXPECT_THAT(refs(), IsEmpty());
}

}  // namespace
}  // namespace tensorkeep
