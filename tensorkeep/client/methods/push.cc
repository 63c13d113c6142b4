// Client::Push: finding the files to upload.

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/folders/globs.h"
#include "tensorkeep/client/folders/secret_files.h"
#include "tensorkeep/client/hub/hub_source.h"
#include "tensorkeep/client/transfer/upload.h"

namespace tensorkeep::client {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHowToInclude =
    "--include-secrets, or include_secrets in a program,";

absl::Status ListingError(const std::string& path, std::error_code error) {
  return Error(Reason::kIoError, "cannot list {}: {}", Quote(path),
               error.message());
}

bool IsOrHolds(const fs::path& folder, const fs::path& other) {
  return std::ranges::mismatch(folder, other).in1 == folder.end();
}

class FileFinder {
 public:
  FileFinder(Operation& operation, const PushOptions& options)
      : operation_(operation),
        exclude_(options.exclude),
        skip_secrets_(!options.include_secrets) {}

  // Adds a path that the caller gave. Unlike a folder's entry, it is an error
  // if it is neither a file nor a folder.
  absl::Status AddArgument(const std::string& path) {
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) return ErrnoError("read", path);
    const bool is_folder = S_ISDIR(info.st_mode);
    if (!is_folder && !S_ISREG(info.st_mode)) {
      return Error(Reason::kInvalidRequest,
                   "{} is neither a regular file nor a folder", Quote(path));
    }
    std::string name(BaseNameOf(path));
    if (!is_folder && AnyGlobMatches(exclude_, name)) return absl::OkStatus();
    // Even a named secret is skipped, since a shell's glob may have named it.
    if (skip_secrets_ && LeadsToSecret(path, info)) return SkipSecret(path);
    return is_folder ? AddFolder(path, "")
                     : AddFile(path, std::move(name), info);
  }

  absl::Status CheckFoundAny() const {
    if (!parts_.empty()) return absl::OkStatus();
    if (secrets_.empty()) {
      return Error(Reason::kInvalidRequest, "there are no files to push");
    }
    return Error(
        Reason::kInvalidRequest,
        "there are no files to push but {}, which may hold secrets; {} "
        "stores such files",
        QuoteList(secrets_), kHowToInclude);
  }

  std::vector<Part>& parts() { return parts_; }
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  // `prefix` is its stored path: empty, or ending in a slash.
  absl::Status AddFolder(const fs::path& folder, const std::string& prefix) {
    std::error_code error;
    fs::path real = fs::canonical(folder, error);
    if (error) return ListingError(folder, error);
    if (std::ranges::any_of(
            above_, [&](const fs::path& at) { return IsOrHolds(real, at); })) {
      return Skip(prefix, "it links to a folder that holds it");
    }
    std::vector<std::string> entries;
    for (fs::directory_iterator it(folder, error), end; !error && it != end;
         it.increment(error)) {
      entries.push_back(it->path().filename());
    }
    if (error) return ListingError(folder, error);
    std::ranges::sort(entries);

    above_.push_back(std::move(real));
    for (const std::string& entry : entries) {
      TK_RETURN_IF_ERROR(AddEntry(folder / entry, prefix + entry));
    }
    above_.pop_back();
    return absl::OkStatus();
  }

  absl::Status AddEntry(const std::string& path, std::string name) {
    TK_RETURN_IF_ERROR(operation_.Check());
    if (AnyGlobMatches(exclude_, name)) return absl::OkStatus();
    const std::string_view base = BaseNameOf(name);
    if (base == ".git" || base == ".cache" ||
        base.starts_with(kReservedFilePrefix)) {
      return Skip(name, "it is not part of a model");
    }
    struct stat info{};
    if (lstat(path.c_str(), &info) != 0) return ErrnoError("read", path);
    const bool is_link = S_ISLNK(info.st_mode);
    if (is_link && stat(path.c_str(), &info) != 0) {
      if (errno == ELOOP) return Skip(name, "it is a loop of symbolic links");
      // A dangling link is most likely weights that were never downloaded.
      return ErrnoError("read", path);
    }
    const bool is_folder = S_ISDIR(info.st_mode);
    if (is_folder) {
      name += '/';
      if (AnyGlobMatches(exclude_, name)) return absl::OkStatus();
    } else if (!S_ISREG(info.st_mode)) {
      return Skip(name, "it is not a regular file");
    }
    if (skip_secrets_ &&
        (is_link ? LeadsToSecret(path, info) : IsSecret(path, info))) {
      return SkipSecret(name);
    }
    return is_folder ? AddFolder(path, name)
                     : AddFile(path, std::move(name), info);
  }

