#include "tensorkeep/storage/catalog/tables/pack_table.h"

#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

ReviewedPack CompareWithChunks(Transaction& txn, const PackRow& stored) {
  ReviewedPack pack{stored};
  txn.Each(
      "SELECT count(*), sum(stored_size) FROM chunks "
      "WHERE pack = ?1 AND pack <> 0",
      {pack.id}, [&](const Row& row) {
        pack.chunk_count = row.Int(0);
        pack.named_size = row.Int(1);
      });
  if (pack.chunk_count > 0) {
    pack.state = "sealed";
  } else if (pack.state != "sealed" && pack.state != "retired") {
    pack.state = "pending";  // Its writer may still be at work.
  }
  // A count is lowered only if it is impossible, and so is itself the damage.
  if (pack.live_size < pack.named_size || pack.live_size > pack.chunk_size) {
    pack.live_size = pack.named_size;
  }
  pack.corrected =
      pack.state != stored.state || pack.live_size != stored.live_size;
  return pack;
}

}  // namespace

PackRow PackRow::From(const Row& row) {
  return {row.Int(0),  row.Text(1), row.Text(2), row.Int(3),
          row.Uint(4), row.Int(5),  row.Int(6)};
}

std::optional<PackRow> FindPack(Transaction& txn, int64_t id) {
  return txn.One<PackRow>("SELECT * FROM packs WHERE id = ?1", {id});
}

std::string NameOfPack(Transaction& txn, int64_t id) {
  return txn.Text("SELECT name FROM packs WHERE id = ?1", {id}).value_or("");
}

std::vector<PackRow> PacksAfter(Transaction& txn, uint64_t id, int64_t limit) {
  return txn.All<PackRow>(
      "SELECT * FROM packs WHERE id > ?1 ORDER BY id LIMIT ?2", {id, limit});
}

std::vector<PackRow> AllPacks(Transaction& txn) {
  return txn.All<PackRow>("SELECT * FROM packs");
}

bool HasChunks(Transaction& txn, int64_t pack) {
  return txn.Exists(
      "SELECT 1 FROM chunks WHERE pack = ?1 AND pack <> 0 LIMIT 1", {pack});
}

std::pair<uint64_t, uint64_t> TotalsOfPacks(Transaction& txn) {
  std::pair<uint64_t, uint64_t> totals;
  txn.Each("SELECT count(*), sum(size) FROM packs WHERE size > 0", {},
           [&](const Row& row) { totals = {row.Uint(0), row.Uint(1)}; });
  return totals;
}

void InsertPackRows(Transaction& txn, std::span<const PackRow> packs) {
  txn.RunForEach("INSERT INTO packs VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0)", packs,
                 [](const PackRow& pack) {
                   return std::tie(pack.id, pack.name, pack.state,
                                   pack.deadline, pack.size, pack.chunk_size);
                 });
}

Pending<int64_t> AskToSealPack(Transaction& txn, int64_t id, uint64_t size,
                               uint64_t chunk_size) {
  return txn.AskToChange(
      "UPDATE packs SET state = 'sealed', size = ?2, chunk_size = ?3 WHERE id "
      "= ?1 AND state = 'pending'",
      {id, size, chunk_size});
}

bool RetireAbandonedPack(Transaction& txn, int64_t id) {
  return !HasChunks(txn, id) &&
         txn.Change(
             "UPDATE packs SET state = 'retired', deadline = 0 "
             "WHERE id = ?1 AND state = 'pending'",
             {id}) == 1;
}

void AddLiveSize(Transaction& txn, int64_t pack, int64_t bytes) {
  if (pack == 0 || bytes == 0) return;
  txn.Run("UPDATE packs SET live_size = live_size + ?2 WHERE id = ?1",
          {pack, bytes});
}

void SaveStatesOfPacks(Transaction& txn, std::span<const PackRow> packs) {
  txn.RunForEach("UPDATE packs SET state = ?2, deadline = ?3 WHERE id = ?1",
                 packs, [](const PackRow& pack) {
                   return std::tie(pack.id, pack.state, pack.deadline);
                 });
}

