// Making a version by way of an upload: declare, plan, send, commit.

#ifndef TENSORKEEP_CLIENT_TRANSFER_UPLOAD_H_
#define TENSORKEEP_CLIENT_TRANSFER_UPLOAD_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/client/transfer/part.h"
#include "tensorkeep/client/types.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep::client {

// What becomes of an upload that is cut short before its commit.
enum class IfCutShort : uint8_t {
  kAbort,

  // It stays open until its lease ends. Its chunks are then safe from
  // collection, and another upload of the same bytes only has to cite them.
  kLeaveOpen,

  // It also stays open if a part cannot be read, and the same upload goes on
  // with it. For parts that cannot change, and are costly to read.
  kResume,
};

// Uploads and commits `parts`, which must be valid, and replaces their cuts by
// the server's plans. After a failure that `if_cut_short` does not cover, the
// upload is aborted, or left to expire if the server is gone.
absl::StatusOr<Commit> Upload(Operation& operation, std::string_view ref,
                              std::span<Part> parts, const PushOptions& options,
                              IfCutShort if_cut_short);

// The steps of Upload, for an upload with many writers. None aborts on failure.
absl::StatusOr<v1::BeginUploadRequest> BeginRequest(
    std::string_view ref, const WriteOptions& options);
absl::Status AddBlobs(Operation& operation, const std::string& id,
                      std::span<const Part> parts);
absl::StatusOr<Commit> CommitUpload(Operation& operation,
                                    const std::string& id);

// Aborts an upload and ignores errors, since the upload expires in any case.
void AbortQuietly(Connection& connection, const std::string& id);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_UPLOAD_H_
