// Fills an empty catalog with what a replay of the journal and the packs say.

#ifndef TENSORKEEP_STORAGE_JOURNAL_REBUILD_H_
#define TENSORKEEP_STORAGE_JOURNAL_REBUILD_H_

#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/journal/recovery.h"
#include "tensorkeep/storage/journal/replay.h"

namespace tensorkeep {

// It works in short transactions. Only the last gives the catalog its store's
// id, so no server takes it until it is whole. Packs that no version needs stay
// for `grace`, or until the operator confirms if anything was lost.
absl::Status RebuildCatalog(Catalog& catalog, PackStore& packs,
                            const Replay& replay, uint64_t generation,
                            absl::Duration grace,
                            const RecoveryProgress& progress,
                            RecoveryReport& report);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_JOURNAL_REBUILD_H_
