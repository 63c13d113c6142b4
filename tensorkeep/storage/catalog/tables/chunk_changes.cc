#include "tensorkeep/storage/catalog/tables/chunk_changes.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/change_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"

namespace tensorkeep {
namespace {

// Adds up what copies of chunks take, so that each row of counts changes once.
class SizeChanges {
 public:
  void Add(std::string_view space, const ChunkRow& copy) {
    Count(space, copy, 1);
  }
  void Remove(std::string_view space, const ChunkRow& copy) {
    Count(space, copy, -1);
  }

  // In order of id, so that two writes cannot wait for each other's packs.
  void Save(Transaction& txn) const {
    for (const auto& [pack, bytes] : packs_) AddLiveSize(txn, pack, bytes);
    for (const auto& [space, change] : accounts_) Charge(txn, space, change);
  }

 private:
  void Count(std::string_view space, const ChunkRow& copy, int64_t sign) {
    const int64_t bytes = sign * static_cast<int64_t>(copy.stored_size);
    packs_[copy.place.pack] += bytes;
    Account& account = accounts_[std::string(space)];
    account.chunks += bytes;
    account.records += sign * kChunkRecordBytes;
  }

  std::map<int64_t, int64_t> packs_;
  std::map<std::string, Account> accounts_;
};

// Their holds stay.
void DeleteChunks(Transaction& txn, std::span<const ListedChunk> chunks) {
  std::vector<int64_t> all;
  std::vector<int64_t> inlined;
  std::vector<int64_t> deltas;
  SizeChanges sizes;
  for (const ListedChunk& chunk : chunks) {
    all.push_back(chunk.id);
    if (chunk.place.pack == 0) inlined.push_back(chunk.id);
    if (chunk.codec == kDeltaCodec) deltas.push_back(chunk.id);
    sizes.Remove(chunk.space, chunk);
  }
  txn.RunForEach("DELETE FROM chunks WHERE id = ?1", all, OneArg());
  txn.RunForEach("DELETE FROM inline_chunks WHERE chunk = ?1", inlined,
                 OneArg());
  ClearBases(txn, deltas);
  sizes.Save(txn);
}

// The chunks that a batch of moves touches, as the moves so far leave them.
class MovingChunks {
 public:
  MovingChunks(Transaction& txn, std::string_view space,
               std::span<const ChunkMove> moves) {
    std::vector<Digest> hashes;
    std::vector<int64_t> new_deltas;
    for (const auto& [from, to] : moves) {
      hashes.push_back(from.ref.hash);
      if (to.bases.empty()) continue;
      hashes.push_back(to.bases.front().ref.hash);
      new_deltas.push_back(from.id);
    }
    const Pending<FoundChunks> rows = AskForChunks(txn, space, hashes);
    const auto deltas = AskForADeltaOf(txn, new_deltas);
    for (const std::optional<ChunkRow>& row : *rows) {
      if (row) rows_[row->ref.hash] = *row;
    }
    for (size_t i = 0; i < new_deltas.size(); ++i) {
      if ((*deltas)[i]) bases_.insert(new_deltas[i]);
    }
  }

  // Null if it has moved or gone.
  ChunkRow* Find(const ChunkRow& from) {
    const auto found = rows_.find(from.ref.hash);
    const bool there = found != rows_.end() && found->second.id == from.id &&
                       found->second.place.pack == from.place.pack;
    return there ? &found->second : nullptr;
  }

  // Makes `base` that of `delta` if it may be, and returns its id. A chunk with
  // deltas of its own never goes deeper. So neither do they, and it cannot come
  // to lie under one of them.
  std::optional<int64_t> TakeBase(const ChunkRef& base, ChunkRow& delta) {
    const auto found = rows_.find(base.hash);
    if (found == rows_.end()) return std::nullopt;
    const ChunkRow& row = found->second;
    const size_t deepest =
        bases_.contains(delta.id) ? delta.bases.size() : kMaxDepth;
    if (row.damaged || row.id == delta.id || row.bases.size() >= deepest)
      return std::nullopt;
    bases_.insert(row.id);
    delta.bases = row.bases;
    delta.bases.insert(delta.bases.begin(), {row.ref, row.stored_size});
    return row.id;
  }

