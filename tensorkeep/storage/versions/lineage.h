// The parents and notes of versions. Each function that takes a request
// implements the API's method of its name.

#ifndef TENSORKEEP_STORAGE_VERSIONS_LINEAGE_H_
#define TENSORKEEP_STORAGE_VERSIONS_LINEAGE_H_

#include <optional>
#include <span>
#include <string>

#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/annotations.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/registry.pb.h"

namespace tensorkeep {

absl::StatusOr<v1::GetDetailsResponse> GetDetails(
    Store& store, const v1::GetDetailsRequest& request, const Scope& scope);
absl::StatusOr<v1::SetNotesResponse> SetNotes(
    Store& store, const v1::SetNotesRequest& request);

inline ParentRecord RecordOfParent(const VersionRow& version) {
  return {version.model, version.number, version.digest, version.created};
}

// Checks the form of WriteOptions.parents.
absl::Status ValidateParents(std::span<const std::string> parents);

// Looks up valid parents. kVersionNotFound or kTagNotFound. Whoever calls it
// has checked that the writer may read them.
absl::StatusOr<Annotations> ResolveParents(
    Transaction& txn, std::span<const std::string> parents);

// Whether `record` stands for `version`, whose model may have been renamed.
bool IsRecordOf(Transaction& txn, const ParentRecord& record,
                const VersionRow& version);

// Leaves out the parents that are not in `scope`.
v1::Annotations ShowAnnotations(Transaction& txn, const VersionRow& version,
                                const Scope& scope);

// Checks and takes those that another server has shown.
absl::StatusOr<Annotations> ParseAnnotations(const v1::Annotations& shown);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_LINEAGE_H_
