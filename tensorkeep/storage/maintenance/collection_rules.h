// What a collection may do at one moment. A run and its forecast both ask here.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_COLLECTION_RULES_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_COLLECTION_RULES_H_

#include <algorithm>

#include "absl/time/time.h"
#include "tensorkeep/storage/catalog/tables/backup_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

struct CollectionRules {
  // A reader of a pack that has gone looks its chunk up again, so a lone server
  // removes one at once. A shared catalog may fail over to a copy that lacks
  // the last moves, so its packs stay for this long.
  static constexpr absl::Duration kMaxPackGrace = absl::Minutes(5);

  static CollectionRules Now(Transaction& txn, Store& store, int dead_percent) {
    const Micros horizon = store.horizon().At(txn);
    return {.horizon = horizon,
            .dead_percent = dead_percent,
            .pack_grace = store.catalog().shared()
                              ? std::min(store.options().grace, kMaxPackGrace)
                              : absl::ZeroDuration(),
            .disk_low = store.pack_disk().IsLow(),
            .backing_up = IsBackingUp(txn, horizon)};
  }

  // Whether a retired pack with this deadline can be removed.
  bool MayRemove(Micros deadline) const {
    return !backing_up && (disk_low || deadline <= horizon);
  }

  // No pack is removed during a backup, so a new copy of a chunk only takes
  // room.
  bool MayRepack() const { return !(disk_low && backing_up); }

  // Whether chunks may be compressed, and whether deltas may get new bases.
  bool MayRecode() const { return !backing_up; }
  bool MayRebase() const { return MayRecode() && !disk_low; }

  Micros horizon = 0;
  int dead_percent = 0;
  absl::Duration pack_grace;
  bool disk_low = false;
  bool backing_up = false;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_COLLECTION_RULES_H_