 private:
  absl::flat_hash_map<Digest, ChunkRow> rows_;
  absl::flat_hash_set<int64_t> bases_;
};

}  // namespace

FoundChunks HoldSoundChunks(Transaction& txn, int64_t holder,
                            std::string_view space,
                            std::span<const Digest> hashes) {
  FoundChunks rows = std::move(*AskForChunks(txn, space, hashes));
  std::vector<Hold> holds;
  for (std::optional<ChunkRow>& row : rows) {
    if (row && row->damaged) row.reset();
    if (row) holds.push_back({holder, row->id});
  }
  InsertHolds(txn, holds);
  return rows;
}

AddedChunks AddChunks(Transaction& txn, std::string_view space,
                      std::span<const NewChunk> chunks) {
  std::vector<Digest> hashes(chunks.size());
  std::ranges::transform(chunks, hashes.begin(),
                         [](const NewChunk& chunk) { return chunk.ref.hash; });
  const Pending<FoundChunks> stored = AskForChunks(txn, space, hashes);
  const Pending<std::vector<int64_t>> new_ids = txn.AskForIds(chunks.size());

  absl::flat_hash_map<Digest, int64_t> ids;
  std::vector<Hold> holds;
  std::vector<ListedChunk> damaged;
  std::vector<ChunkRow> rows;
  std::vector<std::string_view> bytes;
  std::vector<SizedSubject> inlined;
  AddedChunks added;
  for (size_t i = 0; i < chunks.size(); ++i) {
    const NewChunk& chunk = chunks[i];
    const std::optional<ChunkRow>& old = (*stored)[i];
    // A damaged chunk keeps its id, so that the new copy heals every holder.
    const auto [id, first] =
        ids.try_emplace(chunk.ref.hash, old ? old->id : (*new_ids)[i]);
    holds.push_back({chunk.holder, id->second});
    added.all_new = added.all_new && !old;
    if (!first || (old && !old->damaged)) continue;
    if (old) {
      damaged.push_back({*old, std::string(space)});
      added.growth += chunk.ref.size - static_cast<int64_t>(old->stored_size);
    }
    rows.push_back({.id = id->second,
                    .ref = chunk.ref,
                    .place = chunk.place,
                    .stored_size = chunk.ref.size});
    bytes.push_back(chunk.bytes);
    if (chunk.place.pack == 0)
      inlined.push_back(
          {{.kind = Subject::Kind::kInlineChunk, .number = id->second},
           chunk.ref.size});
  }
  InsertHolds(txn, holds);

  DeleteChunks(txn, damaged);
  InsertChunks(txn, space, rows, [&](size_t i) { return bytes[i]; });

  NoteChanges(txn, inlined);
  return added;
}

void InsertChunks(Transaction& txn, std::string_view space,
                  std::span<const ChunkRow> rows,
                  absl::FunctionRef<std::string_view(size_t)> bytes_of) {
  txn.RunForEach(
      "INSERT INTO chunks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
      rows, [&](const ChunkRow& row) {
        return std::tie(row.id, space, row.ref.hash, row.ref.size,
                        row.ref.checksum, row.codec, row.place.pack,
                        row.place.offset, row.stored_size, row.damaged);
      });
  std::vector<size_t> inlined;
  SizeChanges sizes;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].place.pack == 0) inlined.push_back(i);
    sizes.Add(space, rows[i]);
  }
  txn.RunForEach(
      "INSERT INTO inline_chunks VALUES (?1, ?2)", inlined,
      [&](size_t i) { return std::tuple(rows[i].id, Binary{bytes_of(i)}); });
  sizes.Save(txn);
}

void MoveChunks(Transaction& txn, std::string_view space,
                std::span<const ChunkMove> moves) {
  MovingChunks chunks(txn, space, moves);
  std::vector<ChunkRow> moved;
  std::vector<int64_t> left_catalog;
  std::vector<int64_t> left_base;
  std::vector<DeltaBase> new_bases;
  SizeChanges sizes;
  for (const auto& [from, to] : moves) {
    ChunkRow* const row = chunks.Find(from);
    if (row == nullptr) continue;
    const std::optional<ChunkRef> old_base = from.base();
    const std::optional<ChunkRef> base = to.base();
    const bool same_base = old_base && base && old_base->hash == base->hash;
    if (base && !same_base) {
      const std::optional<int64_t> id = chunks.TakeBase(*base, *row);
      if (!id) continue;
      new_bases.push_back({from.id, *id});
    }
    if (!base) row->bases.clear();
    if (old_base && !same_base) left_base.push_back(from.id);
    if (from.place.pack == 0) left_catalog.push_back(from.id);
    sizes.Remove(space, *row);
    row->place = to.place;
    row->codec = to.codec;
    row->stored_size = to.stored_size;
    sizes.Add(space, *row);
    moved.push_back(*row);
  }
  txn.RunForEach(
      "UPDATE chunks SET pack = ?2, pack_offset = ?3, codec = ?4, stored_size "
      "= ?5 WHERE id = ?1",
      moved, [](const ChunkRow& row) {
        return std::tie(row.id, row.place.pack, row.place.offset, row.codec,
                        row.stored_size);
      });
  txn.RunForEach("DELETE FROM inline_chunks WHERE chunk = ?1", left_catalog,
                 OneArg());
  ClearBases(txn, left_base);
  SetBases(txn, new_bases);
  sizes.Save(txn);
}

void ReleaseHolds(Transaction& txn, std::span<const Hold> holds,
                  ChunkTotals& removed) {
  RemoveHolds(txn, holds);
  std::vector<int64_t> ids(holds.size());
  std::ranges::transform(holds, ids.begin(), &Hold::chunk);
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());

  const auto unheld = txn.AskForEach<ListedChunk>(
      "SELECT * FROM chunks WHERE id = ?1 AND (SELECT max(held_by) FROM holds "
      "WHERE chunk = ?1) IS NULL",
      ids, OneArg());
  const auto deltas = AskForADeltaOf(txn, ids);
  std::vector<Hold> kept_bases;
  std::vector<ListedChunk> gone;
  for (size_t i = 0; i < ids.size(); ++i) {
    std::optional<ListedChunk>& chunk = (*unheld)[i];
    if (chunk && (*deltas)[i]) {
      kept_bases.push_back({kCollectorHolder, ids[i]});
    } else if (chunk) {
      ++removed.count;
      removed.size += chunk->stored_size;
      gone.push_back(*std::move(chunk));
    }
  }
  InsertHolds(txn, kept_bases);
  DeleteChunks(txn, gone);
}

}  // namespace tensorkeep
