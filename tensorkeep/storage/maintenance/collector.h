// Frees the space of ended versions and uploads, beside any other traffic.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_COLLECTOR_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_COLLECTOR_H_

#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/manage.pb.h"

namespace tensorkeep {

struct CollectOptions {
  bool dry_run = false;
  bool confirm_catalog = false;

  // A pack is rewritten once this share of its chunks' bytes is dead, or
  // sooner if such packs would otherwise waste much room.
  int dead_percent = 1;

  // How long the run may spend on compression, before leaving it to the next.
  absl::Duration recoding_time = absl::InfiniteDuration();

  // How long the journal may keep what was purged, before it is rewritten.
  absl::Duration journal_staleness;
  CancelCheck cancel_check = [] { return absl::OkStatus(); };
};

// Whether this server should collect now, so that between them all that share
// the store do it about once in `interval`.
absl::StatusOr<bool> TakeCollectionTurn(Store& store, absl::Duration interval);

// Works in short transactions. Two runs at once are safe, but waste effort.
// kCollectionHeld until the operator confirms a lost or restored catalog.
absl::StatusOr<v1::CollectResponse> Collect(Store& store,
                                            const CollectOptions& options);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_COLLECTOR_H_
