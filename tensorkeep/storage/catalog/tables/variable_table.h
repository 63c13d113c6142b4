// The table `upkeep`: named numbers that maintenance remembers across restarts.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_VARIABLE_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_VARIABLE_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

// Each is the key of a row, and so part of the stored format.
struct Variable {
  static constexpr std::string_view kScrubEnded = "scrub_ended";    // A time.
  static constexpr std::string_view kBackupTaken = "backup_taken";  // A time.

  // When any replica last began to collect unasked.
  static constexpr std::string_view kCollectionBegan = "collection_began";

  // When the scrub's last pass began, and how far it has come.
  static constexpr std::string_view kScrubBegan = "scrub_began";
  static constexpr std::string_view kScrubStage = "scrub_stage";
  static constexpr std::string_view kScrubDoneId = "scrub_done_id";
  static constexpr std::string_view kScrubLastId = "scrub_last_id";

  // The id of a version that was left half recoded, and how far that came.
  static constexpr std::string_view kRecodingVersion = "recoding_version";
  static constexpr std::string_view kRecodingDone = "recoding_done";

  // The horizon, and the boot and uptime at which it was saved.
  static constexpr std::string_view kHorizon = "horizon";
  static constexpr std::string_view kHorizonBoot = "horizon_boot";
  static constexpr std::string_view kHorizonUptime = "horizon_uptime";

  // How far the clock has jumped ahead of the horizon, and since when.
  static constexpr std::string_view kJumpSize = "jump_size";
  static constexpr std::string_view kJumpSince = "jump_since";

  // Followed by the id of a tag's expiry and the tag: when it was recorded.
  static constexpr std::string_view kExpiry = "expiry/";

  // Followed by a model: the number below which keep_last looks next.
  static constexpr std::string_view kPrunedTo = "pruned_to/";
};

inline std::optional<int64_t> GetVariable(Transaction& txn,
                                          std::string_view name) {
  return txn.Int("SELECT value FROM upkeep WHERE name = ?1", {name});
}

inline void SetVariable(Transaction& txn, std::string_view name,
                        int64_t value) {
  txn.Run(
      "INSERT INTO upkeep VALUES (?1, ?2) "
      "ON CONFLICT (name) DO UPDATE SET value = ?2",
      {name, value});
}

inline void ClearVariable(Transaction& txn, std::string_view name) {
  txn.Run("DELETE FROM upkeep WHERE name = ?1", {name});
}

// The first `limit` whose names start with `prefix`, in order of name. What
// follows the prefix must sort before '~'.
inline std::vector<std::pair<std::string, int64_t>> VariablesUnder(
    Transaction& txn, std::string_view prefix, int64_t limit) {
  std::vector<std::pair<std::string, int64_t>> found;
  txn.Each(
      "SELECT name, value FROM upkeep WHERE name >= ?1 AND name < ?2 "
      "ORDER BY name LIMIT ?3",
      {prefix, std::string(prefix) + '~', limit},
      [&](const Row& row) { found.emplace_back(row.Text(0), row.Int(1)); });
  return found;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_VARIABLE_TABLE_H_