  absl::Status AddFile(const std::string& path, std::string name,
                       const struct stat& info) {
    TK_RETURN_IF_ERROR(ValidateFilePath(name));
    if (parts_.size() == kMaxPartsPerVersion) {
      return Error(Reason::kLimitExceeded, "a version holds at most {} files",
                   kMaxPartsPerVersion);
    }
    const FileStamp stamp = FileStamp::Of(info);
    parts_.push_back({.name = std::move(name),
                      .cuts = CutPlan(stamp.bytes),
                      .local = LocalFile{path, stamp, info.st_ino}});
    return absl::OkStatus();
  }

  absl::Status Skip(std::string_view name, std::string_view why) {
    notices_.push_back(fmt::format("skipped {}: {}", Quote(name), why));
    return absl::OkStatus();
  }

  absl::Status SkipSecret(const std::string& name) {
    secrets_.push_back(name);
    return Skip(
        name, fmt::format("it may hold a secret; {} stores it", kHowToInclude));
  }

  Operation& operation_;
  std::span<const std::string> exclude_;
  bool skip_secrets_;
  std::vector<fs::path> above_;  // The real paths of the folders being listed.
  std::vector<Part> parts_;
  std::vector<std::string> notices_;
  std::vector<std::string> secrets_;
};

absl::StatusOr<Commit> UploadWithNotices(
    Operation& operation, std::string_view ref, std::span<Part> parts,
    const PushOptions& options, IfCutShort if_cut_short,
    const std::vector<std::string>& notices) {
  TK_RETURN_IF_ERROR(CheckDistinct(parts));
  TK_ASSIGN_OR_RETURN(Commit commit,
                      Upload(operation, ref, parts, options, if_cut_short));
  commit.notices.insert(commit.notices.begin(), notices.begin(), notices.end());
  return commit;
}

absl::StatusOr<Commit> PushFromHub(Operation& operation, std::string_view url,
                                   std::string_view ref, PushOptions options) {
  TK_ASSIGN_OR_RETURN(const auto hub, HubConnection::Open(operation));
  TK_ASSIGN_OR_RETURN(HubSource source, ListHubSource(operation, *hub, url));
  std::erase_if(source.parts, [&](const Part& part) {
    return AnyGlobMatches(options.exclude, part.name);
  });
  if (source.parts.empty())
    return Error(Reason::kInvalidRequest, "there are no files to push");
  options.write.metadata.emplace("source", source.url);
  options.write.metadata.emplace("source_endpoint", hub->endpoint());
  options.write.parents.push_back(source.url);
  return UploadWithNotices(operation, ref, source.parts, options,
                           IfCutShort::kResume, source.notices);
}

}  // namespace

absl::StatusOr<Commit> Client::Push(std::span<const std::string> paths,
                                    std::string_view ref,
                                    const PushOptions& options) const {
  TK_RETURN_IF_ERROR(Ref::Parse(ref).status());
  Operation operation(*connection_, options.write.call);
  if (std::ranges::any_of(paths, IsHubUrl)) {
    if (paths.size() == 1)
      return PushFromHub(operation, paths.front(), ref, options);
    return Error(Reason::kInvalidRequest,
                 "a push from hf:// takes no other paths");
  }
  FileFinder finder(operation, options);
  for (const std::string& path : paths) {
    TK_RETURN_IF_ERROR(finder.AddArgument(path));
  }
  TK_RETURN_IF_ERROR(finder.CheckFoundAny());
  return UploadWithNotices(operation, ref, finder.parts(), options,
                           IfCutShort::kLeaveOpen, finder.notices());
}

}  // namespace tensorkeep::client
