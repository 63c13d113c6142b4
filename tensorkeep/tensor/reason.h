// Why a call failed, in a form that programs can branch on.
//
// A reason refines a canonical code: a full disk and an overloaded server are
// both RESOURCE_EXHAUSTED, but only one is worth retrying. It travels as a
// payload of absl::Status, and over gRPC as the trailer `tensorkeep-reason`.

#ifndef TENSORKEEP_TENSOR_REASON_H_
#define TENSORKEEP_TENSOR_REASON_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tensorkeep {

// docs/reference/api.md gives the meaning and canonical code of each.
enum class Reason : uint8_t {
  kUnknown,
  kInvalidRequest,
  kInvalidName,
  kInvalidTensor,
  kInvalidSlice,
  kDamagedFile,
  kMissingShard,
  kLfsPointer,
  kUnknownFormat,
  kUnsupportedContent,
  kCannotExport,
  kTypeMismatch,
  kLimitExceeded,
  kTooLargeForUnary,
  kVersionNotFound,
  kTagNotFound,
  kSetNotFound,
  kBlobNotFound,
  kFileNotFound,
  kUploadNotFound,
  kChunkNotFound,
  kUploadIncomplete,
  kUploadClosed,
  kConflictingWrites,
  kKeyReused,
  kTagConflict,
  kVersionTagged,
  kChecksumMismatch,
  kDamagedData,
  kDiskFull,
  kOverloaded,
  kDeviceUnavailable,
  kDeviceFull,
  kInterrupted,
  kCancelled,
  kDeadlineExceeded,
  kStoreLocked,
  kStoreMismatch,
  kNewerFormat,
  kCollectionHeld,
  kIoError,
  kCannotAttach,
  kUnauthenticated,
  kPermissionDenied,
  kQuotaExceeded,
  kBackupNotFound,
  kTlsFailure,
  kVersionExpires,
  kFilesInTheWay,
  kTagProtected,
  kModelExists,
  kModelInUse,
};

// The spelling on the wire, such as "DISK_FULL".
std::string_view ReasonName(Reason reason);

// The inverse of ReasonName; kUnknown for a name that this build lacks.
Reason ReasonFromName(std::string_view name);

// A status with the canonical code that belongs to `reason`.
absl::Status MakeError(Reason reason, const std::string& message);

// `status`, which must not be OK, marked with `reason`.
absl::Status WithReason(absl::Status status, Reason reason);

// kUnknown if `status` is OK or carries no reason.
Reason ReasonOf(const absl::Status& status);

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_REASON_H_
