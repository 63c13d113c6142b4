#include "tensorkeep/client/transfer/upload.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/transfer/file_plans.h"
#include "tensorkeep/client/transfer/send.h"
#include "tensorkeep/rpc/convert.h"

namespace tensorkeep::client {
namespace {

// With the largest metadata, this still fits the message that begins an upload.
constexpr size_t kDeclarationBytes = 2 * kMiB;

// The tags and lengths around one entry of a repeated field.
constexpr size_t kFramingBytes = 16;

constexpr absl::Duration kCommitPoll = absl::Seconds(5);
constexpr absl::Duration kAbortTimeout = absl::Seconds(2);

// At least one message.
std::vector<v1::ExtendUploadRequest> Declare(std::span<const Part> parts,
                                             const PushOptions& options) {
  std::vector<v1::ExtendUploadRequest> batches(1);
  size_t used = 0;
  const auto batch_for = [&](const Message& entry) -> auto& {
    const size_t bytes = entry.ByteSizeLong() + kFramingBytes;
    if (used + bytes > kDeclarationBytes) {
      batches.emplace_back();
      used = 0;
    }
    used += bytes;
    return batches.back();
  };
  for (const Part& part : parts) {
    if (!part.is_file()) {
      for (v1::BlobInfo& info : ToBlobInfos(*part.spec)) {
        if (part.tile != nullptr && !info.continues_lod())
          ToProto(*part.tile, info.mutable_tile());
        batch_for(info).add_blobs()->Swap(&info);
      }
      continue;
    }
    v1::FileSpec file;
    file.set_path(part.name);
    file.set_size(part.size());
    file.set_format(options.format);
    file.mutable_format_options()->insert(options.format_options.begin(),
                                          options.format_options.end());
    file.set_no_decode(options.no_decode);
    if (part.remote) {
      file.set_sha256(part.remote->sha256);
      file.set_git_sha1(part.remote->git_sha1);
    }
    batch_for(file).add_files()->Swap(&file);
  }
  return batches;
}

absl::Status Extend(Operation& operation, const std::string& id,
                    std::span<v1::ExtendUploadRequest> batches) {
  if (batches.empty()) return absl::OkStatus();
  batches.front().set_upload_id(id);
  return operation.Retry([&]() -> absl::Status {
    WriteStream stream(operation, kControlLane, "ExtendUpload");
    for (const auto& batch : batches) TK_RETURN_IF_ERROR(stream.Write(batch));
    return stream.Close();
  });
}

// Equal for equal messages, whatever the order of their maps.
Digest FingerprintOf(const v1::BeginUploadRequest& request,
                     std::span<const v1::ExtendUploadRequest> batches) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream text(&bytes);
    google::protobuf::io::CodedOutputStream out(&text);
    out.SetSerializationDeterministic(true);
    std::ignore = request.SerializeToCodedStream(&out);
    for (const auto& batch : batches)
      std::ignore = batch.SerializeToCodedStream(&out);
  }
  return Digest::Of(bytes);
}

// The server answers a repeated key with the upload that it began for it. So an
// earlier run's is found by a key that the content gives, and a count of the
// runs whose uploads have ended.
absl::StatusOr<std::string> BeginOrResume(
    Operation& operation, v1::BeginUploadRequest request,
    std::span<const v1::ExtendUploadRequest> batches) {
  request.clear_idempotency_key();
  const std::string content = ToHex(FingerprintOf(request, batches).bytes());
  for (size_t run = 0;; ++run) {
    request.set_idempotency_key(fmt::format("{}-{}", content, run));
    v1::BeginUploadResponse begun;
    TK_RETURN_IF_ERROR(Call(operation, "BeginUpload", request, begun));
    v1::GetUploadRequest asked;
    asked.set_upload_id(begun.upload_id());
    v1::GetUploadResponse found;
    const absl::Status status = Call(operation, "GetUpload", asked, found);
    if (ReasonOf(status) == Reason::kUploadNotFound) continue;
    TK_RETURN_IF_ERROR(status);
    if (found.upload().state() == v1::UPLOAD_STATE_OPEN)
      return begun.upload_id();
  }
}

absl::StatusOr<std::string> BeginAfresh(Operation& operation,
                                        const v1::BeginUploadRequest& request) {
  v1::BeginUploadResponse begun;
  TK_RETURN_IF_ERROR(Call(operation, "BeginUpload", request, begun));
  return begun.upload_id();
}

