// Authors, lineage, notes, protected tags and renames. As each test ends, the
// rig checks that a recovery would give all of it back.

#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/storage/maintenance/retention.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/rename.h"
#include "tensorkeep/storage/versions/search.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class RegistryTest : public StoreTest {
 protected:
  absl::Status PutAs(const Caller& caller, const std::string& ref,
                     const std::string& write_options = "") {
    clock.Advance(absl::Seconds(1));
    v1::PutRequest put = PutOf(ref, "a");
    *put.mutable_options() = Message(write_options);
    const v1::PutRequest* const requests[] = {&put};
    return PutVersions(store(), requests, caller).status();
  }

  absl::Status TagAs(const Caller& caller, const std::string& ref) {
    return SetTag(store(), Message("tag: 'prod' ref: '" + ref + "'"), caller)
        .status();
  }

  absl::Status Protect(const std::string& rule) {
    return SetProtection(store(), Message("rule { tag: 'prod' " + rule + " }"),
                         Scope::All())
        .status();
  }

  absl::Status Rename(const std::string& model, const std::string& to,
                      const Caller& caller = {}) {
    return RenameModel(store(),
                       Message(fmt::format("model: '{}' to: '{}'", model, to)),
                       caller)
        .status();
  }

  v1::GetDetailsResponse Details(const std::string& ref,
                                 const Scope& scope = Scope::All()) {
    return Must(GetDetails(store(), Message("ref: '" + ref + "'"), scope));
  }

  // Each as "ref state".
  std::vector<std::string> Parents(const std::string& ref,
                                   const Scope& scope = Scope::All()) {
    const v1::GetDetailsResponse details = Details(ref, scope);
    std::vector<std::string> parents;
    for (const v1::Parent& parent : details.annotations().parents())
      parents.push_back(parent.ref() + ' ' +
                        v1::Parent::State_Name(parent.state()));
    return parents;
  }

  // Newest first, each as "to author message".
  std::vector<std::string> Moves(const std::string& ref) {
    const auto page =
        Must(ListTagMoves(store(), Message("ref: '" + ref + "'")));
    std::vector<std::string> moves;
    for (const v1::TagMove& move : page.moves())
      moves.push_back(fmt::format("{} {} {}", move.to_version(), move.author(),
                                  move.message()));
    return moves;
  }

  const Caller admin_{"root", Scope::All()};
  const Caller release_{"release"};
  const Caller trainer_{"trainer"};
};

TEST_F(RegistryTest, RecordsWhoAndWhyApartFromTheDigest) {
  ASSERT_OK(PutAs(trainer_, "m:prod", "message: 'first'"));
  ASSERT_OK(PutAs(release_, "m"));
  ASSERT_OK(SetTag(store(), Message("ref: 'm@2' tag: 'prod' message: 'better'"),
                   release_));
  ASSERT_OK(
      UndoTag(store(), Message("ref: 'm:prod' message: 'worse'"), admin_));
  ASSERT_OK(
      DeleteTag(store(), Message("ref: 'm:prod' message: 'over'"), trainer_));
  EXPECT_THAT(Moves("m:prod"),
              ElementsAre("0 trainer over", "1 root worse", "2 release better",
                          "1 trainer first"));
  const v1::Version first = Details("m@1").version();
  EXPECT_EQ(first.author() + ' ' + first.message(), "trainer first");
  EXPECT_EQ(first.digest(), Details("m@2").version().digest());
  EXPECT_THAT(PutAs(trainer_, "m", "message: '" + std::string(1025, 'x') + "'"),
              Fails(Reason::kLimitExceeded, "message"));
}

TEST_F(RegistryTest, AnUploadKeepsItsAuthorAndParentsOverARestart) {
  ASSERT_OK(PutAs(trainer_, "base"));
  const auto begun = Must(BeginUpload(
      store(),
      Message("ref: 'm:prod' options { message: 'why' base: 'base' } "
              "files { path: 'f' size: 0 }"),
      release_));
  ASSERT_OK(PutAs(trainer_, "base"));
  ASSERT_OK(Reopen());
  EXPECT_EQ(Must(Commit(begun.upload_id())).author(), "release");
  EXPECT_THAT(Parents("m"), ElementsAre("default/base@1 STATE_LIVE"));
  EXPECT_THAT(Moves("m:prod"), ElementsAre("1 release why"));
}

