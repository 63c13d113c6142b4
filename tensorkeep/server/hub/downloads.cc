// The handlers that send a file, or one tensor as a file.

#include <utility>

#include "tensorkeep/rpc/http/http_client.h"
#include "tensorkeep/server/hub/handlers.h"
#include "tensorkeep/server/hub/revision.h"
#include "tensorkeep/server/hub/wire/range.h"

namespace tensorkeep::hub {
namespace {

constexpr std::string_view kNpyEnding = ".npy";

// One file of one view of a version.
struct Download {
  v1::ReadFilesRequest request;  // With no file yet.
  std::string path;
  uint64_t size = 0;
  std::string etag;  // Without quotes.
  std::string name;  // What to save it as.
};

// Its length tells clients that it is neither a SHA-256 nor a git hash.
std::string EtagOf(const Digest& key) {
  return ToHex(key.bytes().substr(0, 24));
}

// A client caches that this commit lacks the file.
Answer NotInRevision(const Revision& revision, const absl::Status& failure) {
  Answer answer = AnswerFor(failure);
  answer.headers.emplace_back("X-Repo-Commit", revision.id());
  return answer;
}

absl::Status Stream(Call& call, Download download, FileRange range,
                    Answer& answer) {
  v1::FileSelector& file = *download.request.add_files();
  file.set_path(download.path);
  file.set_offset(range.offset);
  file.set_size(range.size);
  TK_ASSIGN_OR_RETURN(const std::shared_ptr<Producer> producer,
                      call.Open("ReadFiles", download.request));
  answer.next = [producer]() -> absl::StatusOr<std::vector<Bytes>> {
    v1::ReadFilesResponse head;
    std::vector<OutPiece> pieces;
    TK_RETURN_IF_ERROR(producer->Next(head, pieces).status());
    std::vector<Bytes> bytes;
    bytes.reserve(pieces.size());
    for (OutPiece& piece : pieces) bytes.push_back(std::move(piece.data));
    return bytes;
  };
  return absl::OkStatus();
}

AnswerOr Deliver(Call& call, const Revision& revision, Download download) {
  const http::Request& request = call.request();
  const std::string etag = '"' + download.etag + '"';
  Answer answer{
      .headers = {{"ETag", etag},
                  {"X-Repo-Commit", revision.id()},
                  {"Accept-Ranges", "bytes"},
                  {"Content-Type", "application/octet-stream"},
                  {"Content-Disposition", "attachment; filename*=UTF-8''" +
                                              UrlEncode(download.name)}}};
  // The range of a download that began with other bytes would splice two files.
  const bool resumes = !request.headers.contains("if-range") ||
                       request.Header("if-range") == etag;
  const auto asked =
      ParseRange(resumes ? request.Header("range") : "", download.size);
  if (!asked.ok()) {
    answer = AnswerFor(asked.status());
    answer.headers.emplace_back("Content-Range",
                                fmt::format("bytes */{}", download.size));
    return answer;
  }
  const FileRange range = asked->value_or(FileRange{0, download.size});
  if (asked->has_value()) {
    answer.status = 206;
    answer.headers.emplace_back("Content-Range",
                                fmt::format("bytes {}-{}/{}", range.offset,
                                            range.end() - 1, download.size));
  }
  answer.streamed_size = range.size;
  if (request.method == "HEAD") return answer;
  download.request.set_ref(revision.ref());
  TK_RETURN_IF_ERROR(Stream(call, std::move(download), range, answer));
  return answer;
}

}  // namespace

AnswerOr GetFile(Call& call) {
  TK_ASSIGN_OR_RETURN(const Revision revision, Revision::Open(call));
  const Revision::File* const file = revision.Find(call.rest);
  if (file == nullptr) {
    return NotInRevision(revision,
                         Error(Reason::kFileNotFound, "{} has no file {}",
                               Quote(call.model), Quote(call.rest)));
  }
  const std::string etag = EtagOf(revision.view().KeyOf(*file));
  // A client then sends its GET there, and gets this file even if the tag
  // moves. GET is not redirected, since curl would not follow.
  if (call.request().method == "HEAD" &&
      AsciiLower(call.revision) != revision.id()) {
    return Answer{
        .status = 307,
        .headers = {
            {"Location", fmt::format("{}/resolve/{}/{}", RepoPath(call),
                                     revision.id(), UrlEncodePath(call.rest))},
            {"X-Repo-Commit", revision.id()},
            {"X-Linked-Etag", '"' + etag + '"'},
            {"X-Linked-Size", std::to_string(file->info.size())}}};
  }
  return Deliver(call, revision,
                 {.path = call.rest,
                  .size = file->info.size(),
                  .etag = etag,
                  .name = std::string(BaseNameOf(call.rest))});
}

AnswerOr GetTensor(Call& call) {
  TK_ASSIGN_OR_RETURN(const Revision revision, Revision::Open(call));
  if (revision.empty() || !call.rest.ends_with(kNpyEnding)) {
    return Error(Reason::kBlobNotFound,
                 "{} is not a tensor's name with {} after it", Quote(call.rest),
                 kNpyEnding);
  }
  Download download{.name = std::string(BaseNameOf(call.rest))};
  v1::Export& view = *download.request.mutable_view();
  view.set_format("npy");
  view.set_set(std::string(call.request().Query("set")));
  view.set_dtype(std::string(call.request().Query("dtype")));
  view.add_blobs()->set_name(
      call.rest.substr(0, call.rest.size() - kNpyEnding.size()));
  if (!IsUtf8(view.set()) || !IsUtf8(view.dtype()) || !IsUtf8(call.rest))
    return Error(Reason::kInvalidName, "the URL is not UTF-8");
  TK_ASSIGN_OR_RETURN(const auto files, call.backend<VersionFilesCache>().Get(
                                            revision.reader(), view));
  download.path = files->files().front().info.path();
  download.size = files->files().front().info.size();
  download.etag = EtagOf(Digest::Of(revision.id() + view.SerializeAsString()));
  return Deliver(call, revision, std::move(download));
}

}  // namespace tensorkeep::hub