void RenamePack(Transaction& txn, int64_t id, std::string_view name) {
  txn.Run("UPDATE packs SET name = ?2 WHERE id = ?1", {id, name});
}

void EndPendingLeases(Transaction& txn) {
  txn.Run("UPDATE packs SET deadline = 0 WHERE state = 'pending'");
}

int64_t RemovePackRow(Transaction& txn, int64_t id) {
  return txn.IntOrZero("DELETE FROM packs WHERE id = ?1 RETURNING size", {id});
}

void RemoveRowsOfDeadPacks(Transaction& txn) {
  txn.Run(
      "DELETE FROM packs WHERE live_size = 0 AND NOT EXISTS "
      "(SELECT 1 FROM chunks WHERE pack = packs.id AND pack <> 0)");
}

bool ReviewedPack::IsWorthRepacking(int dead_percent) const {
  // In floating point, since a damaged size could overflow.
  const auto whole = static_cast<double>(chunk_size);
  return live_size > 0 && live_size < chunk_size && !in_doubt() &&
         (whole - static_cast<double>(live_size)) * 100 >= whole * dead_percent;
}

std::optional<std::string> ReviewedPack::Notice() const {
  if (!corrected && !in_doubt()) return std::nullopt;
  return fmt::format(
      "the catalog's row for pack {} disagrees with its chunks, so {}. Run "
      "`tensorkeep verify`, and check the catalog's disk",
      Printable(name),
      in_doubt() ? "the pack is kept" : "collection corrects the row");
}

std::vector<ReviewedPack> ReviewPacks(Transaction& txn, int dead_percent) {
  std::vector<ReviewedPack> packs;
  for (const PackRow& row : txn.All<PackRow>(
           "SELECT * FROM packs WHERE state <> 'sealed' OR live_size <= 0 OR "
           "live_size > chunk_size OR (live_size < chunk_size AND "
           "live_size * 100.0 <= chunk_size * 1.0 * ?1) ORDER BY id",
           {100 - dead_percent})) {
    packs.push_back(CompareWithChunks(txn, row));
  }
  return packs;
}

std::optional<ReviewedPack> ReviewPack(Transaction& txn, int64_t id) {
  const std::optional<PackRow> row = FindPack(txn, id);
  return row ? std::optional(CompareWithChunks(txn, *row)) : std::nullopt;
}

void CorrectPack(Transaction& txn, int64_t id) {
  if (const std::optional<ReviewedPack> pack = ReviewPack(txn, id)) {
    txn.Run("UPDATE packs SET state = ?2, live_size = ?3 WHERE id = ?1",
            {id, pack->state, pack->live_size});
  }
}

std::vector<PackRow> RetireDeadPacks(Transaction& txn, Micros horizon,
                                     absl::Duration grace) {
  txn.Run(
      "UPDATE packs SET state = 'retired', deadline = ?1 "
      "WHERE state = 'sealed' AND live_size = 0 AND NOT EXISTS "
      "(SELECT 1 FROM chunks WHERE pack = packs.id AND pack <> 0)",
      {After(horizon, grace)});
  txn.Run(
      "UPDATE packs SET state = 'retired' "
      "WHERE state = 'pending' AND deadline <= ?1",
      {horizon});
  return txn.All<PackRow>(
      "SELECT * FROM packs "
      "WHERE state = 'retired' AND live_size = 0 AND NOT EXISTS "
      "(SELECT 1 FROM chunks WHERE pack = packs.id AND pack <> 0)");
}

std::vector<int64_t> PacksWithoutRow(Transaction& txn) {
  return txn.Ints(
      "SELECT pack FROM (SELECT DISTINCT pack FROM chunks WHERE pack <> 0) "
      "AS named WHERE NOT EXISTS (SELECT 1 FROM packs WHERE id = named.pack)");
}

}  // namespace tensorkeep
