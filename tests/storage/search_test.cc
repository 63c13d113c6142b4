#include "tensorkeep/storage/versions/search.h"

#include <random>
#include <set>

#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class SearchTest : public StoreTest {
 protected:
  v1::Version PutBy(const std::string& author, const std::string& ref,
                    const std::string& write_options = "") {
    v1::PutRequest put = PutOf(ref, "a");
    *put.mutable_options() = Message(write_options);
    const v1::PutRequest* const requests[] = {&put};
    return Must(PutVersions(store(), requests, {author})).front().version();
  }

  // A version that came twice would be there twice.
  std::multiset<std::string> Found(v1::FindVersionsRequest request,
                                   const Scope& scope = Scope::All()) {
    std::multiset<std::string> refs;
    do {
      const auto page = Must(FindVersions(store(), request, scope));
      for (const auto& found : page.versions())
        refs.insert(found.version().ref());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return refs;
  }
};

TEST_F(SearchTest, AnyMixOfFiltersFindsWhatALookAtEveryVersionWould) {
  struct Known {
    v1::Version version;
    std::string color, score, parent;
  };
  std::mt19937 random(1);
  const auto any = [&](std::initializer_list<const char*> choices) {
    return std::string(choices.begin()[random() % choices.size()]);
  };
  std::vector<Known> all;
  std::map<std::string, std::string> tagged;
  for (int i = 0; i < 120; ++i) {
    clock.Advance(absl::Seconds(random() % 2));
    Known one{.color = any({"red", "blue", ""}),
              .score = any({"1", "2"}),
              .parent = i < 3 ? "hf://o/m" : all[random() % 3].version.ref()};
    const std::string model = any({"a/", "a-b/", "b/"}) + any({"x", "xy", "z"});
    const bool tags = i % 7 == 6;
    one.version = PutBy(
        any({"ann", "bob", ""}), model + (tags ? ":prod" : ""),
        fmt::format("metadata {{ key: 'color' value: '{}' }} parents: '{}'",
                    one.color, one.parent));
    const std::string ref = one.version.ref();
    if (tags) tagged[model] = ref;
    for (const std::string& score : {std::string("1"), one.score}) {
      ASSERT_OK(SetNotes(
          store(),
          Message(fmt::format("ref: '{}' set {{ key: 'score' value: '{}' }}",
                              ref, score))));
    }
    if (i > 3 && !tags && i % 10 == 0) {
      ASSERT_OK(Delete(ref));
    } else {
      all.push_back(one);
    }
  }

  size_t found = 0;
  for (int round = 0; round < 150; ++round) {
    const auto sometimes = [&] { return random() % 4 == 0; };
    const Known& like = all[random() % all.size()];
    v1::FindVersionsRequest request;
    request.set_page_size(1 + random() % 20);
    request.set_prefix(any({"", "", "a", "a/", "b/x"}));
    if (sometimes()) (*request.mutable_metadata())["color"] = like.color;
    if (sometimes()) (*request.mutable_notes())["score"] = like.score;
    if (sometimes()) request.set_parent(like.parent);
    if (sometimes()) request.set_tag("prod");
    if (sometimes()) request.set_author("ann");
    if (sometimes()) *request.mutable_since() = like.version.create_time();
    if (sometimes())
      *request.mutable_before() =
          all[random() % all.size()].version.create_time();
    const Scope scope = sometimes() ? Scope::Of({"a", "b"}) : Scope::All();

    std::multiset<std::string> expected;
    for (const auto& [version, color, score, parent] : all) {
      const absl::Time created = FromProto(version.create_time());
      if (version.model().starts_with(request.prefix()) &&
          scope.Contains(NamespaceOf(version.model())) &&
          (request.metadata().empty() || color == like.color) &&
          (request.notes().empty() || score == like.score) &&
          (request.parent().empty() || parent == like.parent) &&
          (request.tag().empty() || tagged[version.model()] == version.ref()) &&
          (request.author().empty() || version.author() == "ann") &&
          (!request.has_since() || created >= FromProto(request.since())) &&
          (!request.has_before() || created < FromProto(request.before()))) {
        expected.insert(version.ref());
      }
    }
    EXPECT_EQ(Found(request, scope), expected) << request.ShortDebugString();
    found += expected.size();
  }
  EXPECT_GT(found, 1000);
}

TEST_F(SearchTest, AKeyAndAValueAreNotConfusedNorNotesWithMetadata) {
  PutBy("", "m", "metadata { key: 'a' value: 'bc' }");
  ASSERT_OK(SetNotes(store(), Message("ref: 'm' set { key: 'n' value: 'v' }")));
  EXPECT_THAT(Found(Message("metadata { key: 'a' value: 'bc' }")),
              ElementsAre("default/m@1"));
  EXPECT_THAT(Found(Message("metadata { key: 'ab' value: 'c' }")), IsEmpty());
  EXPECT_THAT(Found(Message("notes { key: 'a' value: 'bc' }")), IsEmpty());
  EXPECT_THAT(Found(Message("metadata { key: 'n' value: 'v' }")), IsEmpty());
}

TEST_F(SearchTest, FindsTheChildrenOfAVersionThatIsGone) {
  PutBy("", "base");
  PutBy("", "twin");  // The same digest and time.
  PutBy("", "child", "parents: 'base'");
  EXPECT_THAT(Found(Message("parent: 'twin'")), IsEmpty());
  ASSERT_OK(Purge("base@1"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Found(Message("parent: 'base@1'")),
              ElementsAre("default/child@1"));
  EXPECT_THAT(FindVersions(store(), Message("parent: 'base@2'"), Scope::All()),
              Fails(Reason::kVersionNotFound, "base@2"));
}

TEST_F(SearchTest, AUrlWithoutARevisionStandsForThemAll) {
  PutBy("", "m", "parents: 'hf://org/bert@abc'");
  PutBy("", "m", "parents: 'hf://org/bert-large@abc'");
  EXPECT_THAT(Found(Message("parent: 'hf://org/bert'")),
              ElementsAre("default/m@1"));
  EXPECT_THAT(Found(Message("parent: 'hf://org/bert@def'")), IsEmpty());
}

TEST_F(SearchTest, RefusesATokenThatItDidNotGive) {
  for (const std::string token :
       {"x", "9:0:0:default/m", "0:0:0:", "0:-1:0:a/m"}) {
    EXPECT_THAT(FindVersions(store(), Message("page_token: '" + token + "'"),
                             Scope::All()),
                Fails(Reason::kInvalidRequest, "page"));
  }
}

}  // namespace
}  // namespace tensorkeep
