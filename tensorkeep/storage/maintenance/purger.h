// The first step of a collection: removing what has ended from the catalog.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_PURGER_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_PURGER_H_

#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

struct Purged {
  uint64_t version_count = 0;
  uint64_t upload_count = 0;
  ChunkTotals chunks;
};

// Removes the versions, uploads, receipts and expiries of tags that have ended
// by the horizon, and the chunks that only they held. Each transaction is
// short, and locks one namespace. Where the disk is low, they are shorter
// still.
absl::StatusOr<Purged> PurgeEnded(Store& store,
                                  const CancelCheck& cancel_check);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_PURGER_H_
