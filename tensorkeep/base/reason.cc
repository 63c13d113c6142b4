#include "tensorkeep/tensor/reason.h"

#include <algorithm>
#include <array>

#include "absl/strings/cord.h"

namespace tensorkeep {
namespace {

using Code = absl::StatusCode;

struct ReasonInfo {
  Reason reason;
  std::string_view name;
  Code code;
};

constexpr auto kReasons = std::to_array<ReasonInfo>({
    {Reason::kUnknown, "UNKNOWN", Code::kUnknown},
    {Reason::kInvalidRequest, "INVALID_REQUEST", Code::kInvalidArgument},
    {Reason::kInvalidName, "INVALID_NAME", Code::kInvalidArgument},
    {Reason::kInvalidTensor, "INVALID_TENSOR", Code::kInvalidArgument},
    {Reason::kInvalidSlice, "INVALID_SLICE", Code::kInvalidArgument},
    {Reason::kDamagedFile, "DAMAGED_FILE", Code::kInvalidArgument},
    {Reason::kMissingShard, "MISSING_SHARD", Code::kInvalidArgument},
    {Reason::kLfsPointer, "LFS_POINTER", Code::kInvalidArgument},
    {Reason::kUnknownFormat, "UNKNOWN_FORMAT", Code::kInvalidArgument},
    {Reason::kUnsupportedContent, "UNSUPPORTED_CONTENT", Code::kUnimplemented},
    {Reason::kCannotExport, "CANNOT_EXPORT", Code::kFailedPrecondition},
    {Reason::kTypeMismatch, "TYPE_MISMATCH", Code::kFailedPrecondition},
    {Reason::kLimitExceeded, "LIMIT_EXCEEDED", Code::kOutOfRange},
    {Reason::kTooLargeForUnary, "TOO_LARGE_FOR_UNARY", Code::kOutOfRange},
    {Reason::kVersionNotFound, "VERSION_NOT_FOUND", Code::kNotFound},
    {Reason::kTagNotFound, "TAG_NOT_FOUND", Code::kNotFound},
    {Reason::kSetNotFound, "SET_NOT_FOUND", Code::kNotFound},
    {Reason::kBlobNotFound, "BLOB_NOT_FOUND", Code::kNotFound},
    {Reason::kFileNotFound, "FILE_NOT_FOUND", Code::kNotFound},
    {Reason::kUploadNotFound, "UPLOAD_NOT_FOUND", Code::kNotFound},
    {Reason::kChunkNotFound, "CHUNK_NOT_FOUND", Code::kNotFound},
    {Reason::kUploadIncomplete, "UPLOAD_INCOMPLETE", Code::kFailedPrecondition},
    {Reason::kUploadClosed, "UPLOAD_CLOSED", Code::kFailedPrecondition},
    {Reason::kConflictingWrites, "CONFLICTING_WRITES",
     Code::kFailedPrecondition},
    {Reason::kKeyReused, "KEY_REUSED", Code::kAlreadyExists},
    {Reason::kTagConflict, "TAG_CONFLICT", Code::kFailedPrecondition},
    {Reason::kVersionTagged, "VERSION_TAGGED", Code::kFailedPrecondition},
    {Reason::kChecksumMismatch, "CHECKSUM_MISMATCH", Code::kDataLoss},
    {Reason::kDamagedData, "DAMAGED_DATA", Code::kDataLoss},
    {Reason::kDiskFull, "DISK_FULL", Code::kResourceExhausted},
    {Reason::kOverloaded, "OVERLOADED", Code::kResourceExhausted},
    {Reason::kDeviceUnavailable, "DEVICE_UNAVAILABLE",
     Code::kFailedPrecondition},
    {Reason::kDeviceFull, "DEVICE_FULL", Code::kResourceExhausted},
    {Reason::kInterrupted, "INTERRUPTED", Code::kUnavailable},
    {Reason::kCancelled, "CANCELLED", Code::kCancelled},
    {Reason::kDeadlineExceeded, "DEADLINE_EXCEEDED", Code::kDeadlineExceeded},
    {Reason::kStoreLocked, "STORE_LOCKED", Code::kFailedPrecondition},
    {Reason::kStoreMismatch, "STORE_MISMATCH", Code::kFailedPrecondition},
    {Reason::kNewerFormat, "NEWER_FORMAT", Code::kFailedPrecondition},
    {Reason::kCollectionHeld, "COLLECTION_HELD", Code::kFailedPrecondition},
    {Reason::kIoError, "IO_ERROR", Code::kInternal},
    {Reason::kCannotAttach, "CANNOT_ATTACH", Code::kFailedPrecondition},
    {Reason::kUnauthenticated, "UNAUTHENTICATED", Code::kUnauthenticated},
    {Reason::kPermissionDenied, "PERMISSION_DENIED", Code::kPermissionDenied},
    {Reason::kQuotaExceeded, "QUOTA_EXCEEDED", Code::kResourceExhausted},
    {Reason::kBackupNotFound, "BACKUP_NOT_FOUND", Code::kNotFound},
    {Reason::kTlsFailure, "TLS_FAILURE", Code::kFailedPrecondition},
    {Reason::kVersionExpires, "VERSION_EXPIRES", Code::kFailedPrecondition},
    {Reason::kFilesInTheWay, "FILES_IN_THE_WAY", Code::kFailedPrecondition},
    {Reason::kTagProtected, "TAG_PROTECTED", Code::kFailedPrecondition},
    {Reason::kModelExists, "MODEL_EXISTS", Code::kAlreadyExists},
    {Reason::kModelInUse, "MODEL_IN_USE", Code::kFailedPrecondition},
});

constexpr const char* kPayloadUrl = "tensorkeep/reason";

const ReasonInfo& InfoOf(Reason reason) {
  const auto* info = std::ranges::find(kReasons, reason, &ReasonInfo::reason);
  return info == kReasons.end() ? kReasons.front() : *info;
}

}  // namespace

std::string_view ReasonName(Reason reason) { return InfoOf(reason).name; }

Reason ReasonFromName(std::string_view name) {
  const auto* info = std::ranges::find(kReasons, name, &ReasonInfo::name);
  return info == kReasons.end() ? Reason::kUnknown : info->reason;
}

absl::Status MakeError(Reason reason, const std::string& message) {
  return WithReason(absl::Status(InfoOf(reason).code, message), reason);
}

absl::Status WithReason(absl::Status status, Reason reason) {
  status.SetPayload(kPayloadUrl, absl::Cord(std::string(ReasonName(reason))));
  return status;
}

Reason ReasonOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kPayloadUrl);
  return payload ? ReasonFromName(std::string(*payload)) : Reason::kUnknown;
}

}  // namespace tensorkeep