bool StaysOpen(IfCutShort if_cut_short, const absl::Status& failure) {
  if (if_cut_short == IfCutShort::kAbort) return false;
  return WasCutShort(failure) || (if_cut_short == IfCutShort::kResume &&
                                  ReasonOf(failure) == Reason::kIoError);
}

}  // namespace

// It has its own operation, since the upload's may be cancelled or out of time.
void AbortQuietly(Connection& connection, const std::string& id) {
  const CallOptions options{.timeout = kAbortTimeout};
  Operation operation(connection, options);
  v1::AbortUploadRequest request;
  request.set_upload_id(id);
  v1::AbortUploadResponse response;
  Call(operation, "AbortUpload", request, response).IgnoreError();
}

absl::StatusOr<v1::BeginUploadRequest> BeginRequest(
    std::string_view ref, const WriteOptions& options) {
  TK_RETURN_IF_ERROR(ValidateMetadata(options.metadata));
  auto request = RequestFor<v1::BeginUploadRequest>(ref);
  *request.mutable_options() = ProtoOf(options);
  return request;
}

absl::Status AddBlobs(Operation& operation, const std::string& id,
                      std::span<const Part> parts) {
  std::vector<v1::ExtendUploadRequest> batches = Declare(parts, {});
  TK_RETURN_IF_ERROR(Extend(operation, id, batches));
  return SendParts(operation, id, parts,
                   AfterHeads(parts, std::vector<uint64_t>(parts.size())));
}

absl::StatusOr<Commit> CommitUpload(Operation& operation,
                                    const std::string& id) {
  v1::CommitUploadRequest request;
  request.set_upload_id(id);
  const absl::Duration stall = operation.connection().options().stall_timeout;
  ToProto(std::min(kCommitPoll, stall / 2), request.mutable_wait());
  v1::CommitUploadResponse response;
  while (!response.has_version()) {
    TK_RETURN_IF_ERROR(Call(operation, "CommitUpload", request, response));
  }
  return Plain<Commit>(response);
}

absl::StatusOr<Commit> Upload(Operation& operation, std::string_view ref,
                              std::span<Part> parts, const PushOptions& options,
                              IfCutShort if_cut_short) {
  TK_ASSIGN_OR_RETURN(v1::BeginUploadRequest request,
                      BeginRequest(ref, options.write));
  // All in one call or the other, since one blob's entries may span batches.
  std::vector<v1::ExtendUploadRequest> batches = Declare(parts, options);
  if (batches.size() == 1) {
    request.mutable_files()->Swap(batches.front().mutable_files());
    request.mutable_blobs()->Swap(batches.front().mutable_blobs());
    batches.clear();
  }
  const bool resumes = if_cut_short == IfCutShort::kResume;
  TK_ASSIGN_OR_RETURN(const std::string id,
                      resumes ? BeginOrResume(operation, request, batches)
                              : BeginAfresh(operation, request));

  const auto send = [&]() -> absl::Status {
    TK_RETURN_IF_ERROR(Extend(operation, id, batches));
    batches.clear();
    std::vector<uint64_t> sent(parts.size());
    if (!options.no_decode) {
      TK_ASSIGN_OR_RETURN(sent, PlanFiles(operation, id, parts));
    }
    TK_ASSIGN_OR_RETURN(
        std::vector<PartRange> missing,
        resumes ? FetchMissing(operation, id, parts) : AfterHeads(parts, sent));
    TK_RETURN_IF_ERROR(SendParts(operation, id, parts, std::move(missing)));
    for (const Part& part : parts) TK_RETURN_IF_ERROR(CheckUnchanged(part));
    return operation.Check();
  };
  absl::Status status = send();
  // A run with the same content shares the upload, and may have finished it.
  // That failure has stopped `operation`, so another asks for the result.
  if (resumes && ReasonOf(status) == Reason::kUploadClosed) {
    const CallOptions call{.timeout = operation.time_left(),
                           .cancelled = options.write.call.cancelled};
    Operation asking(operation.connection(), call);
    return CommitUpload(asking, id);
  }
  if (!status.ok()) {
    if (!StaysOpen(if_cut_short, status))
      AbortQuietly(operation.connection(), id);
    return status;
  }
  // The server goes on with a commit that nobody waits for. Unless it is
  // aborted, it could move a tag long after the caller has given up.
  absl::StatusOr<Commit> commit = CommitUpload(operation, id);
  if (!commit.ok()) AbortQuietly(operation.connection(), id);
  return commit;
}

}  // namespace tensorkeep::client
