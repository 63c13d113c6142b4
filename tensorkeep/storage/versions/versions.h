// Finding, listing, deleting and restoring versions. Each function that takes a
// request implements the API's method for it.

#ifndef TENSORKEEP_STORAGE_VERSIONS_VERSIONS_H_
#define TENSORKEEP_STORAGE_VERSIONS_VERSIONS_H_

#include <string_view>

#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/model/scope.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/manage.pb.h"

namespace tensorkeep {

// For reads, so it honours Ref::or_deleted.
absl::StatusOr<VersionRow> ResolveVersion(Store& store, std::string_view ref);

// How long until the version ends, by the catalog's clock. Infinite if it is
// live and has no time to live.
absl::Duration TimeLeft(Transaction& txn, const VersionRow& version);

absl::StatusOr<v1::ListModelsResponse> ListModels(
    Store& store, const v1::ListModelsRequest& request, const Scope& scope);
absl::StatusOr<v1::ListVersionsResponse> ListVersions(
    Store& store, const v1::ListVersionsRequest& request);

inline constexpr int64_t kDeletionsPerStep = 2048;

// Only hides versions and ends their pins; the collector frees their space. A
// model's versions go in steps, so a failure may leave the newer ones.
absl::StatusOr<v1::DeleteResponse> DeleteVersions(
    Store& store, const v1::DeleteRequest& request);
// The version's tags return with it, so the protected ones are checked as
// moves.
absl::StatusOr<v1::RestoreResponse> RestoreVersion(
    Store& store, const v1::RestoreRequest& request, const Caller& caller = {});

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_VERSIONS_H_
