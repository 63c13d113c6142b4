#include "tensorkeep/server/hub/wire/commit_request.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/server/hub/wire/json_fields.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kMinParentDigits = 5;
constexpr size_t kMaxMessageBytes = 64 * kKiB;
// While a line is parsed: itself, the parser's two copies, and its values.
constexpr size_t kCopiesOfLine = 6;
constexpr size_t kMemoryPerChange = kKiB;

absl::Status ReadHeader(const Json& value, CommitRequest& request) {
  TK_ASSIGN_OR_RETURN(request.summary, TextField(value, "summary"));
  TK_ASSIGN_OR_RETURN(request.description, TextField(value, "description"));
  TK_ASSIGN_OR_RETURN(const std::string parent,
                      TextField(value, "parentCommit"));
  if (request.summary.size() + request.description.size() > kMaxMessageBytes) {
    return Error(Reason::kLimitExceeded, "the message is above the limit of {}",
                 FormatBytes(kMaxMessageBytes));
  }
  if (!parent.empty() && (parent.size() < kMinParentDigits ||
                          !std::ranges::all_of(parent, absl::ascii_isxdigit))) {
    return Error(Reason::kInvalidRequest, "the parent {} is not a commit id",
                 Quote(parent));
  }
  request.parent = AsciiLower(parent);
  return absl::OkStatus();
}

absl::Status ReadContent(const Json& value, FileChange& change) {
  TK_ASSIGN_OR_RETURN(const std::string encoding, TextField(value, "encoding"));
  TK_ASSIGN_OR_RETURN(std::string content, TextField(value, "content"));
  if (encoding == "base64") {
    if (!absl::Base64Unescape(std::exchange(content, {}), &content))
      return Error(Reason::kInvalidRequest, "its content is not base64");
  } else if (!encoding.empty() && encoding != "utf-8") {
    return Error(Reason::kInvalidRequest, "the encoding {} is unknown",
                 Quote(encoding));
  }
  change.content = Bytes(std::move(content));
  return absl::OkStatus();
}

absl::Status ReadUploaded(const Json& value, FileChange& change) {
  TK_ASSIGN_OR_RETURN(const std::string oid, TextField(value, "oid"));
  const std::optional<Digest> sha256 = Digest::ParseHex(oid);
  if (!sha256)
    return Error(Reason::kInvalidRequest, "{} is not a SHA-256", Quote(oid));
  change.sha256 = *sha256;
  TK_ASSIGN_OR_RETURN(const uint64_t size, SizeField(value, "size"));
  if (size > 0) change.size = size;
  return absl::OkStatus();
}

absl::StatusOr<FileChange> ReadChange(const std::string& key,
                                      const Json& value) {
  using enum FileChange::Kind;
  FileChange change;
  TK_ASSIGN_OR_RETURN(change.path, TextField(value, "path"));
  if (key == "file") {
    TK_RETURN_IF_ERROR(ReadContent(value, change));
  } else if (key == "lfsFile") {
    change.kind = kUploaded;
    TK_RETURN_IF_ERROR(ReadUploaded(value, change));
  } else if (key == "deletedFile") {
    change.kind = kDeleteFile;
  } else if (key == "deletedFolder") {
    change.kind = kDeleteFolder;
    if (change.path.ends_with('/')) change.path.pop_back();
  } else {
    return Error(Reason::kInvalidRequest, "the key {} is unknown", Quote(key));
  }
  TK_RETURN_IF_ERROR(ValidateFilePath(change.path));
  return change;
}

}  // namespace

absl::Status CommitParser::Add(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, bytes.find('\n'));
    const size_t size = line_.size() + part.size();
    if (size > kMaxCommitLineBytes) {
      return Error(Reason::kLimitExceeded,
                   "line {} of the commit is above the limit of {}; upload a "
                   "file that large by Xet or LFS",
                   line_count_ + 1, FormatBytes(kMaxCommitLineBytes));
    }
    if (size > longest_line_) {
      TK_RETURN_IF_ERROR(reserve_(kCopiesOfLine * (size - longest_line_)));
      longest_line_ = size;
    }
    line_ += part;
    if (part.size() == bytes.size()) break;
    bytes.remove_prefix(part.size() + 1);
    TK_RETURN_IF_ERROR(EndLine());
  }
  return absl::OkStatus();
}

absl::StatusOr<CommitRequest> CommitParser::Finish() {
  TK_RETURN_IF_ERROR(EndLine());
  if (!has_header_)
    return Error(Reason::kInvalidRequest, "the commit is empty");
  return std::move(request_);
}

absl::Status CommitParser::EndLine() {
  ++line_count_;
  const absl::Status status =
      Trim(line_).empty() ? absl::OkStatus() : ParseLine();
  line_.clear();
  if (status.ok()) return absl::OkStatus();
  return Error(ReasonOf(status), "line {} of the commit: {}", line_count_,
               MessageOf(status));
}

absl::Status CommitParser::ParseLine() {
  TK_ASSIGN_OR_RETURN(Json line, ParseObject(line_));
  TK_ASSIGN_OR_RETURN(const std::string key, TextField(line, "key"));
  if ((key == "header") == std::exchange(has_header_, true))
    return Error(Reason::kInvalidRequest, "only the first line is the header");
  if (key == "header") return ReadHeader(line["value"], request_);
  if (request_.changes.size() == kMaxPartsPerVersion) {
    return Error(Reason::kLimitExceeded, "a commit has at most {} changes",
                 kMaxPartsPerVersion);
  }
  TK_RETURN_IF_ERROR(reserve_(line_.size() + kMemoryPerChange));
  TK_ASSIGN_OR_RETURN(request_.changes.emplace_back(),
                      ReadChange(key, line["value"]));
  return absl::OkStatus();
}

}  // namespace tensorkeep::hub
