#include "tensorkeep/storage/catalog/tables/hold_table.h"

#include "tensorkeep/storage/catalog/tables/chain_sql.h"

namespace tensorkeep {

namespace {

auto ColumnsOfHold(const Hold& hold) {
  return std::tie(hold.holder, hold.chunk);
}

}  // namespace

void InsertHolds(Transaction& txn, std::span<const Hold> holds) {
  txn.RunForEach("INSERT INTO holds VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                 holds, ColumnsOfHold);
}

void RemoveHolds(Transaction& txn, std::span<const Hold> holds) {
  txn.RunForEach("DELETE FROM holds WHERE held_by = ?1 AND chunk = ?2", holds,
                 ColumnsOfHold);
}

std::optional<int64_t> LastHolder(Transaction& txn, int64_t chunk) {
  return txn.Int(
      "SELECT held_by FROM holds WHERE chunk = ?1 "
      "ORDER BY held_by DESC LIMIT 1",
      {chunk});
}

std::vector<int64_t> HoldersOf(Transaction& txn, int64_t chunk) {
  return txn.Ints("SELECT held_by FROM holds WHERE chunk = ?1", {chunk});
}

std::vector<Hold> SomeHoldsOf(Transaction& txn,
                              std::span<const int64_t> holders, int64_t limit) {
  std::vector<Hold> holds;
  txn.RunForEach(
      "SELECT chunk FROM holds WHERE held_by = ?1 ORDER BY chunk LIMIT ?2",
      holders, [&](int64_t holder) { return std::tuple(holder, limit); },
      {[&](size_t run, const Row& row) {
        holds.push_back({holders[run], row.Int(0)});
      }});
  txn.Wait();
  return holds;
}

std::vector<HeldChunk> HeldChunksAfter(Transaction& txn, int64_t holder,
                                       int64_t id, int64_t limit) {
  return txn.All<HeldChunk>(
      "SELECT chunk, (SELECT hash FROM chunks WHERE id = chunk) FROM holds "
      "WHERE held_by = ?1 AND chunk > ?2 ORDER BY chunk LIMIT ?3",
      {holder, id, limit});
}

void ForEachHeldChunk(
    Transaction& txn, int64_t holder,
    absl::FunctionRef<void(int64_t, const Digest&, bool)> visit) {
  txn.Each("SELECT c.id, c.hash, c.damaged + " TK_DAMAGED_BASES
           " FROM holds LEFT JOIN chunks c ON c.id = chunk" TK_JOIN_BASES
           "WHERE held_by = ?1",
           {holder}, [&](const Row& row) {
             visit(row.Int(0), row.Hash(1), row.Int(2) != 0);
           });
}

bool IsPackNeeded(Transaction& txn, int64_t pack, Micros time) {
  return txn.Exists(
      "SELECT 1 FROM chunks JOIN holds ON chunk = chunks.id "
      "WHERE pack = ?1 AND pack <> 0 "
      "AND held_by IN (SELECT id FROM versions WHERE ends > ?2) LIMIT 1",
      {pack, time});
}

void SetBases(Transaction& txn, std::span<const DeltaBase> bases) {
  txn.RunForEach(
      "INSERT INTO deltas VALUES (?1, ?2) ON CONFLICT DO NOTHING", bases,
      [](const DeltaBase& one) { return std::tie(one.delta, one.base); });
}

void ClearBases(Transaction& txn, std::span<const int64_t> deltas) {
  txn.RunForEach("DELETE FROM deltas WHERE delta = ?1", deltas, OneArg());
}

Pending<std::vector<std::optional<int64_t>>> AskForADeltaOf(
    Transaction& txn, std::span<const int64_t> chunks) {
  return txn.AskForEach<int64_t>(
      "SELECT delta FROM deltas WHERE base = ?1 ORDER BY delta LIMIT 1", chunks,
      OneArg());
}

std::vector<Digest> DeltasOf(Transaction& txn, int64_t base) {
  std::vector<Digest> hashes;
  txn.Each(
      "SELECT (SELECT hash FROM chunks WHERE id = delta) FROM deltas "
      "WHERE base = ?1 ORDER BY delta DESC",
      {base}, [&](const Row& row) { hashes.push_back(row.Hash(0)); });
  return hashes;
}

std::vector<KeptBase> KeptBasesAfter(Transaction& txn, int64_t id, int limit) {
  return txn.All<KeptBase>(
      "SELECT chunk, (SELECT namespace FROM chunks WHERE id = chunk) FROM "
      "holds "
      "WHERE held_by = ?1 AND chunk > ?2 ORDER BY chunk LIMIT ?3",
      {kCollectorHolder, id, limit});
}

int64_t SizeOfKeptBases(Transaction& txn) {
  return txn.IntOrZero(
      "SELECT sum((SELECT stored_size FROM chunks WHERE id = chunk)) "
      "FROM holds WHERE held_by = ?1",
      {kCollectorHolder});
}

// "held_by + 0" keeps the planner from looking holds up by their holder.
std::vector<DyingChunks> FindDyingChunks(Transaction& txn, Micros horizon) {
  return txn.All<DyingChunks>(R"sql(
      WITH RECURSIVE ended (id) AS (
        SELECT id FROM versions WHERE ends <= ?1 AND ends < 9223372036854775807
        UNION SELECT id FROM uploads WHERE committed = 0 AND expires <= ?1
        UNION SELECT ?2),
      below (top, id) AS (
        SELECT base, delta FROM deltas WHERE base IN (
          SELECT chunk FROM holds WHERE held_by IN (SELECT id FROM ended))
        UNION SELECT top, delta FROM below CROSS JOIN deltas WHERE base = id)
      SELECT pack, count(*), sum(stored_size), CASE WHEN c.id IN (
        SELECT top FROM below CROSS JOIN holds
        WHERE chunk = below.id AND held_by + 0 NOT IN (SELECT id FROM ended))
        THEN 1 ELSE 0 END AS is_base
      FROM chunks c
      WHERE c.id IN (
        SELECT chunk FROM holds WHERE held_by IN (SELECT id FROM ended))
      AND NOT EXISTS (
        SELECT 1 FROM holds
        WHERE chunk = c.id AND held_by + 0 NOT IN (SELECT id FROM ended))
      GROUP BY pack, is_base)sql",
                              {horizon, kCollectorHolder});
}

}  // namespace tensorkeep
