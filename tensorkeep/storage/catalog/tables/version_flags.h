// The table `version_marks`: facts about a version, which go when it does.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_VERSION_FLAGS_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_VERSION_FLAGS_H_

#include <optional>
#include <string_view>

#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {

// The values are stored.
struct VersionFlag {
  static constexpr std::string_view kRestored = "restored";  // It is journaled.
  static constexpr std::string_view kDamagedManifest = "damaged";
  static constexpr std::string_view kToRecode = "recode";
  static constexpr std::string_view kFinite = "finite";  // It was scanned.
  // Followed by the ref of the version that its writer named as its base.
  static constexpr std::string_view kBase = "base/";
};

bool HasVersionFlag(Transaction& txn, std::string_view model, uint64_t number,
                    std::string_view flag);

// Does nothing if the version has been collected.
void SetVersionFlag(Transaction& txn, std::string_view model, uint64_t number,
                    std::string_view flag, bool on);
void ClearVersionFlags(Transaction& txn, std::span<const VersionRow> versions);

// Of the versions that have not ended.
int64_t CountDamagedManifests(Transaction& txn);

// The number of the model's newest live version that is known to be damaged, in
// its manifest or in a chunk; 0 if there is none.
int64_t NewestDamagedVersion(Transaction& txn, std::string_view model);

// A version that is small enough to lie in the catalog is never queued.
inline bool IsWorthRecoding(const VersionRow& version) {
  return version.size > kMaxInlineBytes;
}
// `base` is the version that its writer named, if any.
void QueueForRecoding(Transaction& txn, const VersionRow& version,
                      const std::optional<VersionRow>& base);
void QueueModelForRecoding(Transaction& txn, std::string_view model);
void DequeueFromRecoding(Transaction& txn, const VersionRow& version);
int64_t CountQueuedForRecoding(Transaction& txn);

// The first in the queue after `last` that does not end by `time`.
std::optional<VersionRow> NextToRecode(Transaction& txn, const VersionRow& last,
                                       Micros time);

// The base that a queued version's writer named, unless that has ended.
std::optional<VersionRow> NamedBaseOf(Transaction& txn,
                                      const VersionRow& version);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_VERSION_FLAGS_H_
