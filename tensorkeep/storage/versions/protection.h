// Protected tags. Each function that takes a request implements the API's
// method of its name.
//
// The checks fail with kPermissionDenied for an author whom the rule does not
// allow, and with kTagProtected for a version that it does not.

#ifndef TENSORKEEP_STORAGE_VERSIONS_PROTECTION_H_
#define TENSORKEEP_STORAGE_VERSIONS_PROTECTION_H_

#include <optional>
#include <string>

#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/policy.pb.h"

namespace tensorkeep {

absl::StatusOr<v1::SetProtectionResponse> SetProtection(
    Store& store, const v1::SetProtectionRequest& request, const Scope& scope);
absl::StatusOr<v1::ListProtectionsResponse> ListProtections(
    Store& store, const v1::ListProtectionsRequest& request,
    const Scope& scope);

// Whether `author` may move or remove the tag at all.
absl::Status CheckMover(Transaction& txn, const Ref& tag, const Author& author);

// Whether `author` may put the tag on `version`, which is stored.
absl::Status CheckMoveTo(Transaction& txn, const Ref& tag, const Author& author,
                         const VersionRow& version);

// The same for a version that is being written. A copy has the values of its
// `source`; any other has not been scanned. `tag` may have no tag, and passes.
absl::Status CheckMoveToNew(Transaction& txn, const Ref& tag,
                            const Author& author, bool expires,
                            const VersionRow* source);

// If one of those two failed only because a version has yet to be scanned for
// NaNs, this gives its ref. Scan it, call MarkFinite, and try again.
std::optional<std::string> UnscannedVersionOf(const absl::Status& failure);
absl::StatusOr<bool> IsMarkedFinite(Store& store, const VersionRow& version);
absl::Status MarkFinite(Store& store, const VersionRow& version);

// Fails if a version in `range` has a protected tag.
absl::Status CheckDeletable(Transaction& txn, const std::string& model,
                            NumberRange range);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_PROTECTION_H_
