// The handlers that list a revision's files.

#include <algorithm>
#include <utility>

#include "tensorkeep/server/hub/handlers.h"
#include "tensorkeep/server/hub/known_files.h"
#include "tensorkeep/server/hub/shard_round.h"
#include "tensorkeep/server/hub/wire/gitignore.h"

namespace tensorkeep::hub {
namespace {

using File = Revision::File;

// llama.cpp reads only the first page.
constexpr size_t kTreePageSize = 10'000;
constexpr size_t kMaxPathsAsked = 1000;
constexpr size_t kMaxFrontMatterBytes = 64 * kKiB;
constexpr uint64_t kMemoryPerListedFile = 2 * kKiB;
constexpr size_t kGitHashDigits = 40;

std::string ShortHex(const Digest& digest) {
  return ToHex(digest.bytes()).substr(0, kGitHashDigits);
}

// A file's entry in a tree. In git, a large file is a pointer to its content.
// Until it is hashed, its `oid` is only unique.
Json EntryOf(const Revision& revision, const File& file,
             const std::optional<FileHashes>& hashes) {
  const uint64_t size = file.info.size();
  Json entry = {{"type", "file"}, {"path", file.info.path()}, {"size", size}};
  if (!hashes) {
    entry["oid"] = ShortHex(revision.view().KeyOf(file));
    entry["hashPending"] = true;
  } else if (size < kMinLfsFileBytes) {
    entry["oid"] = hashes->git_sha1;
  } else {
    const std::string pointer = fmt::format(
        "version https://git-lfs.github.com/spec/v1\noid {}\nsize {}\n",
        hashes->sha256.ToString(), size);
    entry["oid"] = GitSha1(pointer);
    entry["lfs"] = {{"oid", ToHex(hashes->sha256.bytes())},
                    {"size", size},
                    {"pointerSize", pointer.size()}};
  }
  return entry;
}

// Collects the entries of one answer.
class Listing {
 public:
  Listing(Call& call, const Revision& revision)
      : call_(call),
        revision_(revision),
        memory_(call.backend<DecodeMemory>()) {}

  size_t size() const { return entries_.size(); }

  void AddFile(const File& file) {
    files_.push_back(&file);
    entries_.push_back(nullptr);
  }

  void AddFolder(const std::string& path) {
    entries_.push_back({{"type", "directory"},
                        {"path", path},
                        {"size", 0},
                        {"oid", ShortHex(Digest::Of(revision_.id() + path))}});
  }

  absl::StatusOr<Json> Finish() {
    TK_RETURN_IF_ERROR(memory_.Grow(size() * kMemoryPerListedFile));
    TK_ASSIGN_OR_RETURN(const auto hashes, HashesOf(call_, revision_, files_));
    size_t next = 0;
    for (Json& entry : entries_) {
      if (!entry.is_null()) continue;
      entry = EntryOf(revision_, *files_[next], hashes[next]);
      ++next;
    }
    return std::move(entries_);
  }

 private:
  Call& call_;
  const Revision& revision_;
  DecodeMemory::Reservation memory_;
  std::vector<const File*> files_;
  Json entries_ = Json::array();  // Null in the place of each file.
};

// The info of a repo has the same facts under other names.
Json SiblingOf(const Json& entry) {
  Json sibling = {{"rfilename", entry["path"]},
                  {"size", entry["size"]},
                  {"blobId", entry["oid"]}};
  if (entry.contains("lfs")) {
    sibling["lfs"] = entry["lfs"];
    sibling["lfs"]["sha256"] = entry["lfs"]["oid"];
  }
  return sibling;
}

// A card begins with YAML. Loaders need two of its keys, whose values are
// words.
void AddCardFields(std::string_view card, Json& info) {
  const std::vector<std::string_view> lines = Split(TextOfFile(card), '\n');
  if (Trim(lines[0]) != "---") return;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    if (Trim(line) == "---") return;
    const size_t colon = line.find(':');
    const std::string key(line.substr(0, colon));
    if (colon == std::string_view::npos ||
        (key != "pipeline_tag" && key != "library_name"))
      continue;
    std::string value(
        Trim(line.substr(colon + 1, line.find(" #") - colon - 1)));
    std::erase_if(value, [](char c) { return c == '"' || c == '\''; });
    if (!value.empty()) info[key] = value;
  }
}

absl::StatusOr<Gitignore> GitignoreOf(const Json& request,
                                      const Revision& revision) {
  TK_ASSIGN_OR_RETURN(std::string text, TextField(request, "gitIgnore"));
  if (!request.contains("gitIgnore")) {
    TK_ASSIGN_OR_RETURN(
        text, revision.ReadStart(".gitignore", kMaxGitignoreBytes + 1));
  }
  if (text.size() <= kMaxGitignoreBytes) return Gitignore(text);
  return Error(Reason::kLimitExceeded, ".gitignore is above the limit of {}",
               FormatBytes(kMaxGitignoreBytes));
}

absl::Status CheckPathCount(size_t count) {
  if (count <= kMaxPathsAsked) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "one request may name at most {} paths",
               kMaxPathsAsked);
}

}  // namespace

