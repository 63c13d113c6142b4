// The tables `models`, `versions` and `manifest_pages`.
//
// A version is live, then perhaps deleted (hidden, but restorable), and at last
// ended: invisible to all but the collector.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_VERSION_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_VERSION_TABLE_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include <utility>
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/tables/change_table.h"
#include "tensorkeep/storage/model/scope.h"
#include "tensorkeep/v1/types.pb.h"

namespace tensorkeep {

inline constexpr size_t kManifestPageBytes = kMiB;

struct VersionRow {
  std::string model;
  uint64_t number = 0;
  int64_t id = 0;  // As a holder of chunks.
  Digest digest;
  Micros created = 0;
  Micros expires = kNever;
  bool deleted = false;
  Micros ends = kNever;
  uint64_t blob_count = 0;
  uint64_t file_count = 0;
  uint64_t size = 0;
  std::string author;
  std::string message;

  // From all the columns of the table.
  static VersionRow From(const Row& row);

  std::string ref() const;
  // Names it by number and digest, with Ref::or_deleted.
  std::string ReadRef() const;
  Subject subject() const {
    return {Subject::Kind::kVersion, model, "", static_cast<int64_t>(number)};
  }
  v1::Version ToProto() const;
};

// Numbers of one model's versions, both ends included.
struct NumberRange {
  int64_t first = 1;
  int64_t last = std::numeric_limits<int64_t>::max();
};

// Models. A model's row outlives its versions, so no number is used twice.

// nullopt if the model was never written to.
std::optional<int64_t> LastNumberOf(Transaction& txn, std::string_view model);
Pending<std::vector<std::optional<int64_t>>> AskForLastNumbers(
    Transaction& txn, std::span<const std::string> models);
// Each model, once, with a number that it has given out.
using LastNumbers = std::vector<std::pair<std::string, int64_t>>;
// Makes the models that are missing, and lowers no number.
void RaiseLastNumbers(Transaction& txn, const LastNumbers& numbers);
std::optional<std::string> FirstModelFrom(Transaction& txn,
                                          std::string_view name);

// Finding one version.

enum class VersionState : uint8_t { kLive, kDeleted };

// kVersionNotFound or kTagNotFound. Of several with one digest, the newest.
absl::StatusOr<VersionRow> FindVersion(
    Transaction& txn, const Ref& ref, VersionState state = VersionState::kLive);

// As FindVersion, but with Ref::or_deleted it also finds a version that has
// since been deleted, or whose model has been renamed.
absl::StatusOr<VersionRow> FindToRead(Transaction& txn, const Ref& ref);

// These two find a deleted version too.
std::optional<VersionRow> FindUnended(Transaction& txn, std::string_view model,
                                      uint64_t number);
std::optional<VersionRow> VersionBefore(Transaction& txn,
                                        const VersionRow& version);

// It scans the table, and finds an ended version too.
std::optional<VersionRow> VersionWithId(Transaction& txn, int64_t id);

// The number of the model's version that has `skip` newer ones, among those
// that are not deleted and end after `time`; 0 if there are too few.
int64_t NthNewestNumber(Transaction& txn, std::string_view model, Micros time,
                        int64_t skip);

// The last number of the first `count` rows from `first` on, whatever their
// state; nullopt if there are fewer.
std::optional<int64_t> EndOfRun(Transaction& txn, std::string_view model,
                                int64_t first, int64_t count);

// For DecodeManifest; empty if the version was collected.
std::string ReadManifestBytes(Transaction& txn, int64_t id);
int64_t SizeOfManifests(Transaction& txn, std::span<const int64_t> ids);

// Lists. They leave out the versions that have ended.

// A page of all versions, by model and number.
std::vector<VersionRow> VersionsAfter(Transaction& txn, const VersionRow& last);

// The first goes up from `number`, and the second down. Neither includes it.
std::vector<VersionRow> VersionsAbove(Transaction& txn, std::string_view model,
                                      uint64_t number, int limit);
std::vector<VersionRow> VersionsBelow(Transaction& txn, std::string_view model,
                                      int64_t number, bool include_deleted,
                                      int limit);

// The newest live version of each model in `range` whose name, in lower case,
// contains `text`.
std::vector<VersionRow> NewestOfModels(Transaction& txn,
                                       const Scope::Range& range,
                                       std::string_view text, int limit);

struct VersionAge {
  int64_t number = 0;
  Micros created = 0;
  Micros ends = kNever;

  static VersionAge From(const Row& row) {
    return {row.Int(0), row.Int(1), row.Int(2)};
  }
};

// As VersionsBelow, for those that are not deleted, even if they have ended. It
// reads only an index, in which deleted versions are out of the way.
std::vector<VersionAge> AgesBelow(Transaction& txn, std::string_view model,
                                  int64_t number, int64_t limit);

// Totals, each of which scans the versions that it counts.

struct VersionTotals {
  uint64_t model_count = 0;  // These three are of live versions.
  uint64_t count = 0;
  uint64_t size = 0;
  uint64_t deleted_size = 0;
};

VersionTotals TotalsOfNamespace(Transaction& txn, const std::string& space);
int64_t CountUnended(Transaction& txn, std::string_view model);

// Only `count` and `size`.
VersionTotals TotalsOfLiveVersions(Transaction& txn);

// Whatever their state, since all hold their chunks until they are collected.
int64_t SizeOfAllVersions(Transaction& txn);
int64_t CountEndedVersions(Transaction& txn, Micros horizon);

// Changes.

struct VersionWithManifest {
  VersionRow row;
  std::string_view manifest;
};

// Each model's numbers must be new. They become its last.
void InsertVersions(Transaction& txn,
                    std::span<const VersionWithManifest> versions);
// As InsertVersions, for versions that the journal has already. It leaves the
// models alone.
void InsertVersionRows(Transaction& txn,
                       std::span<const VersionWithManifest> versions);

// Marks as deleted the versions in `ranges` that end after `time`, to end once
// `grace` has passed, or sooner if they would anyway. With `again`, also those
// that are deleted already. Returns when each of them ends.
std::vector<Micros> HideVersions(Transaction& txn, std::string_view model,
                                 std::span<const NumberRange> ranges,
                                 absl::Duration grace, Micros time, bool again);
void UnhideVersion(Transaction& txn, const VersionRow& version);
void EndTimeToLive(Transaction& txn, const VersionRow& version);

std::vector<VersionRow> SomeEndedVersions(Transaction& txn, Micros horizon,
                                          int64_t limit);
// Of `versions`, returns those that have ended by `horizon`. It moves their end
// to the epoch, so that no step of the clock revives them.
std::vector<VersionRow> TakeEndedVersions(Transaction& txn,
                                          std::span<const VersionRow> versions,
                                          Micros horizon);
// Removes their rows and their manifests.
void RemoveVersions(Transaction& txn, std::span<const VersionRow> versions);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_VERSION_TABLE_H_
