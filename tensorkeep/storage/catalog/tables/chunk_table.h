// The tables `chunks` and `inline_chunks`: where each chunk lies.
// chunk_changes.h adds, moves and removes them.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_CHUNK_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_CHUNK_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/tables/hold_table.h"
#include "tensorkeep/storage/model/stored_chunk.h"
#include "tensorkeep/storage/packs/pack_store.h"

namespace tensorkeep {

struct ChunkPlace {
  int64_t pack = 0;  // 0 for the catalog itself.
  uint64_t offset = 0;

  bool operator==(const ChunkPlace&) const = default;
};

struct BaseChunk {
  ChunkRef ref;
  uint64_t stored_size = 0;
};

struct ChunkRow {
  int64_t id = 0;
  ChunkRef ref;
  int64_t codec = kPlainCodec;
  ChunkPlace place;
  uint64_t stored_size = 0;
  bool damaged = false;          // It, or one of its bases.
  std::vector<BaseChunk> bases;  // Of a delta, from the nearest to the root.

  std::optional<ChunkRef> base() const {
    return bases.empty() ? std::nullopt : std::optional(bases.front().ref);
  }

  PackRange range() const {
    return {place.offset, stored_size, /*brief=*/codec != kPlainCodec};
  }

  // From all the columns of the table, and then TK_DAMAGED_BASES and
  // TK_BASES_COLUMNS.
  static ChunkRow From(const Row& row);
};

std::optional<ChunkRow> FindChunk(Transaction& txn, std::string_view space,
                                  const Digest& hash);
using FoundChunks = std::vector<std::optional<ChunkRow>>;
Pending<FoundChunks> AskForChunks(Transaction& txn, std::string_view space,
                                  std::span<const Digest> hashes);

// All that it takes to read a chunk.
struct LocatedChunk {
  ChunkRow row;
  std::string pack_name;
  std::string inline_bytes;
};

// kChunkNotFound, or kNewerFormat for an unknown codec.
using Location = absl::StatusOr<LocatedChunk>;
// One for each hash. A chunk in the catalog of more than `max_inline_bytes` is
// kLimitExceeded.
std::vector<Location> LocateChunks(Transaction& txn, std::string_view space,
                                   std::span<const Digest> hashes,
                                   size_t max_inline_bytes = kMaxChunkBytes);

// kNewerFormat for an unknown codec. It also bounds a damaged size.
absl::Status MakeReadable(ChunkRow& row);

// Those that are stored against `base` itself, newest first.
std::vector<ChunkRow> SoundDeltasOf(Transaction& txn, std::string_view space,
                                    int64_t base);

// Empty if there is no such row.
std::string ReadInlineChunk(Transaction& txn, int64_t chunk);

// A chunk as a list gives it. `damaged` says nothing of its bases.
struct ListedChunk : ChunkRow {
  std::string space;

  // From all the columns of the table, which leave out the bases.
  static ListedChunk From(const Row& row);
};

// In order of offset, each with only its nearest base.
std::vector<ListedChunk> ChunksOfPack(Transaction& txn, int64_t pack);

// A page in order of id, up to the id `last`, and without their bases.
std::vector<ListedChunk> ChunksAfter(Transaction& txn, int64_t id,
                                     int64_t last);

int64_t CountDamagedChunks(Transaction& txn);

struct CodecTotals {
  int64_t codec = kPlainCodec;
  uint64_t count = 0;
  uint64_t size = 0;
  uint64_t stored_size = 0;

  static CodecTotals From(const Row& row) {
    return {row.Int(0), row.Uint(1), row.Uint(2), row.Uint(3)};
  }
};

// It scans the table.
std::vector<CodecTotals> TotalsByCodec(Transaction& txn);

// Does nothing if the chunk has moved or gone since `row` was read.
void SetDamaged(Transaction& txn, const ChunkRow& row, bool damaged);

void MarkPackDamaged(Transaction& txn, int64_t pack);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_CHUNK_TABLE_H_