AnswerOr GetInfo(Call& call) {
  TK_ASSIGN_OR_RETURN(const Revision revision, Revision::Open(call));
  Json info = SummaryOf(revision.version());
  TK_ASSIGN_OR_RETURN(const std::string card,
                      revision.ReadStart("README.md", kMaxFrontMatterBytes));
  AddCardFields(card, info);

  DecodeMemory::Reservation memory(call.backend<DecodeMemory>());
  TK_RETURN_IF_ERROR(
      memory.Grow(revision.files().size() * kMemoryPerListedFile));
  Json& siblings = info["siblings"] = Json::array();
  Listing listing(call, revision);
  for (const File& file : revision.files()) {
    if (call.request().Flag("blobs")) {
      listing.AddFile(file);
    } else {
      siblings.push_back({{"rfilename", file.info.path()}});
    }
  }
  TK_ASSIGN_OR_RETURN(const Json entries, listing.Finish());
  for (const Json& entry : entries) siblings.push_back(SiblingOf(entry));
  return Answer::Of(info);
}

AnswerOr GetTree(Call& call) {
  TK_ASSIGN_OR_RETURN(const Revision revision, Revision::Open(call));
  std::string folder = call.rest;
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  const std::span<const File> files = revision.FilesIn(folder);
  if (files.empty() && !folder.empty()) {
    return Error(Reason::kFileNotFound, "{} has no folder {}",
                 Quote(call.model), Quote(call.rest));
  }
  const bool recursive = call.request().Flag("recursive");
  Listing listing(call, revision);
  size_t next = ParseUint(call.request().Query("cursor")).value_or(0);
  for (; next < files.size() && listing.size() < kTreePageSize; ++next) {
    const std::string& path = files[next].info.path();
    // A folder is listed before the first of its files.
    size_t slash = path.find('/', folder.size());
    const bool is_own = slash == std::string::npos;
    for (; slash != std::string::npos; slash = path.find('/', slash + 1)) {
      if (next == 0 ||
          !files[next - 1].info.path().starts_with(path.substr(0, slash + 1)))
        listing.AddFolder(path.substr(0, slash));
      if (!recursive) break;
    }
    if (recursive || is_own) listing.AddFile(files[next]);
  }
  TK_ASSIGN_OR_RETURN(const Json entries, listing.Finish());
  if (next >= files.size()) return Answer::Of(entries);
  return Answer::Of(entries,
                    {NextPage(call, revision.version(), std::to_string(next))});
}

AnswerOr GetPathsInfo(Call& call) {
  TK_ASSIGN_OR_RETURN(const Revision revision, Revision::Open(call));
  TK_RETURN_IF_ERROR(CheckPathCount(std::ranges::count(call.body, '&')));
  Listing listing(call, revision);
  for (const auto& [field, path] : http::ParseForm(call.body)) {
    if (field != "paths") continue;
    if (const File* file = revision.Find(path)) {
      listing.AddFile(*file);
    } else if (!revision.FilesIn(path + '/').empty()) {
      listing.AddFolder(path);
    }
  }
  TK_ASSIGN_OR_RETURN(const Json entries, listing.Finish());
  return Answer::Of(entries);
}

// A client leaves a file out of its commit if it matches the `oid` given here.
AnswerOr Preupload(Call& call) {
  TK_RETURN_IF_ERROR(CheckWritesToMain(call));
  TK_ASSIGN_OR_RETURN(const Json request, ParseObject(call.body));
  TK_ASSIGN_OR_RETURN(const auto asked, ListField(request, "files"));
  TK_RETURN_IF_ERROR(CheckPathCount(asked.size()));
  TK_ASSIGN_OR_RETURN(const Revision revision, Revision::OpenNewest(call));
  TK_ASSIGN_OR_RETURN(const Gitignore gitignore,
                      GitignoreOf(request, revision));
  TK_ASSIGN_OR_RETURN(const bool damaged, HasDamage(call, call.model));
  const Shards shards(revision);

  Json files = Json::array();
  std::vector<const File*> olds;
  std::vector<size_t> places;
  for (const Json& file : asked) {
    TK_RETURN_IF_ERROR(call.cancel_check()());
    TK_ASSIGN_OR_RETURN(const std::string path, TextField(file, "path"));
    TK_ASSIGN_OR_RETURN(const uint64_t size, SizeField(file, "size"));
    TK_RETURN_IF_ERROR(ValidateFilePath(path));
    const File* const old = revision.Find(path);
    // The commit must name every shard, to show that the model is whole.
    if (old != nullptr && old->info.size() == size && !damaged &&
        shards.SeriesOf(path).empty()) {
      olds.push_back(old);
      places.push_back(files.size());
    }
    files.push_back(
        {{"path", path},
         {"uploadMode", size < kMinLfsFileBytes ? "regular" : "lfs"},
         {"shouldIgnore", old == nullptr && gitignore.Ignores(path)}});
  }
  TK_ASSIGN_OR_RETURN(const auto hashes, HashesOf(call, revision, olds));
  for (size_t i = 0; i < olds.size(); ++i) {
    const std::optional<FileHashes>& known = hashes[i];
    if (!known) continue;
    files[places[i]]["oid"] = olds[i]->info.size() < kMinLfsFileBytes
                                  ? known->git_sha1
                                  : ToHex(known->sha256.bytes());
  }
  return Answer::Of({{"files", files}});
}

}  // namespace tensorkeep::hub
