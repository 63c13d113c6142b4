// The names of models, versions, tags, blobs and files. All functions are pure,
// and fail with kInvalidName.

#ifndef TENSORKEEP_BASE_NAMES_H_
#define TENSORKEEP_BASE_NAMES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/base/digest.h"

namespace tensorkeep {

// Files that clients keep beside pulled ones start with this; no stored file
// may, so the two never collide.
inline constexpr std::string_view kReservedFilePrefix = ".tensorkeep-";

// Ends a ref of a number and a digest, to set Ref::or_deleted.
inline constexpr std::string_view kOrDeletedSuffix = "?deleted";

// `team/bert`, `team/bert:prod`, `team/bert@7`, `team/bert@sha256:...` or
// `team/bert@7@sha256:...`. A `tag` comes with no `number` or `digest`; none of
// the three means the newest.
struct Ref {
  std::string model;  // Always "namespace/name".
  std::string tag;
  uint64_t number = 0;
  std::optional<Digest> digest;

  // A read finds the version even while it is deleted, until it is purged.
  bool or_deleted = false;

  static absl::StatusOr<Ref> Parse(std::string_view text);
  std::string ToString() const;

  bool names_a_version() const { return number != 0 || digest.has_value(); }
};

// A model or a tag, since versions are immutable.
absl::StatusOr<Ref> ParseWriteRef(std::string_view text);

// "namespace/name" for a ref that has no tag, number or digest.
absl::StatusOr<std::string> ParseModel(std::string_view text);

// What a lasting rule is for: "namespace/", or a model as ParseModel gives it.
absl::StatusOr<std::string> ParseRuleTarget(std::string_view text);

// The part of "namespace/name" before the slash.
std::string_view NamespaceOf(std::string_view model);

absl::Status ValidateNamespace(std::string_view space);
absl::Status ValidateTag(std::string_view tag);

// Any UTF-8 without NUL, even the empty string, up to a length.
absl::Status ValidateBlobName(std::string_view name);

// A relative path that stays inside its folder on every platform we write to.
absl::Status ValidateFilePath(std::string_view path);

// "a/b/" and "c.txt" for "a/b/c.txt". The folder is empty or ends in a slash.
std::string_view FolderOf(std::string_view path);
std::string_view BaseNameOf(std::string_view path);

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_NAMES_H_
