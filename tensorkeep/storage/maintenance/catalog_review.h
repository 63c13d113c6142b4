// Checks a catalog that is in use: its pages, and that its tables agree. It
// runs beside any other traffic.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_CATALOG_REVIEW_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_CATALOG_REVIEW_H_

#include <string>
#include <vector>

#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/versions/manifest_index.h"

namespace tensorkeep {

// Returns a kDamagedData error for each of the first 100 faults that could give
// a wrong answer or a deletion, and marks the catalog as damaged if there is
// one. An unreadable page ends the search.
absl::StatusOr<std::vector<absl::Status>> ReviewCatalog(
    Catalog& catalog, const CancelCheck& cancel_check);

// kDamagedData, which marks the catalog, if collection would not keep all the
// chunks of the version.
absl::Status ReviewHolds(Catalog& catalog, const ManifestIndex& version);

// Describes the first 100 faults that only waste space or miscount it. It
// corrects the accounts of namespaces.
absl::StatusOr<std::vector<std::string>> ReviewUsage(
    Catalog& catalog, const CancelCheck& cancel_check);

// Tables that disagree are not noticed as they are read. So what a review finds
// is saved in the catalog, where it suspends collection for every replica. This
// sets damage() if any server has saved such a finding.
absl::Status AdoptSavedDamage(Catalog& catalog);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_CATALOG_REVIEW_H_
