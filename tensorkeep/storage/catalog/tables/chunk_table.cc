#include "tensorkeep/storage/catalog/tables/chunk_table.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/chain_sql.h"
#include "tensorkeep/storage/model/paging.h"

namespace tensorkeep {
namespace {

constexpr int kChunkColumns = 10;
constexpr int kBaseColumns = 4;
// Those that ChunkRow::From reads.
constexpr int kChainColumns = kChunkColumns + 1 + kMaxDepth * kBaseColumns;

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

// From the TK_BASE_COLUMNS in that range.
std::vector<BaseChunk> BasesAt(const Row& row, int column, int end) {
  std::vector<BaseChunk> bases;
  for (; column < end && row.Int(column + 1) != 0; column += kBaseColumns)
    bases.push_back({RefAt(row, column), row.Uint(column + 3)});
  return bases;
}

}  // namespace

ListedChunk ListedChunk::From(const Row& row) {
  return {ChunkFrom(row), row.Text(1)};
}

ChunkRow ChunkRow::From(const Row& row) {
  ChunkRow chunk = ChunkFrom(row);
  chunk.damaged = chunk.damaged || row.Int(kChunkColumns) != 0;
  chunk.bases = BasesAt(row, kChunkColumns + 1, kChainColumns);
  return chunk;
}

std::optional<ChunkRow> FindChunk(Transaction& txn, std::string_view space,
                                  const Digest& hash) {
  return AskForChunks(txn, space, {&hash, 1})->front();
}

Pending<FoundChunks> AskForChunks(Transaction& txn, std::string_view space,
                                  std::span<const Digest> hashes) {
  return txn.AskForEach<ChunkRow>(
      "SELECT c.*, " TK_DAMAGED_BASES TK_BASES_COLUMNS
      " FROM chunks c" TK_JOIN_BASES "WHERE c.namespace = ?1 AND c.hash = ?2",
      hashes, [&](const Digest& hash) { return std::tie(space, hash); });
}

std::vector<Location> LocateChunks(Transaction& txn, std::string_view space,
                                   std::span<const Digest> hashes,
                                   size_t max_inline_bytes) {
  std::vector<std::optional<LocatedChunk>> found(hashes.size());
  txn.RunForEach(
      "SELECT c.*, " TK_DAMAGED_BASES TK_BASES_COLUMNS
      ", (SELECT name FROM packs WHERE c.pack <> 0 AND id = c.pack), "
      "(SELECT bytes FROM inline_chunks WHERE c.pack = 0 AND c.size <= ?3 AND "
      "chunk = c.id) FROM chunks c" TK_JOIN_BASES
      "WHERE c.namespace = ?1 AND c.hash = ?2",
      hashes,
      [&](const Digest& hash) {
        return std::tie(space, hash, max_inline_bytes);
      },
      {[&](size_t run, const Row& row) {
        found[run] = {ChunkRow::From(row), row.Text(kChainColumns),
                      row.Text(kChainColumns + 1)};
      }});
  txn.Wait();

  const auto check = [&](size_t i) -> Location {
    if (!found[i])
      return Error(Reason::kChunkNotFound, "chunk {} is not in the catalog",
                   hashes[i].ToString());
    ChunkRow& row = found[i]->row;
    TK_RETURN_IF_ERROR(MakeReadable(row));
    if (row.place.pack == 0 &&
        std::min<size_t>(row.ref.size, kMaxChunkBytes) > max_inline_bytes) {
      return MakeError(Reason::kLimitExceeded, "the chunk is too large");
    }
    return *std::move(found[i]);
  };
  std::vector<Location> locations;
  locations.reserve(hashes.size());
  for (size_t i = 0; i < hashes.size(); ++i) locations.push_back(check(i));
  return locations;
}

absl::Status MakeReadable(ChunkRow& row) {
  if (!IsKnownCodec(row.codec)) {
    return Error(
        Reason::kNewerFormat,
        "chunk {} has codec {}, which this server does not know; upgrade it",
        row.ref.hash.ToString(), row.codec);
  }
  // No form is larger than the plain one. A flipped bit must not claim a GiB.
  row.stored_size = std::clamp<uint64_t>(row.stored_size, 1, kMaxChunkBytes);
  return absl::OkStatus();
}

std::vector<ChunkRow> SoundDeltasOf(Transaction& txn, std::string_view space,
                                    int64_t base) {
  std::vector<ChunkRow> deltas;
  const Pending<FoundChunks> rows =
      AskForChunks(txn, space, DeltasOf(txn, base));
  for (const std::optional<ChunkRow>& row : *rows) {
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
      "SELECT c.*" TK_BASE_COLUMNS("b1") " FROM chunks c" TK_JOIN_BASE(
          "b1", "c") "WHERE c.pack = ?1 AND c.pack <> 0 ORDER BY c.pack_offset",
      {pack}, [&](const Row& row) {
        chunks.push_back(ListedChunk::From(row));
        chunks.back().bases =
            BasesAt(row, kChunkColumns, kChunkColumns + kBaseColumns);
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

void SetDamaged(Transaction& txn, const ChunkRow& row, bool damaged) {
  txn.Run("UPDATE chunks SET damaged = ?3 WHERE id = ?1 AND pack = ?2",
          {row.id, row.place.pack, damaged});
}

void MarkPackDamaged(Transaction& txn, int64_t pack) {
  txn.Run("UPDATE chunks SET damaged = 1 WHERE pack = ?1 AND pack <> 0",
          {pack});
}

}  // namespace tensorkeep
