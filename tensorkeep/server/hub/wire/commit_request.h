// The body of a commit: one JSON object on each line.

#ifndef TENSORKEEP_SERVER_HUB_WIRE_COMMIT_REQUEST_H_
#define TENSORKEEP_SERVER_HUB_WIRE_COMMIT_REQUEST_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/bytes.h"

namespace tensorkeep::hub {

inline constexpr size_t kMaxCommitLineBytes = 32 * kMiB;

struct FileChange {
  enum class Kind : uint8_t {
    kInline,    // It brings its `content`.
    kUploaded,  // It was uploaded before, or is a copy, and is known by
                // `sha256`.
    kDeleteFile,
    kDeleteFolder,
  };

  Kind kind = Kind::kInline;
  std::string path;  // Valid, and with no slash at its end.
  Bytes content;
  Digest sha256;
  std::optional<uint64_t> size;
};

struct CommitRequest {
  std::string summary;
  std::string description;
  std::string parent;  // The start of a commit id, in lower case; or empty.
  std::vector<FileChange> changes;  // In order.
};

// Errors name the line, and are kInvalidRequest, kInvalidName, kLimitExceeded
// or those of `reserve`. Not thread-safe.
class CommitParser {
 public:
  // `reserve` is told of memory before it is taken.
  explicit CommitParser(std::function<absl::Status(uint64_t bytes)> reserve)
      : reserve_(std::move(reserve)) {}

  // Takes the next bytes, however they are cut.
  absl::Status Add(std::string_view bytes);
  absl::StatusOr<CommitRequest> Finish();

 private:
  absl::Status EndLine();
  absl::Status ParseLine();

  const std::function<absl::Status(uint64_t)> reserve_;
  std::string line_;
  size_t longest_line_ = 0;
  size_t line_count_ = 0;
  bool has_header_ = false;
  CommitRequest request_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_WIRE_COMMIT_REQUEST_H_
