// Versions as the Hub's clients name them: `main` is the newest, and a tag, a
// commit id or "@7" is that version.

#ifndef TENSORKEEP_SERVER_HUB_REVISION_H_
#define TENSORKEEP_SERVER_HUB_REVISION_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tensorkeep/server/hub/call.h"

namespace tensorkeep::hub {

// A commit's summary is its version's message. Its description may be far
// longer, and has this key in the metadata.
inline constexpr char kDescriptionKey[] = "hub.description";

// 40 hex digits, from the version's number and digest. So the id says which
// version to look up, and a number that a restore gives out again has another.
std::string CommitIdOf(const v1::Version& version);

// As in "2030-01-31T12:00:00.000Z".
std::string DateOf(const v1::Version& version);

// The model as a path, such as "/team/bert", and its URL.
std::string RepoPath(const Call& call);
inline std::string RepoUrl(const Call& call) {
  return call.request().Origin() + RepoPath(call);
}

// What lists and the info of a repo both say.
Json SummaryOf(const v1::Version& version);

// The header that links to the page at `cursor`. It names `version` by its
// commit, so that a tag that moves meanwhile cannot mix two.
std::pair<std::string, std::string> NextPage(const Call& call,
                                             const v1::Version& version,
                                             std::string_view cursor);

// The version has the number 0 if the repo was created and has no commit yet.
// kVersionNotFound if there is no such repo; kTagNotFound if it has no such
// revision.
absl::StatusOr<v1::Version> FindRevision(Call& call, std::string_view revision);

// Only `main` can move, and there are no pull requests. kInvalidRequest.
absl::Status CheckWritesToMain(const Call& call);

// A version, seen as files. Not thread-safe.
class Revision {
 public:
  using File = VersionFiles::File;

  // The call's own revision. Fails as FindRevision does.
  static absl::StatusOr<Revision> Open(Call& call);
  // The same for `main`, where a missing repo counts as an empty one.
  static absl::StatusOr<Revision> OpenNewest(Call& call);
  static absl::StatusOr<Revision> Open(Call& call, v1::Version version);

  const v1::Version& version() const { return version_; }
  std::string id() const { return CommitIdOf(version_); }
  bool empty() const { return view_ == nullptr; }

  // Names this version to the API, even if it is deleted meanwhile.
  std::string ref() const;

  // These two require !empty().
  VersionReader& reader() const { return *reader_; }
  const VersionFiles& view() const { return *view_; }

  // In order of path.
  std::span<const File> files() const;
  // Those below a folder, whose path ends in a slash or is empty.
  std::span<const File> FilesIn(const std::string& folder) const;
  // Null if there is none.
  const File* Find(const std::string& path) const;

  // At most `most` bytes from the start of a file; empty if there is none.
  absl::StatusOr<std::string> ReadStart(const std::string& path,
                                        size_t most) const;

 private:
  explicit Revision(v1::Version version) : version_(std::move(version)) {}

  v1::Version version_;
  std::unique_ptr<VersionReader> reader_;
  std::shared_ptr<const VersionFiles> view_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_REVISION_H_
