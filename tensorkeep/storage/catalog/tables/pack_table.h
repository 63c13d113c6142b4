// The table `packs`. A pack is pending while it is written, sealed while it may
// have live chunks, and retired until it is removed.
//
// A row in PostgreSQL may have no checksum, so no single field may condemn a
// pack. One is deleted only if its row counts no live bytes and no chunk names
// it.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_PACK_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_PACK_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

struct PackRow {
  int64_t id = 0;
  std::string name;
  std::string state;
  // By the horizon: when a pending pack's writer counts as dead, or when the
  // readers of a retired one have left it.
  Micros deadline = 0;
  uint64_t size = 0;
  int64_t chunk_size = 0;  // Of all the chunks that were written to it.
  int64_t live_size = 0;

  // From all the columns of the table.
  static PackRow From(const Row& row);
};

std::optional<PackRow> FindPack(Transaction& txn, int64_t id);

// Empty if there is no such row.
std::string NameOfPack(Transaction& txn, int64_t id);

// In order of id.
std::vector<PackRow> PacksAfter(Transaction& txn, uint64_t id, int64_t limit);
std::vector<PackRow> AllPacks(Transaction& txn);

bool HasChunks(Transaction& txn, int64_t pack);

// The count and the size of those that have been written.
std::pair<uint64_t, uint64_t> TotalsOfPacks(Transaction& txn);

// With their ids, and no live bytes.
void InsertPackRows(Transaction& txn, std::span<const PackRow> packs);
inline void InsertPack(Transaction& txn, const PackRow& pack) {
  InsertPackRows(txn, {&pack, 1});
}

// These two do nothing unless the pack is pending. The first gives 1 if it was.
Pending<int64_t> AskToSealPack(Transaction& txn, int64_t id, uint64_t size,
                               uint64_t chunk_size);
bool RetireAbandonedPack(Transaction& txn, int64_t id);

// Does nothing for pack 0, which stands for the catalog.
void AddLiveSize(Transaction& txn, int64_t pack, int64_t bytes);
// Saves their `state` and `deadline`.
void SaveStatesOfPacks(Transaction& txn, std::span<const PackRow> packs);
void RenamePack(Transaction& txn, int64_t id, std::string_view name);

// For when the writers of all pending packs are known to be dead.
void EndPendingLeases(Transaction& txn);

// Returns its size; 0 if it was gone.
int64_t RemovePackRow(Transaction& txn, int64_t id);
void RemoveRowsOfDeadPacks(Transaction& txn);

// A row, compared with the chunks that name it. Its state and count are already
// corrected, where that is safe.
struct ReviewedPack : PackRow {
  int64_t named_size = 0;  // Of the chunks that name it now.
  int64_t chunk_count = 0;
  bool corrected = false;

  // The row counts bytes that no chunk accounts for. The damage may be in its
  // id or in a chunk's row, so the pack may hold live data, and stays.
  bool in_doubt() const { return live_size > named_size; }

  bool IsWorthRepacking(int dead_percent) const;

  // For people, if it was corrected or is in doubt.
  std::optional<std::string> Notice() const;
};

// The packs that collection may act on, by id: all but the sealed ones whose
// count is possible and shows less than `dead_percent` dead. It only reads.
std::vector<ReviewedPack> ReviewPacks(Transaction& txn, int dead_percent);
std::optional<ReviewedPack> ReviewPack(Transaction& txn, int64_t id);

// Reviews the pack, and saves the corrections.
void CorrectPack(Transaction& txn, int64_t id);

// Retires the sealed packs that are dead, with `grace` for their readers, and
// those whose writers are. Returns all the retired packs that may be deleted.
std::vector<PackRow> RetireDeadPacks(Transaction& txn, Micros horizon,
                                     absl::Duration grace);

// The packs that chunks name and the table lacks, which only damage can cause.
// It reads an entry of an index for every chunk.
std::vector<int64_t> PacksWithoutRow(Transaction& txn);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_PACK_TABLE_H_
