#include "tensorkeep/client/hub/hub_source.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "nlohmann/json.hpp"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"

namespace tensorkeep::client {
namespace {

using Json = nlohmann::json;

constexpr size_t kGitSha1Digits = 40;
constexpr Backoff kHashingBackoff{absl::Milliseconds(100), absl::Seconds(2)};
// How long another Tensorkeep gets to hash its files: this, and as long as they
// take at the rate below.
constexpr absl::Duration kTimeToHash = absl::Seconds(30);
constexpr uint64_t kHashedBytesPerSecond = 50 * kMiB;

struct HubName {
  std::string repo;
  std::string revision = "main";
  std::string path;
};

struct ListedFile {
  std::string path;
  uint64_t size = 0;
  std::string sha256;
  std::string git_sha1;
  bool pending = false;  // Another Tensorkeep has yet to hash it.
};

absl::StatusOr<HubName> ParseHubUrl(std::string_view url) {
  std::string_view rest = url.substr(std::string_view("hf://").size());
  while (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t end =
      rest.find('/', std::min(rest.find('/'), rest.find('@')) + 1);
  const std::string_view repo = rest.substr(0, end);
  HubName name{.repo = std::string(repo.substr(0, repo.find('@')))};
  if (name.repo.size() < repo.size())
    name.revision = UrlDecode(repo.substr(name.repo.size() + 1));
  if (end != std::string_view::npos) name.path = rest.substr(end + 1);
  if (!ValidateFilePath(name.repo).ok() || name.revision.empty() ||
      name.repo.find(':') != std::string::npos) {
    return Error(Reason::kInvalidName,
                 "{} is not like hf://org/model[@revision][/path]", Quote(url));
  }
  return name;
}

// Empty unless it has that many hex digits. A gated repo hides its hashes.
std::string HexOrEmpty(std::string text, size_t digits) {
  return text.size() == digits && FromHex(text) ? std::move(text) : "";
}

// These two throw if the JSON has another shape.
std::string CommitOfInfo(const std::string& body) {
  return Json::parse(body).at("sha").get<std::string>();
}

void AddFilesOfTree(const std::string& body, std::vector<ListedFile>& files) {
  for (const Json& entry : Json::parse(body)) {
    if (entry.at("type") != "file") continue;
    ListedFile& file = files.emplace_back(
        ListedFile{.path = entry.at("path").get<std::string>(),
                   .size = entry.at("size").get<uint64_t>(),
                   .pending = entry.value("hashPending", false)});
    if (const Json lfs = entry.value("lfs", Json()); !lfs.is_null()) {
      file.sha256 = HexOrEmpty(lfs.value("oid", ""), 2 * Digest::kBytes);
    } else if (!file.pending) {
      file.git_sha1 = HexOrEmpty(entry.value("oid", ""), kGitSha1Digits);
    }
  }
}

// The path of the next page; empty if there is none. A mirror may link to the
// Hub itself, but the token goes only to the endpoint.
std::string NextPageOf(const std::string& link) {
  const size_t end = link.find(">; rel=\"next\"");
  const size_t start = link.find("/api/models/", link.rfind('<', end));
  return end == std::string::npos || start > end
             ? ""
             : link.substr(start, end - start);
}

absl::StatusOr<std::vector<ListedFile>> ListTree(HubConnection& hub,
                                                 const HubName& name) {
  std::vector<ListedFile> files;
  size_t pages = 0;
  for (std::string page =
           fmt::format("/api/models/{}/tree/{}?recursive=true",
                       UrlEncodePath(name.repo), UrlEncode(name.revision));
       !page.empty();) {
    TK_ASSIGN_OR_RETURN(HttpResponse response, hub.Get(page));
    AddFilesOfTree(response.body, files);
    if (std::max(files.size(), ++pages) > kMaxPartsPerVersion) {
      return Error(Reason::kLimitExceeded, "a version holds at most {} files",
                   kMaxPartsPerVersion);
    }
    page = NextPageOf(response.headers["link"]);
  }
  std::erase_if(files, [&](const ListedFile& file) {
    return !name.path.empty() && file.path != name.path &&
           !file.path.starts_with(name.path + '/');
  });
  return files;
}

// Puts the commit in place of the revision.
absl::StatusOr<std::vector<ListedFile>> ListCommit(Operation& operation,
                                                   HubConnection& hub,
                                                   HubName& name) try {
  TK_ASSIGN_OR_RETURN(
      const HttpResponse info,
      hub.Get(fmt::format("/api/models/{}/revision/{}",
                          UrlEncodePath(name.repo), UrlEncode(name.revision))));
  name.revision = CommitOfInfo(info.body);
  const Stopwatch waiting;
  for (size_t pauses = 0;; ++pauses) {
    TK_ASSIGN_OR_RETURN(std::vector<ListedFile> files, ListTree(hub, name));
    absl::Duration limit = kTimeToHash;
    for (const ListedFile& file : files)
      limit += absl::Seconds(file.size / kHashedBytesPerSecond);
    if (std::ranges::none_of(files, &ListedFile::pending) ||
        waiting.elapsed() > limit)
      return files;
    TK_RETURN_IF_ERROR(operation.Sleep(kHashingBackoff.Pause(pauses)));
  }
} catch (const Json::exception&) {
  return Error(Reason::kIoError,
               "{} does not answer as a Hugging Face Hub does", hub.endpoint());
}

}  // namespace

absl::StatusOr<HubSource> ListHubSource(Operation& operation,
                                        HubConnection& hub,
                                        std::string_view url) {
  TK_ASSIGN_OR_RETURN(HubName name, ParseHubUrl(url));
  TK_ASSIGN_OR_RETURN(const std::vector<ListedFile> files,
                      ListCommit(operation, hub, name));
  if (files.empty())
    return Error(Reason::kFileNotFound, "{} has no files", Quote(url));

  HubSource source{.url = fmt::format("hf://{}@{}{}{}", name.repo,
                                      UrlEncode(name.revision),
                                      name.path.empty() ? "" : "/", name.path)};
  std::vector<std::string> unchecked;
  for (const ListedFile& file : files) {
    TK_RETURN_IF_ERROR(ValidateFilePath(file.path));
    if (file.size > kMaxPartBytes) {
      return Error(Reason::kLimitExceeded, "file {} is above the limit of {}",
                   Quote(file.path), FormatBytes(kMaxPartBytes));
    }
    std::string path =
        file.path.substr(file.path == name.path
                             ? FolderOf(file.path).size()
                             : name.path.size() + (name.path.empty() ? 0 : 1));
    if (file.sha256.empty() && file.git_sha1.empty()) unchecked.push_back(path);
    RemoteFile remote{
        std::bind_front(
            &HubConnection::Fetch, &hub,
            fmt::format("/{}/resolve/{}/{}", UrlEncodePath(name.repo),
                        UrlEncode(name.revision), UrlEncodePath(file.path))),
        file.sha256, file.git_sha1};
    source.parts.push_back(
        {.name = std::move(path),
         .cuts = CutPlan(file.size),
         .remote = std::make_shared<RemoteFile>(std::move(remote))});
  }
  if (!unchecked.empty()) {
    source.notices.push_back(
        "only the size is checked, since no hash is listed: " +
        QuoteList(unchecked));
  }
  return source;
}

}  // namespace tensorkeep::client
