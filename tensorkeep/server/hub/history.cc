// The handlers of a repo's commits, tags and branch.

#include <utility>

#include "tensorkeep/server/hub/handlers.h"
#include "tensorkeep/server/hub/revision.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep::hub {
namespace {

// Each commit's description is in its manifest.
constexpr uint32_t kCommitsPerPage = 20;

Json RefOf(const std::string& name, std::string_view kind,
           const v1::Version& version) {
  return {{"name", name},
          {"ref", fmt::format("refs/{}/{}", kind, name)},
          {"targetCommit", CommitIdOf(version)}};
}

absl::StatusOr<Json> CommitOf(Call& call, const v1::Version& version) {
  v1::Version resolved;
  TK_ASSIGN_OR_RETURN(const auto indexed, call.backend<VersionOpener>().IndexOf(
                                              version.ref(), resolved));
  Metadata metadata = indexed->metadata();
  Json authors = Json::array();
  if (!version.author().empty())
    authors.push_back({{"user", version.author()}});
  return Json{{"id", CommitIdOf(version)},
              {"title", version.message().empty()
                            ? fmt::format("Version {}", version.number())
                            : version.message()},
              {"message", metadata[kDescriptionKey]},
              {"date", DateOf(version)},
              {"authors", authors}};
}

Answer Conflict(const std::string& message) {
  Answer answer = AnswerFor(MakeError(Reason::kTagConflict, message));
  answer.status = 409;
  return answer;
}

}  // namespace

AnswerOr GetRefs(Call& call) {
  TK_ASSIGN_OR_RETURN(const v1::Version newest, FindRevision(call, "main"));
  Json tags = Json::array();
  v1::ListTagsRequest request;
  request.set_model(call.model);
  for (bool more = newest.number() != 0; more;) {
    TK_ASSIGN_OR_RETURN(const auto page,
                        call.Run<v1::ListTagsResponse>("ListTags", request));
    for (const v1::Tag& tag : page.tags()) {
      const auto version =
          ResolveVersion(call.backend<Store>(),
                         fmt::format("{}@{}", call.model, tag.version()));
      if (absl::IsNotFound(version.status())) continue;  // It was just deleted.
      TK_RETURN_IF_ERROR(version.status());
      tags.push_back(RefOf(tag.name(), "tags", version->ToProto()));
    }
    request.set_page_token(page.next_page_token());
    more = !page.next_page_token().empty();
  }
  return Answer::Of(
      {{"branches", Json::array({RefOf("main", "heads", newest)})},
       {"tags", tags},
       {"converts", Json::array()},
       {"pullRequests", Json::array()}});
}

AnswerOr GetCommits(Call& call) {
  TK_ASSIGN_OR_RETURN(const v1::Version head,
                      FindRevision(call, call.revision));
  Json commits = Json::array();
  if (head.number() == 0) return Answer::Of(commits);
  v1::ListVersionsRequest request;
  request.set_model(call.model);
  request.set_page_size(kCommitsPerPage);
  // A page has the versions below the number that its token gives.
  const std::string_view cursor = call.request().Query("cursor");
  request.set_page_token(cursor.empty() ? std::to_string(head.number() + 1)
                                        : std::string(cursor));
  TK_ASSIGN_OR_RETURN(const auto page, call.Run<v1::ListVersionsResponse>(
                                           "ListVersions", request));
  for (const v1::Version& version : page.versions()) {
    absl::StatusOr<Json> commit = CommitOf(call, version);
    if (absl::IsNotFound(commit.status())) continue;
    TK_ASSIGN_OR_RETURN(commits.emplace_back(), std::move(commit));
  }
  if (page.next_page_token().empty()) return Answer::Of(commits);
  return Answer::Of(commits, {NextPage(call, head, page.next_page_token())});
}

AnswerOr CreateTag(Call& call) {
  TK_ASSIGN_OR_RETURN(const Json asked, ParseObject(call.body));
  v1::SetTagRequest request;
  TK_ASSIGN_OR_RETURN(*request.mutable_tag(), TextField(asked, "tag"));
  if (request.tag() == "main")
    return Conflict("main is always the newest version");
  TK_ASSIGN_OR_RETURN(const v1::Version version,
                      FindRevision(call, call.revision));
  if (version.number() == 0) {
    return Error(Reason::kTagNotFound, "{} has no commit to tag",
                 Quote(call.model));
  }
  request.set_ref(version.ref() + '@' + version.digest());
  if (asked.contains("message")) {
    TK_ASSIGN_OR_RETURN(*request.mutable_message(),
                        TextField(asked, "message"));
  }
  request.set_expected_version(0);
  const absl::Status status =
      call.Run<v1::SetTagResponse>("SetTag", request).status();
  if (ReasonOf(status) == Reason::kTagConflict)
    return Conflict(MessageOf(status));
  TK_RETURN_IF_ERROR(status);
  return Answer::Of(Json::object());
}

AnswerOr RemoveTag(Call& call) {
  TK_RETURN_IF_ERROR(FindRevision(call, call.revision).status());
  v1::DeleteTagRequest request;
  request.set_ref(call.model + ':' + call.revision);
  TK_RETURN_IF_ERROR(
      call.Run<v1::DeleteTagResponse>("DeleteTag", request).status());
  return Answer::Of(Json::object());
}

// A commit to a branch would become the newest version, and so move main too.
AnswerOr CreateBranch(Call& call) {
  TK_RETURN_IF_ERROR(CheckWritesToMain(call));
  return Conflict("the branch main exists");
}

}  // namespace tensorkeep::hub
