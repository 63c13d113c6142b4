// The tables `holds` and `deltas`: what keeps a chunk stored.
//
// A holder is an upload, or the version that it became. A chunk exists exactly
// as long as it has a holder, so a dedup hit and the collector race on one row.
// When the base of a delta loses its last holder, the collector becomes its
// holder, and frees it once no delta needs it.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_HOLD_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_HOLD_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <span>
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/model/manifest.h"

namespace tensorkeep {

inline constexpr int64_t kCollectorHolder = 0;

struct Hold {
  int64_t holder = 0;
  int64_t chunk = 0;
};

// Repeating either does nothing.
void InsertHolds(Transaction& txn, std::span<const Hold> holds);
void RemoveHolds(Transaction& txn, std::span<const Hold> holds);

// The highest, so it is a version or an upload if there is any.
std::optional<int64_t> LastHolder(Transaction& txn, int64_t chunk);
std::vector<int64_t> HoldersOf(Transaction& txn, int64_t chunk);
// Up to `limit` of each holder's.
std::vector<Hold> SomeHoldsOf(Transaction& txn,
                              std::span<const int64_t> holders, int64_t limit);

struct HeldChunk {
  int64_t id = 0;
  Digest hash;

  static HeldChunk From(const Row& row) { return {row.Int(0), row.Hash(1)}; }
};

// In order of id.
std::vector<HeldChunk> HeldChunksAfter(Transaction& txn, int64_t holder,
                                       int64_t id, int64_t limit);

// `damaged` is also true if one of the chunk's bases is.
void ForEachHeldChunk(
    Transaction& txn, int64_t holder,
    absl::FunctionRef<void(int64_t id, const Digest& hash, bool damaged)>
        visit);

// Whether a version that ends after `time` holds a chunk of the pack.
bool IsPackNeeded(Transaction& txn, int64_t pack, Micros time);

struct DeltaBase {
  int64_t delta = 0;
  int64_t base = 0;
};

void SetBases(Transaction& txn, std::span<const DeltaBase> bases);
void ClearBases(Transaction& txn, std::span<const int64_t> deltas);
// For each chunk, one of its deltas, if it is a base.
Pending<std::vector<std::optional<int64_t>>> AskForADeltaOf(
    Transaction& txn, std::span<const int64_t> chunks);

// The deltas that are stored against `base`, newest first.
std::vector<Digest> DeltasOf(Transaction& txn, int64_t base);

// A base that the collector holds.
struct KeptBase {
  int64_t id = 0;
  std::string space;

  static KeptBase From(const Row& row) { return {row.Int(0), row.Text(1)}; }
};

std::vector<KeptBase> KeptBasesAfter(Transaction& txn, int64_t id, int limit);
int64_t SizeOfKeptBases(Transaction& txn);

// Chunks of one pack that only ended versions and uploads hold, or the
// collector.
struct DyingChunks {
  int64_t pack = 0;
  int64_t count = 0;
  int64_t size = 0;
  bool are_bases = false;  // Of deltas that live on.

  static DyingChunks From(const Row& row) {
    return {row.Int(0), row.Int(1), row.Int(2), row.Int(3) != 0};
  }
};

std::vector<DyingChunks> FindDyingChunks(Transaction& txn, Micros horizon);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_HOLD_TABLE_H_
