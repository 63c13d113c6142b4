// The handlers that find, create and delete repos.

#include <algorithm>
#include <utility>

#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/hub/handlers.h"
#include "tensorkeep/server/hub/revision.h"
#include "tensorkeep/server/hub/staging.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kMaxModelsFound = 1000;

// Sets the call's model from its body, and checks the right to write to it.
absl::Status TakeRepoOfBody(Call& call) {
  TK_ASSIGN_OR_RETURN(const Json asked, ParseObject(call.body));
  TK_ASSIGN_OR_RETURN(const std::string type, TextField(asked, "type"));
  TK_ASSIGN_OR_RETURN(const std::string space,
                      TextField(asked, "organization"));
  TK_ASSIGN_OR_RETURN(const std::string name, TextField(asked, "name"));
  if (!type.empty() && type != "model") {
    return Error(Reason::kInvalidRequest,
                 "this server has models, and no repos of the type {}",
                 Quote(type));
  }
  TK_ASSIGN_OR_RETURN(call.model,
                      ParseModel(space.empty() ? name : space + '/' + name));
  return call.Require(Right::kWrite);
}

// Ignoring one would give models that were not asked for.
absl::Status CheckFilters(const http::Request& request) {
  for (const char* name :
       {"filter", "pipeline_tag", "apps", "gated", "inference",
        "inference_provider", "num_parameters"}) {
    if (request.query.contains(name)) {
      return Error(Reason::kInvalidRequest,
                   "models are found by 'author' and 'search', not by '{}'",
                   name);
    }
  }
  return absl::OkStatus();
}

bool MatchesSearch(const std::string& model, const std::string& search) {
  const std::string name = AsciiLower(model);
  return std::ranges::all_of(Split(search, ' '), [&](std::string_view word) {
    return name.find(word) != std::string::npos;
  });
}

void KeepNewest(std::vector<v1::Version>& versions, size_t count) {
  std::ranges::sort(versions, std::greater(), [](const v1::Version& version) {
    return FromProto(version.create_time());
  });
  versions.resize(std::min(versions.size(), count));
}

}  // namespace

// Clients take `name` for the namespace of a repo that they give none, so it is
// one that the token may write to.
AnswerOr WhoAmI(Call& call) {
  const Token& token = *call.token;
  std::string name = token.RightOn("default") >= Right::kWrite ? "default" : "";
  Json spaces = Json::array();
  for (const auto& [space, right] : token.rights) {
    if (space == kEveryNamespace) continue;
    spaces.push_back(
        {{"name", space}, {"type", "org"}, {"roleInOrg", RightName(right)}});
    if (name.empty() && right >= Right::kWrite) name = space;
  }
  return Answer::Of(
      {{"type", "user"},
       {"name", name.empty() ? token.name : name},
       {"fullname", token.name},
       {"orgs", spaces},
       {"auth",
        {{"type", "access_token"},
         {"accessToken",
          {{"displayName", token.name.empty() ? "anyone" : token.name},
           {"role", name.empty() ? "read" : "write"}}}}}});
}

// By name, in pages; or the newest, in one. No model has likes or downloads.
AnswerOr SearchModels(Call& call) {
  const http::Request& asked = call.request();
  TK_RETURN_IF_ERROR(CheckFilters(asked));
  const std::string search = AsciiLower(asked.Query("search"));
  const bool by_time = asked.Query("sort") == "lastModified" ||
                       asked.Query("sort") == "createdAt";
  const size_t limit = std::clamp<uint64_t>(
      ParseUint(asked.Query("limit")).value_or(kMaxModelsFound), 1,
      kMaxModelsFound);
  v1::ListModelsRequest request;
  if (const std::string_view author = asked.Query("author"); !author.empty())
    request.set_prefix(fmt::format("{}/", author));
  request.set_page_token(std::string(asked.Query("cursor")));

  std::vector<v1::Version> found;
  do {
    TK_RETURN_IF_ERROR(call.cancel_check()());
    TK_ASSIGN_OR_RETURN(const auto page, call.Run<v1::ListModelsResponse>(
                                             "ListModels", request));
    for (const v1::Version& newest : page.newest()) {
      if (MatchesSearch(newest.model(), search)) found.push_back(newest);
    }
    if (by_time) KeepNewest(found, limit);
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && found.size() <= limit);

  http::Headers headers;
  if (found.size() > limit) {
    found.resize(limit);
    headers.push_back(NextPage(call, found.back(), found.back().model()));
  }
  Json models = Json::array();
  for (const v1::Version& version : found) models.push_back(SummaryOf(version));
  return Answer::Of(models, std::move(headers));
}

AnswerOr CreateRepo(Call& call) {
  TK_RETURN_IF_ERROR(TakeRepoOfBody(call));
  Json repo = {{"url", RepoUrl(call)}, {"name", call.model}};
  absl::Status existing = FindRevision(call, "main").status();
  if (existing.ok()) {
    repo["error"] = fmt::format("the repo {} exists", Quote(call.model));
    Answer answer = Answer::Of(repo);
    answer.status = 409;
    return answer;
  }
  if (ReasonOf(existing) != Reason::kVersionNotFound) return existing;
  TK_RETURN_IF_ERROR(Staging::MarkRepo(call));
  return Answer::Of(repo);
}

// As `rm --all` does: the versions can be restored, and a tag refuses it.
AnswerOr DeleteRepo(Call& call) {
  TK_RETURN_IF_ERROR(TakeRepoOfBody(call));
  TK_ASSIGN_OR_RETURN(const v1::Version newest, FindRevision(call, "main"));
  if (newest.number() != 0) {
    v1::DeleteRequest request;
    request.set_ref(call.model);
    request.set_all(true);
    TK_RETURN_IF_ERROR(
        call.Run<v1::DeleteResponse>("Delete", request).status());
  }
  TK_ASSIGN_OR_RETURN(const auto stagings,
                      Staging::AllOf(call.backend<Store>(), call.model));
  for (const Staging& staging : stagings) TK_RETURN_IF_ERROR(staging.Discard());
  return Answer::Of(Json::object());
}

AnswerOr CheckAccess(Call& call) {
  TK_RETURN_IF_ERROR(FindRevision(call, "main").status());
  return Answer::Of(Json::object());
}

}  // namespace tensorkeep::hub
