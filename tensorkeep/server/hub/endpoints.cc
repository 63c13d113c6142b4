#include "tensorkeep/server/hub/endpoints.h"

#include <optional>
#include <span>
#include <utility>

namespace tensorkeep::hub {
namespace {

// Cards are stored as they are.
AnswerOr AcceptCard(Call& /*call*/) { return Answer::Of(Json::object()); }

// Clients go on without a thing that is not found, but retry other errors. With
// discussions missing, transformers also gives up on having a model converted,
// for which it would send the token to a public service.
AnswerOr NotServed(Call& call) {
  const std::vector<std::string>& path = call.request().path;
  const size_t at = !path.empty() && path[0] == "api" ? 1 : 0;
  const std::string kind = at < path.size() ? path[at] : "";
  if (kind == "datasets" || kind == "spaces" || kind == "kernels" ||
      kind == "buckets") {
    return Error(Reason::kVersionNotFound, "this server has models, and no {}",
                 kind);
  }
  return absl::NotFoundError(fmt::format("this server does not answer {} {}",
                                         Quote(call.request().method),
                                         Quote('/' + Join(path, "/"))));
}

std::optional<Match> MatchPath(std::string_view pattern,
                               std::span<const std::string> path,
                               size_t repo_segments) {
  constexpr std::string_view kRepo = "{repo}";
  const size_t segments = path.size();
  Match match;
  const auto take = [&](size_t count) {
    const std::span taken = path.first(count);
    path = path.subspan(count);
    return Join({taken.begin(), taken.end()}, "/");
  };
  for (const std::string_view step : Split(pattern, '/')) {
    if (step.empty()) continue;
    if (step == "{...}") {
      match.rest = take(path.size());
      continue;
    }
    if (path.size() < (step.starts_with(kRepo) ? repo_segments : 1))
      return std::nullopt;
    if (step.starts_with(kRepo)) {
      const std::string_view ending = step.substr(kRepo.size());
      match.repo = take(repo_segments);
      if (!match.repo.ends_with(ending)) return std::nullopt;
      match.repo.resize(match.repo.size() - ending.size());
    } else if (step == "{rev}") {
      match.revision_segment = segments - path.size();
      take(1);
    } else if (step == "{}") {
      match.arguments.push_back(take(1));
    } else if (step != take(1)) {
      return std::nullopt;
    }
  }
  return path.empty() ? std::optional(match) : std::nullopt;
}

}  // namespace

std::vector<Endpoint> Endpoints() {
  using enum Needs;
  constexpr Lane kReads = Lane::kRead;
  constexpr Lane kWrites = Lane::kWrite;
  constexpr Lane kStreams = Lane::kStream;
  // clang-format off
  return {
    {"HubWhoAmI", "GET", "api/whoami-v2", kToken, kReads, WhoAmI},
    {"HubSearch", "GET", "api/models", kToken, Lane::kMaintenance, SearchModels},
    {"HubInfo", "GET", "api/models/{repo}", kRead, kReads, GetInfo},
    {"HubInfo", "GET", "api/models/{repo}/revision/{rev}", kRead, kReads, GetInfo},
    {"HubInfo", "GET", "api/models/{repo}/auth-check", kRead, kReads, CheckAccess},
    {"HubInfo", "GET", "api/models/{repo}/auth-check/write", kWrite, kReads, CheckAccess},
    {"HubTree", "GET", "api/models/{repo}/tree/{rev}/{...}", kRead, kReads, GetTree},
    {"HubTree", "POST", "api/models/{repo}/paths-info/{rev}", kRead, kReads, GetPathsInfo},
    {"HubHistory", "GET", "api/models/{repo}/refs", kRead, kReads, GetRefs},
    {"HubHistory", "GET", "api/models/{repo}/commits/{rev}", kRead, kReads, GetCommits},
    {"HubFileHead", "HEAD", "{repo}/resolve/{rev}/{...}", kRead, kReads, GetFile},
    {"HubFile", "GET", "{repo}/resolve/{rev}/{...}", kRead, kStreams, GetFile},
    {"HubTensor", "GET", "{repo}/tensor/{rev}/{...}", kRead, kStreams, GetTensor},

    {"HubRepo", "POST", "api/repos/create", kToken, kWrites, CreateRepo},
    {"HubRepo", "DELETE", "api/repos/delete", kToken, kWrites, DeleteRepo},
    {"HubTag", "POST", "api/models/{repo}/tag/{rev}", kWrite, kWrites, CreateTag},
    {"HubTag", "DELETE", "api/models/{repo}/tag/{rev}", kWrite, kWrites, RemoveTag},
    {"HubTag", "POST", "api/models/{repo}/branch/{rev}", kWrite, kReads, CreateBranch},
    {"HubPreupload", "POST", "api/validate-yaml", kNothing, kReads, AcceptCard, Body::kStreamed},
    {"HubPreupload", "POST", "api/models/{repo}/preupload/{rev}", kWrite, kReads, Preupload},
    {"HubGrant", "GET", "api/models/{repo}/xet-write-token/{rev}", kWrite, kWrites, GrantXet},
    {"HubGrant", "POST", "{repo}.git/info/lfs/objects/batch", kWrite, kWrites, GrantLfs},
    {"HubUpload", "POST", "api/uploads/{}/v1/xorbs/default/{}", kNothing, kStreams, PutXorb, Body::kStreamed},
    {"HubUpload", "POST", "api/uploads/{}/v1/shards", kNothing, kStreams, PutXetShard, Body::kStreamed},
    {"HubUpload", "POST", "api/uploads/{}/shards", kNothing, kStreams, PutXetShard, Body::kStreamed},
    {"HubUpload", "PUT", "api/uploads/lfs/{}/{}", kNothing, kStreams, PutLfsObject, Body::kStreamed},
    {"HubCommit", "POST", "api/models/{repo}/commit/{rev}", kWrite, kStreams, Commit, Body::kStreamed},

    {"HubOther", "", "", kNothing, kReads, NotServed, Body::kStreamed},
  };
  // clang-format on
}

Match FindEndpoint(std::span<const Endpoint> all,
                   const http::Request& request) {
  // "api/models/bert/refs" is not the info of a repo named "bert/refs".
  for (const auto& [ends_with_repo, repo_segments] :
       {std::pair(false, 2), {false, 1}, {true, 2}, {true, 1}}) {
    for (size_t i = 0; i < all.size(); ++i) {
      const bool takes_method =
          all[i].method == request.method ||
          (all[i].method == "GET" && request.method == "HEAD");
      if (!takes_method || all[i].pattern.ends_with("{repo}") != ends_with_repo)
        continue;
      if (auto match = MatchPath(all[i].pattern, request.path, repo_segments)) {
        match->endpoint = i;
        return *std::move(match);
      }
    }
  }
  return {.endpoint = all.size() - 1};
}

}  // namespace tensorkeep::hub
