// Keeps a replica's cache on disk from holding what the store has removed.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_CACHE_SWEEP_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_CACHE_SWEEP_H_

#include "absl/status/status.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// Erases the cached chunks that the catalog lacks. It looks each one up. Does
// nothing where there is no such cache.
absl::Status SweepDiskCache(Store& store, const CancelCheck& cancel_check);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_CACHE_SWEEP_H_
