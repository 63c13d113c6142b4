#include "tensorkeep/server/hub/revision.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/rpc/http/http_client.h"
#include "tensorkeep/server/hub/staging.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kCommitIdDigits = 40;
constexpr size_t kHashDigits = 24;

bool IsCommitId(std::string_view text) {
  return text.size() == kCommitIdDigits &&
         std::ranges::all_of(text, absl::ascii_isxdigit);
}

bool IsMain(std::string_view revision) {
  return revision == "main" || revision == "refs/heads/main";
}

// What follows the model in a ref.
std::string RefEndingOf(std::string_view revision) {
  constexpr std::string_view kTags = "refs/tags/";
  if (IsMain(revision)) return "";
  if (revision.starts_with('@')) return std::string(revision);
  if (IsCommitId(revision)) {
    uint64_t number = 0;
    std::from_chars(revision.begin() + kHashDigits, revision.end(), number, 16);
    return fmt::format("@{}", number);
  }
  if (revision.starts_with(kTags)) revision.remove_prefix(kTags.size());
  return fmt::format(":{}", revision);
}

bool IsMissing(const absl::Status& status) {
  return absl::IsNotFound(status) || ReasonOf(status) == Reason::kInvalidName;
}

v1::Version EmptyRepo(const std::string& model) {
  v1::Version version;
  version.set_model(model);
  return version;
}

const std::string& PathOfFile(const Revision::File& file) {
  return file.info.path();
}

}  // namespace

std::string CommitIdOf(const v1::Version& version) {
  const Digest hash =
      Digest::Of(fmt::format("{}@{}", version.number(), version.digest()));
  return fmt::format("{}{:016x}", ToHex(hash.bytes()).substr(0, kHashDigits),
                     version.number());
}

std::string DateOf(const v1::Version& version) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ",
                          FromProto(version.create_time()),
                          absl::UTCTimeZone());
}

std::string RepoPath(const Call& call) {
  return '/' + UrlEncodePath(call.model);
}

Json SummaryOf(const v1::Version& version) {
  return {{"id", version.model()},
          {"modelId", version.model()},
          {"author", NamespaceOf(version.model())},
          {"sha", CommitIdOf(version)},
          {"lastModified", DateOf(version)},
          {"private", true},
          {"gated", false},
          {"disabled", false},
          {"downloads", 0},
          {"likes", 0},
          {"tags", Json::array()}};
}

std::pair<std::string, std::string> NextPage(const Call& call,
                                             const v1::Version& version,
                                             std::string_view cursor) {
  http::Request next = call.request();
  if (call.revision_segment)
    next.path[*call.revision_segment] = CommitIdOf(version);
  return {"Link",
          fmt::format("<{}>; rel=\"next\"", next.UrlWith("cursor", cursor))};
}

absl::StatusOr<v1::Version> FindRevision(Call& call,
                                         std::string_view revision) {
  auto& store = call.backend<Store>();
  const auto is_meant = [&](const v1::Version& version) {
    return !IsCommitId(revision) || CommitIdOf(version) == AsciiLower(revision);
  };
  const auto found = ResolveVersion(store, call.model + RefEndingOf(revision));
  if (found.ok() && is_meant(found->ToProto())) return found->ToProto();
  if (!found.ok() && !IsMissing(found.status())) return found.status();

  if (const auto newest = ResolveVersion(store, call.model); !newest.ok()) {
    if (!IsMissing(newest.status())) return newest.status();
    TK_ASSIGN_OR_RETURN(const auto stagings, Staging::AllOf(store, call.model));
    if (std::ranges::none_of(stagings, &Staging::marks_repo))
      return newest.status();
  } else if (IsMain(revision)) {
    return newest->ToProto();  // It has just got its first commit.
  }
  // A client that has seen the repo empty goes on asking for that commit.
  if (IsMain(revision) ||
      (IsCommitId(revision) && is_meant(EmptyRepo(call.model))))
    return EmptyRepo(call.model);
  return Error(Reason::kTagNotFound, "{} has no revision {}", Quote(call.model),
               Quote(revision));
}

absl::Status CheckWritesToMain(const Call& call) {
  if (IsMain(call.revision) && !call.request().Flag("create_pr"))
    return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "this server has no branches or pull requests; commit to main, "
               "and then tag the commit");
}

absl::StatusOr<Revision> Revision::Open(Call& call) {
  TK_ASSIGN_OR_RETURN(v1::Version version, FindRevision(call, call.revision));
  return Open(call, std::move(version));
}

absl::StatusOr<Revision> Revision::OpenNewest(Call& call) {
  const auto newest = ResolveVersion(call.backend<Store>(), call.model);
  if (!newest.ok() && !IsMissing(newest.status())) return newest.status();
  return Open(call, newest.ok() ? newest->ToProto() : EmptyRepo(call.model));
}

absl::StatusOr<Revision> Revision::Open(Call& call, v1::Version version) {
  Revision revision(std::move(version));
  if (revision.version_.number() == 0) return revision;
  TK_ASSIGN_OR_RETURN(OpenedVersion opened,
                      call.backend<VersionOpener>().Open(revision.ref()));
  revision.reader_ = std::move(opened.reader);
  TK_ASSIGN_OR_RETURN(revision.view_, call.backend<VersionFilesCache>().Get(
                                          *revision.reader_, v1::Export()));
  return revision;
}

std::string Revision::ref() const {
  return fmt::format("{}@{}{}", version_.ref(), version_.digest(),
                     kOrDeletedSuffix);
}

std::span<const Revision::File> Revision::files() const {
  return empty() ? std::span<const File>() : view_->files();
}

std::span<const Revision::File> Revision::FilesIn(
    const std::string& folder) const {
  return std::ranges::equal_range(
      files(), std::string_view{folder}, {}, [&](const File& file) {
        return std::string_view{PathOfFile(file)}.substr(0, folder.size());
      });
}

const Revision::File* Revision::Find(const std::string& path) const {
  return empty() ? nullptr : view_->Find(path).value_or(nullptr);
}

absl::StatusOr<std::string> Revision::ReadStart(const std::string& path,
                                                size_t most) const {
  const File* const file = Find(path);
  if (file == nullptr) return "";
  return view_->Open(*file, *reader_)
      ->ReadString(0, std::min<uint64_t>(file->info.size(), most));
}

}  // namespace tensorkeep::hub
