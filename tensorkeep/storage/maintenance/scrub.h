// Reads all that is stored back from the disk, to find damage before a user
// does. It runs beside any other traffic, but not beside another scrub.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_SCRUB_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_SCRUB_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// A manifest, or chunks that lie together.
struct ScrubDamage {
  std::string cause;  // Of the first.
  uint64_t count = 0;

  // The versions that it hurts, restorable ones too, and the first 100 of them.
  uint64_t version_count = 0;
  std::vector<std::string> refs;
};

struct ScrubHooks {
  // Called after each read, and may wait. An error stops the pass.
  std::function<absl::Status(uint64_t bytes)> pace;

  // Told in each pass, for as long as the damage lasts.
  std::function<void(const ScrubDamage&)> found;

  // Told of a fault that harms no version: one that wastes space or miscounts
  // it, or that only a recovery would meet.
  std::function<void(const std::string&)> noticed = [](const std::string&) {};

  // Takes the place of `pace` while the catalog is reviewed, where a wait would
  // hold a transaction open.
  CancelCheck cancel_check = absl::OkStatus;
};

// Zero if a pass is unfinished, or none began within `interval`.
absl::StatusOr<absl::Duration> TimeUntilScrub(Store& store,
                                              absl::Duration interval);

// Finishes the pass that was stopped, or else makes a new one, over what was
// stored when it began. It marks what is damaged, and unmarks what is sound.
// Damage to the catalog itself ends the pass, with kDamagedData.
absl::Status Scrub(Store& store, const ScrubHooks& hooks);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_SCRUB_H_
