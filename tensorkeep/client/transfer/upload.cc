#include "tensorkeep/client/transfer/upload.h"

#include <algorithm>
#include <utility>
#include <vector>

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
  v1::BeginUploadResponse begun;
  TK_RETURN_IF_ERROR(Call(operation, "BeginUpload", request, begun));
  const std::string& id = begun.upload_id();

  const auto send = [&]() -> absl::Status {
    TK_RETURN_IF_ERROR(Extend(operation, id, batches));
    batches.clear();
    std::vector<uint64_t> sent(parts.size());
    if (!options.no_decode) {
      TK_ASSIGN_OR_RETURN(sent, PlanFiles(operation, id, parts));
    }
    TK_RETURN_IF_ERROR(
        SendParts(operation, id, parts, AfterHeads(parts, sent)));
    for (const Part& part : parts) TK_RETURN_IF_ERROR(CheckUnchanged(part));
    return operation.Check();
  };
  if (absl::Status status = send(); !status.ok()) {
    if (if_cut_short == IfCutShort::kAbort || !WasCutShort(status)) {
      AbortQuietly(operation.connection(), id);
    }
    return status;
  }
  // The server goes on with a commit that nobody waits for. Unless it is
  // aborted, it could move a tag long after the caller has given up.
  absl::StatusOr<Commit> commit = CommitUpload(operation, id);
  if (!commit.ok()) AbortQuietly(operation.connection(), id);
  return commit;
}

}  // namespace tensorkeep::client
