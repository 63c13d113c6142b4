// Rebuilds a lost or damaged catalog from the packs and their journal alone.

#ifndef TENSORKEEP_STORAGE_JOURNAL_RECOVERY_H_
#define TENSORKEEP_STORAGE_JOURNAL_RECOVERY_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

struct RecoveryReport {
  void AddLoss(std::string what) {
    if (++loss_count <= 100) losses.push_back(std::move(what));
  }

  std::string store_id;
  std::string kept_catalog;  // Where the old one is now, if there was one.
  // Changes after this, if there were any, are gone.
  std::optional<absl::Time> journal_end;
  // How many numbers each model leaves out, since such changes may have had
  // them.
  int64_t skipped_numbers = 0;

  uint64_t segment_count = 0;
  uint64_t version_count = 0;
  uint64_t deleted_version_count = 0;
  uint64_t tag_count = 0;
  uint64_t move_count = 0;
  uint64_t pin_count = 0;
  uint64_t rule_count = 0;
  uint64_t quota_count = 0;
  uint64_t chunk_count = 0;
  uint64_t pack_count = 0;
  uint64_t unneeded_pack_count = 0;
  uint64_t unneeded_pack_size = 0;

  // What is known to be lost, and the first 100 of them in words. If there is
  // any, collection is suspended.
  uint64_t loss_count = 0;
  std::vector<std::string> losses;
};

// Told often how far a stage has come, by one thread at a time.
using RecoveryProgress =
    std::function<void(std::string_view stage, uint64_t done, uint64_t total)>;

// Takes the arguments of Store::OpenFolder. It removes no pack or segment,
// keeps the old catalog, and can be run again wherever it was stopped.
// kStoreLocked if a server is using the store. kDamagedData, with the catalog
// untouched, if the journal may know less than that catalog does.
absl::StatusOr<RecoveryReport> RecoverStore(const std::string& folder_path,
                                            const StoreOptions& options,
                                            const RecoveryProgress& progress);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_JOURNAL_RECOVERY_H_
