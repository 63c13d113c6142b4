// Adding, moving and removing chunks, by the batch. Each function takes a few
// round trips, however many chunks it is given. It keeps their holds, their
// packs' counts and their accounts right, and needs their namespaces' locks.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_CHUNK_CHANGES_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_CHUNK_CHANGES_H_

#include <cstdint>
#include <span>
#include <string_view>
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/catalog/tables/hold_table.h"

namespace tensorkeep {

// Holds those that the namespace has a sound copy of, and returns their rows.
FoundChunks HoldSoundChunks(Transaction& txn, int64_t holder,
                            std::string_view space,
                            std::span<const Digest> hashes);

struct NewChunk {
  int64_t holder = 0;
  ChunkRef ref;
  ChunkPlace place;
  std::string_view bytes;  // Needed only if `place` is the catalog.
};

// Holds each chunk. Unless the namespace has a sound copy, it is recorded as
// lying at its place. A chunk may be given many times.
struct AddedChunks {
  // How much larger the new copies are than the damaged ones that they replace.
  int64_t growth = 0;
  bool all_new = true;  // Whether the namespace had none of them.
};
AddedChunks AddChunks(Transaction& txn, std::string_view space,
                      std::span<const NewChunk> chunks);

// Inserts rows that have their ids, and neither holds nor bases. `bytes_of`
// gives what a chunk in the catalog has.
void InsertChunks(Transaction& txn, std::string_view space,
                  std::span<const ChunkRow> rows,
                  absl::FunctionRef<std::string_view(size_t)> bytes_of);

struct ChunkMove {
  ChunkRow from;
  ChunkRow to;
};

// Makes the moves in order. It passes over a chunk that has moved or gone since
// `from` was read, and a move that would give it a base that is lost, or could
// make a chain deeper than kMaxDepth. `to` needs only its nearest base.
void MoveChunks(Transaction& txn, std::string_view space,
                std::span<const ChunkMove> moves);

struct ChunkTotals {
  uint64_t count = 0;
  uint64_t size = 0;
};

// Ends the holds. A chunk that loses its last goes, and is added to `removed`.
void ReleaseHolds(Transaction& txn, std::span<const Hold> holds,
                  ChunkTotals& removed);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_CHUNK_CHANGES_H_
