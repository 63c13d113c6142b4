// Copies a version to another model of the same store.

#ifndef TENSORKEEP_STORAGE_INGEST_PROMOTION_H_
#define TENSORKEEP_STORAGE_INGEST_PROMOTION_H_

#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/versions/version_reader.h"
#include "tensorkeep/v1/registry.pb.h"

namespace tensorkeep {

// Implements the API's Promote, given a reader of the whole version that the
// request names. Namespaces share no chunks, so it stores again those that the
// target's lacks. With the same key, a repeat goes on where the last one ended.
absl::StatusOr<v1::PromoteResponse> PromoteVersion(
    Store& store, VersionReader& source, const v1::PromoteRequest& request,
    const Caller& caller, const CancelCheck& cancel_check);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_PROMOTION_H_
