#include "tensorkeep/storage/catalog/tables/chunk_table.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/model/paging.h"

namespace tensorkeep {
namespace {

void DropCopy(Transaction& txn, int64_t chunk, int64_t pack,
              int64_t stored_size) {
  if (pack == 0) txn.Run("DELETE FROM inline_chunks WHERE chunk = ?1", {chunk});
  AddLiveSize(txn, pack, -stored_size);
}

ChunkRef RefAt(const Row& row, int column) {
  return {row.Hash(column), static_cast<uint32_t>(row.Int(column + 1)),
          row.Uint(column + 2)};
}

// From all the columns of the table.
ChunkRow ChunkFrom(const Row& row) {
  return {.id = row.Int(0),
          .ref = RefAt(row, 2),
          .codec = row.Int(5),
          .place = {row.Int(6), row.Uint(7)},
          .stored_size = row.Uint(8),
          .damaged = row.Int(9) != 0};
}

void RemoveIfUnheld(Transaction& txn, int64_t chunk, ChunkTotals& removed);

void ReleaseBase(Transaction& txn, int64_t delta, ChunkTotals& removed) {
  if (const std::optional<int64_t> base = ClearBase(txn, delta)) {
    RemoveIfUnheld(txn, *base, removed);
  }
}

void RemoveIfUnheld(Transaction& txn, int64_t chunk, ChunkTotals& removed) {
  if (LastHolder(txn, chunk)) return;
  if (IsBase(txn, chunk)) return InsertHold(txn, kCollectorHolder, chunk);
  const std::optional<ListedChunk> gone = txn.One<ListedChunk>(
      "DELETE FROM chunks WHERE id = ?1 RETURNING *", {chunk});
  if (!gone) return;
  const auto size = static_cast<int64_t>(gone->stored_size);
  ++removed.count;
  removed.size += size;
  DropCopy(txn, chunk, gone->place.pack, size);
  Charge(txn, gone->space, {-size, -kChunkRecordBytes});
  if (gone->codec == kDeltaCodec) ReleaseBase(txn, chunk, removed);
}

}  // namespace

ListedChunk ListedChunk::From(const Row& row) {
  return {ChunkFrom(row), row.Text(1)};
}

std::optional<ChunkRow> FindChunk(Transaction& txn, std::string_view space,
                                  const Digest& hash) {
  std::optional<ChunkRow> found;
  txn.Each("SELECT * FROM chunks WHERE namespace = ?1 AND hash = ?2",
           {space, hash}, [&](const Row& row) { found = ChunkFrom(row); });
  if (!found) return found;
  found->ref.hash = hash;  // Even if the row is damaged.
  if (found->codec != kDeltaCodec) return found;
  txn.Each(
      "SELECT hash, size, checksum, damaged "
      "FROM deltas JOIN chunks ON id = base WHERE delta = ?1",
      {found->id}, [&](const Row& row) {
        found->base = RefAt(row, 0);
        found->damaged = found->damaged || row.Int(3) != 0;
      });
  return found;
}

absl::StatusOr<ChunkRow> FindReadableChunk(Transaction& txn,
                                           std::string_view space,
                                           const Digest& hash) {
  std::optional<ChunkRow> row = FindChunk(txn, space, hash);
  if (!row) {
    return Error(Reason::kChunkNotFound, "chunk {} is not in the catalog",
                 hash.ToString());
  }
  if (!IsKnownCodec(row->codec)) {
    return Error(
        Reason::kNewerFormat,
        "chunk {} has codec {}, which this server does not know; upgrade it",
        hash.ToString(), row->codec);
  }
  // No form is larger than the plain one. A flipped bit must not claim a GiB.
  row->stored_size = std::clamp<uint64_t>(row->stored_size, 1, kMaxChunkBytes);
  return *row;
}

std::vector<ChunkRow> DeltasThatAloneNeed(Transaction& txn,
                                          std::string_view space,
                                          int64_t base) {
  std::vector<ChunkRow> deltas;
  if (LastHolder(txn, base) > kCollectorHolder) return deltas;
  for (const Digest& hash : DeltasOf(txn, base)) {
    const std::optional<ChunkRow> row = FindChunk(txn, space, hash);
    if (row && !row->damaged) deltas.push_back(*row);
  }
  return deltas;
}

std::string ReadInlineChunk(Transaction& txn, int64_t chunk) {
  return txn.Text("SELECT bytes FROM inline_chunks WHERE chunk = ?1", {chunk})
      .value_or("");
}

// "pack <> 0" lets a query use the index chunks_by_pack.
std::vector<ListedChunk> ChunksOfPack(Transaction& txn, int64_t pack) {
  std::vector<ListedChunk> chunks;
  txn.Each(
      "SELECT c.*, b.hash, b.size, b.checksum FROM chunks c "
      "LEFT JOIN deltas ON delta = c.id LEFT JOIN chunks b ON b.id = base "
      "WHERE c.pack = ?1 AND c.pack <> 0 ORDER BY c.pack_offset",
      {pack}, [&](const Row& row) {
        chunks.push_back(ListedChunk::From(row));
        if (row.Int(11) != 0) chunks.back().base = RefAt(row, 10);
      });
  return chunks;
}

std::vector<ListedChunk> ChunksAfter(Transaction& txn, int64_t id,
                                     int64_t last) {
  return txn.All<ListedChunk>(
      "SELECT * FROM chunks "
      "WHERE id > ?1 AND id <= ?2 ORDER BY id LIMIT ?3",
      {id, last, kMaxPageSize});
}

int64_t CountDamagedChunks(Transaction& txn) {
  return txn.IntOrZero("SELECT count(*) FROM chunks WHERE damaged = 1");
}

std::vector<CodecTotals> TotalsByCodec(Transaction& txn) {
  return txn.All<CodecTotals>(
      "SELECT codec, count(*), sum(size), sum(stored_size) FROM chunks "
      "GROUP BY codec");
}

std::optional<ChunkRow> HoldChunk(Transaction& txn, int64_t holder,
                                  std::string_view space, const Digest& hash) {
  std::optional<ChunkRow> row = FindChunk(txn, space, hash);
  if (!row || row->damaged) return std::nullopt;
  InsertHold(txn, holder, row->id);
  return row;
}

int64_t AddChunk(Transaction& txn, int64_t holder, std::string_view space,
                 const ChunkRef& ref, ChunkPlace place,
                 std::string_view bytes) {
  const std::optional<ChunkRow> old = FindChunk(txn, space, ref.hash);
  const int64_t id = old ? old->id : txn.NextId();
  InsertHold(txn, holder, id);
  if (old && !old->damaged) return 0;
  if (old) {
    // The id stays, so that the new copy heals every holder.
    DropCopy(txn, id, old->place.pack, old->stored_size);
    txn.Run("DELETE FROM chunks WHERE id = ?1", {id});
    ChunkTotals removed;
    if (old->base) ReleaseBase(txn, id, removed);
  }
  txn.Run("INSERT INTO chunks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?4, 0)",
          {id, space, ref.hash, ref.size, ref.checksum, kPlainCodec, place.pack,
           place.offset});
  if (place.pack == 0) {
    txn.Run("INSERT INTO inline_chunks VALUES (?1, ?2)", {id, Binary{bytes}});
  }
  AddLiveSize(txn, place.pack, ref.size);
  const int64_t replaced = old ? static_cast<int64_t>(old->stored_size) : 0;
  Charge(txn, space, {ref.size - replaced, old ? 0 : kChunkRecordBytes});
  return old ? ref.size - replaced : 0;
}

void MoveChunk(Transaction& txn, std::string_view space, const ChunkRow& row,
               const ChunkRow& to) {
  const bool same_base = row.base && to.base && row.base->hash == to.base->hash;
  std::optional<ChunkRow> base;
  if (to.base && !same_base) {
    base = FindChunk(txn, space, to.base->hash);
    if (!base || base->damaged || base->codec == kDeltaCodec ||
        base->id == row.id || IsBase(txn, row.id)) {
      return;
    }
  }
  if (txn.Change("UPDATE chunks SET pack = ?3, pack_offset = ?4, codec = ?5, "
                 "stored_size = ?6 WHERE id = ?1 AND pack = ?2",
                 {row.id, row.place.pack, to.place.pack, to.place.offset,
                  to.codec, to.stored_size}) != 1) {
    return;
  }
  const auto before = static_cast<int64_t>(row.stored_size);
  const auto after = static_cast<int64_t>(to.stored_size);
  DropCopy(txn, row.id, row.place.pack, before);
  AddLiveSize(txn, to.place.pack, after);
  if (after != before) Charge(txn, space, {after - before});
  ChunkTotals removed;
  if (row.base && !same_base) ReleaseBase(txn, row.id, removed);
  if (base) SetBase(txn, row.id, base->id);
}

void SetDamaged(Transaction& txn, const ChunkRow& row, bool damaged) {
  txn.Run("UPDATE chunks SET damaged = ?3 WHERE id = ?1 AND pack = ?2",
          {row.id, row.place.pack, damaged});
}

void MarkPackDamaged(Transaction& txn, int64_t pack) {
  txn.Run("UPDATE chunks SET damaged = 1 WHERE pack = ?1 AND pack <> 0",
          {pack});
}

void ReleaseChunk(Transaction& txn, int64_t holder, int64_t chunk,
                  ChunkTotals& removed) {
  RemoveHold(txn, holder, chunk);
  RemoveIfUnheld(txn, chunk, removed);
}

}  // namespace tensorkeep