TEST_F(RegistryTest, LineageOutlivesAParent) {
  ASSERT_OK(PutAs(trainer_, "base"));
  ASSERT_OK(
      PutAs(trainer_, "m", "base: 'base' parents: ['base@1', 'hf://o/m@1']"));
  EXPECT_THAT(Parents("m"), UnorderedElementsAre("default/base@1 STATE_LIVE",
                                                 "hf://o/m@1 STATE_EXTERNAL"));
  ASSERT_OK(Delete("base@1"));
  EXPECT_THAT(Parents("m"), testing::Contains("default/base@1 STATE_DELETED"));
  ASSERT_OK(Purge("base@1"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Parents("m"), testing::Contains("default/base@1 STATE_GONE"));
  EXPECT_THAT(PutAs(trainer_, "m", "parents: 'base'"),
              Fails(Reason::kVersionNotFound, "parent"));
}

TEST_F(RegistryTest, LineageTellsNothingOfAnotherNamespace) {
  ASSERT_OK(PutAs(trainer_, "secret/base"));
  ASSERT_OK(PutAs(trainer_, "open/m", "parents: 'secret/base'"));
  EXPECT_THAT(Parents("open/m"), ElementsAre("secret/base@1 STATE_LIVE"));
  EXPECT_THAT(Parents("open/m", Scope::Of({"open"})), IsEmpty());
  EXPECT_THAT(Must(FindVersions(store(), Message("parent: 'secret/base'"),
                                Scope::Of({"secret"})))
                  .versions(),
              IsEmpty());
}

TEST_F(RegistryTest, NotesChangeOneByOneAndGoWithTheirVersion) {
  const auto set = [&](const std::string& changes) {
    return SetNotes(store(), Message("ref: 'm@1' " + changes));
  };
  ASSERT_OK(PutAs(trainer_, "m"));
  ASSERT_OK(set("set { key: 'a' value: '1' } set { key: 'b' value: '2' }"));
  ASSERT_OK(set("set { key: 'c' value: '3' } remove: 'a'"));
  EXPECT_THAT(
      set("set { key: 'b' value: '" + std::string(64 * kKiB, 'x') + "' }"),
      Fails(Reason::kLimitExceeded, "notes"));
  ASSERT_OK(Delete("m@1"));
  ASSERT_OK(RestoreVersion(store(), Message("ref: 'm@1'")));
  const auto notes = Details("m").annotations().notes();
  EXPECT_EQ(Metadata(notes.begin(), notes.end()),
            (Metadata{{"b", "2"}, {"c", "3"}}));
  ExpectRecoverable();
  ASSERT_OK(Purge("m@1"));
  ASSERT_OK(CollectFully());
  EXPECT_EQ(Sql("SELECT count(*) FROM annotations"), 0);
}

TEST_F(RegistryTest, OnlyAdminsAndMoversMoveAProtectedTagByAnyWay) {
  ASSERT_OK(PutAs(trainer_, "m:prod"));
  const auto early = Must(BeginUpload(
      store(), Message("ref: 'm:prod' files { path: 'f' size: 0 }"), trainer_));
  ASSERT_OK(Protect("target: 'default/' movers: 'release'"));
  ASSERT_OK(PutAs(trainer_, "m:other"));
  for (const absl::Status& status :
       {TagAs(trainer_, "m@2"), PutAs(trainer_, "m:prod"),
        PutAs(trainer_, "new:prod"),
        BeginUpload(store(), Message("ref: 'm:prod'"), trainer_).status(),
        Commit(early.upload_id()).status(),
        UndoTag(store(), Message("ref: 'm:prod'"), trainer_).status(),
        DeleteTag(store(), Message("ref: 'm:prod'"), trainer_).status(),
        Rename("m", "n", trainer_)}) {
    EXPECT_THAT(status,
                Fails(Reason::kPermissionDenied, "only admins and 'release'"));
  }
  EXPECT_EQ(NumberOf("m:prod"), 1);
  ASSERT_OK(TagAs(release_, "m@2"));
  ASSERT_OK(TagAs(admin_, "m@1"));

  // A model's own rule takes the place of its namespace's.
  ASSERT_OK(Protect("target: 'default/m' movers: 'trainer'"));
  EXPECT_THAT(TagAs(release_, "m@2"),
              Fails(Reason::kPermissionDenied, "release"));
  ASSERT_OK(TagAs(trainer_, "m@2"));
}

TEST_F(RegistryTest, RestoringAVersionDoesNotSlipAProtectedTagBackIn) {
  ASSERT_OK(PutAs(trainer_, "m:prod"));
  ASSERT_OK(Delete("m@1", "force: true"));
  ASSERT_OK(Protect("target: 'default/m'"));
  EXPECT_THAT(RestoreVersion(store(), Message("ref: 'm@1'"), trainer_),
              Fails(Reason::kPermissionDenied, "m:prod"));
  EXPECT_EQ(NumberOf("m:prod"), 0);
  ASSERT_OK(RestoreVersion(store(), Message("ref: 'm@1'"), admin_));
  EXPECT_EQ(NumberOf("m:prod"), 1);
}

TEST_F(RegistryTest, NothingDeletesTheVersionOfAProtectedTag) {
  ASSERT_OK(Protect("target: 'default/m'"));
  ASSERT_OK(PutAs(admin_, "m:prod"));
  for (const absl::Status& status : {Delete("m@1", "force: true"), Purge("m@1"),
                                     Delete("m", "all: true force: true")}) {
    EXPECT_THAT(status, Fails(Reason::kTagProtected, "prod"));
  }
  ASSERT_OK(PutAs(trainer_, "m", "keep_last: 1"));
  EXPECT_THAT(PutAs(admin_, "m:prod", "ttl { seconds: 5 }"),
              Fails(Reason::kTagProtected, "time to live"));
  clock.Advance(2 * options.grace);
  ASSERT_OK(CollectFully());
  EXPECT_EQ(NumberOf("m:prod"), 1);
  ASSERT_OK(TagAs(admin_, "m@2"));
  ASSERT_OK(Purge("m@1"));
}

TEST_F(RegistryTest, ARenameTakesEverythingAlong) {
  ASSERT_OK(PutAs(trainer_, "old:prod",
                  "metadata { key: 'k' value: 'v' } message: 'hi'"));
  ASSERT_OK(PutAs(trainer_, "old"));
  ASSERT_OK(Delete("old@2"));
  ASSERT_OK(PutAs(trainer_, "child", "parents: 'old@1'"));
  ASSERT_OK(
      SetNotes(store(), Message("ref: 'old@1' set { key: 'n' value: 'v' }")));
  ASSERT_OK(AddPin(store(), {}, Message("ref: 'default/old@1'")));
  ASSERT_OK(Protect("target: 'default/old'"));
  ASSERT_OK(AdvanceJournal());
  EXPECT_THAT(Rename("old", "new", trainer_),
              Fails(Reason::kPermissionDenied, "rules of its own"));
  ASSERT_OK(Rename("old", "new", admin_));

  EXPECT_THAT(Read("old:prod"),
              Fails(Reason::kTagNotFound, "renamed to 'default/new'"));
  EXPECT_EQ(Must(Read("new:prod")), "a");
  EXPECT_THAT(Moves("new:prod"), ElementsAre("1 trainer hi"));
  EXPECT_THAT(Parents("child"), ElementsAre("default/new@1 STATE_LIVE"));
  EXPECT_THAT(Delete("new@1", "force: true"),
              Fails(Reason::kTagProtected, "prod"));
  EXPECT_EQ(Sql("SELECT count(*) FROM pins WHERE model = 'default/new'"), 1);
  ASSERT_OK(RestoreVersion(store(), Message("ref: 'new@2'")));
  for (const auto& [filter, ref] :
       {std::pair("metadata { key: 'k' value: 'v' }", "default/new@1"),
        {"notes { key: 'n' value: 'v' }", "default/new@1"},
        {"parent: 'new@1'", "default/child@1"}}) {
    const auto found =
        Must(FindVersions(store(), Message(filter), Scope::All()));
    ASSERT_EQ(found.versions_size(), 1) << filter;
    EXPECT_EQ(found.versions(0).version().ref(), ref);
  }
}

TEST_F(RegistryTest, ARenameLeavesTheOldNameGuardedAndChangesNoRule) {
  ASSERT_OK(PutAs(trainer_, "a:prod"));
  ASSERT_OK(Protect("target: 'default/a'"));
  ASSERT_OK(Protect("target: 'default/strict' require_finite: true"));
  ASSERT_OK(SetRetention(
      store(), Message("rule { target: 'default/short' keep_last: 1 }"),
      Scope::All(), {}));
  for (const char* name : {"strict", "short"})
    EXPECT_THAT(Rename("a", name, admin_),
                Fails(Reason::kModelExists, "other rules"));
  ASSERT_OK(Rename("a", "b", admin_));
  EXPECT_THAT(PutAs(trainer_, "a:prod"),
              Fails(Reason::kPermissionDenied, "protected"));
  ASSERT_OK(Rename("b", "a", admin_));
}

TEST_F(RegistryTest, ARenameWaitsForOpenUploads) {
  ASSERT_OK(PutAs(trainer_, "a"));
  ASSERT_OK(BeginBlob("a-large", 1));
  for (const std::string request :
       {"ref: 'a'", "ref: 'a:best'",
        "ref: 'c' options { derive_from { ref: 'a' } }"}) {
    const std::string id = Must(Begin(request));
    EXPECT_THAT(Rename("a", "b"), Fails(Reason::kModelInUse, "upload"));
    ASSERT_OK(AbortUpload(store(), Message("upload_id: '" + id + "'")));
  }
  ASSERT_OK(Rename("a", "b"));
}

TEST_F(RegistryTest, AParentIsFoundByTheNameThatLineageShows) {
  const auto children = [&](const std::string& parent) {
    return Must(FindVersions(store(), Message("parent: '" + parent + "'"),
                             Scope::All()))
        .versions_size();
  };
  ASSERT_OK(PutAs(trainer_, "a"));
  ASSERT_OK(PutAs(trainer_, "early", "parents: 'a'"));
  ASSERT_OK(Rename("a", "b"));
  ASSERT_OK(PutAs(trainer_, "late", "parents: 'b'"));
  EXPECT_EQ(children("a@1"), 2);
  ASSERT_OK(Purge("b@1"));
  EXPECT_THAT(Parents("early"), ElementsAre("default/a@1 STATE_GONE"));
  EXPECT_EQ(children("a@1"), 1);
}

TEST_F(RegistryTest, APrefixWithANulMatchesNothing) {
  ASSERT_OK(PutAs(trainer_, "a"));
  const char* request = R"(prefix: 'default/a\0')";
  EXPECT_THAT(
      Must(ListModels(store(), Message(request), Scope::All())).newest(),
      IsEmpty());
  EXPECT_THAT(
      Must(ListProtections(store(), Message(request), Scope::All())).rules(),
      IsEmpty());
  EXPECT_THAT(
      Must(FindVersions(store(), Message(request), Scope::All())).versions(),
      IsEmpty());
}

TEST_F(RegistryTest, ARenameNeverGivesANumberTwice) {
  for (const char* model : {"a", "b", "c"}) ASSERT_OK(PutAs(trainer_, model));
  EXPECT_THAT(Rename("a", "b"), Fails(Reason::kModelExists, "has versions"));
  EXPECT_THAT(Rename("a", "other/a"), Fails(Reason::kInvalidRequest, "use cp"));
  ASSERT_OK(Purge("b@1"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Rename("a", "b"),
              Fails(Reason::kModelExists, "never given twice"));

  ASSERT_OK(Rename("a", "d"));
  ASSERT_OK(PutAs(trainer_, "d"));
  ASSERT_OK(Rename("d", "a"));
  EXPECT_EQ(NumberOf("a"), 2);
  ASSERT_OK(PutAs(trainer_, "d"));
  EXPECT_EQ(NumberOf("d"), 3);
}

}  // namespace
}  // namespace tensorkeep
