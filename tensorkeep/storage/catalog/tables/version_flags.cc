#include "tensorkeep/storage/catalog/tables/version_flags.h"

#include <string>

#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"

namespace tensorkeep {
namespace {

// The whole flag, or empty.
std::string BaseFlagOf(Transaction& txn, const VersionRow& version) {
  std::string flag;
  txn.Each("SELECT mark FROM version_marks WHERE model = ?1 AND number = ?2",
           {version.model, version.number}, [&](const Row& row) {
             if (row.View(0).starts_with(VersionFlag::kBase))
               flag = row.Text(0);
           });
  return flag;
}

}  // namespace

bool HasVersionFlag(Transaction& txn, std::string_view model, uint64_t number,
                    std::string_view flag) {
  return txn.Exists(
      "SELECT 1 FROM version_marks "
      "WHERE model = ?1 AND number = ?2 AND mark = ?3",
      {model, number, flag});
}

void SetVersionFlag(Transaction& txn, std::string_view model, uint64_t number,
                    std::string_view flag, bool on) {
  txn.Run(on ? "INSERT INTO version_marks SELECT model, number, ?3 "
               "FROM versions WHERE model = ?1 AND number = ?2 "
               "ON CONFLICT DO NOTHING"
             : "DELETE FROM version_marks "
               "WHERE model = ?1 AND number = ?2 AND mark = ?3",
          {model, number, flag});
}

void ClearVersionFlags(Transaction& txn, std::span<const VersionRow> versions) {
  txn.RunForEach("DELETE FROM version_marks WHERE model = ?1 AND number = ?2",
                 versions, [](const VersionRow& version) {
                   return std::tie(version.model, version.number);
                 });
}

int64_t CountDamagedManifests(Transaction& txn) {
  return txn.IntOrZero(
      "SELECT count(*) FROM version_marks m WHERE mark = ?1 "
      "AND (SELECT ends FROM versions WHERE model = m.model AND number = "
      "m.number) > ?2",
      {VersionFlag::kDamagedManifest, txn.now()});
}

int64_t NewestDamagedVersion(Transaction& txn, std::string_view model) {
  // Damage is rare, and only then are the model's versions read.
  if (!txn.Exists(
          "SELECT 1 FROM chunks WHERE damaged = 1 UNION ALL "
          "SELECT 1 FROM version_marks WHERE model = ?1 AND mark = ?2 LIMIT 1",
          {model, VersionFlag::kDamagedManifest})) {
    return 0;
  }
  return txn.IntOrZero(
      "WITH RECURSIVE hurt (chunk_id) AS (SELECT id FROM chunks WHERE damaged "
      "= 1 "
      "UNION SELECT delta FROM hurt CROSS JOIN deltas WHERE base = chunk_id) "
      "SELECT max(number) FROM versions "
      "WHERE model = ?1 AND deleted = 0 AND ends > ?2 AND ("
      "id IN (SELECT held_by FROM holds WHERE chunk IN ("
      "SELECT chunk_id FROM hurt)) "
      "OR number IN ("
      "SELECT number FROM version_marks WHERE model = ?1 AND mark = ?3))",
      {model, txn.now(), VersionFlag::kDamagedManifest});
}

void QueueForRecoding(Transaction& txn, const VersionRow& version,
                      const std::optional<VersionRow>& base) {
  if (!IsWorthRecoding(version)) return;
  SetVersionFlag(txn, version.model, version.number, VersionFlag::kToRecode,
                 true);
  if (!base) return;
  SetVersionFlag(txn, version.model, version.number,
                 std::string(VersionFlag::kBase) + base->ref(), true);
}

void QueueModelForRecoding(Transaction& txn, std::string_view model) {
  txn.Run(
      "INSERT INTO version_marks SELECT model, number, ?2 FROM versions "
      "WHERE model = ?1 AND size > ?3 ON CONFLICT DO NOTHING",
      {model, VersionFlag::kToRecode, kMaxInlineBytes});
  // Chunks that an earlier run has passed may be plain again.
  ClearVariable(txn, Variable::kRecodingDone);
}

void DequeueFromRecoding(Transaction& txn, const VersionRow& version) {
  for (const std::string& flag :
       {std::string(VersionFlag::kToRecode), BaseFlagOf(txn, version)}) {
    SetVersionFlag(txn, version.model, version.number, flag, false);
  }
}

int64_t CountQueuedForRecoding(Transaction& txn) {
  return txn.IntOrZero("SELECT count(*) FROM version_marks WHERE mark = ?1",
                       {VersionFlag::kToRecode});
}

std::optional<VersionRow> NextToRecode(Transaction& txn, const VersionRow& last,
                                       Micros time) {
  return txn.One<VersionRow>(
      "SELECT v.* FROM (SELECT model, number FROM version_marks m WHERE mark "
      "<= ?1 AND (mark, model, number) > (?1, ?2, ?3) "
      "AND (SELECT ends FROM versions WHERE model = m.model AND number = "
      "m.number) > ?4 ORDER BY mark, model, number LIMIT 1) AS queued "
      "LEFT JOIN versions v ON v.model = queued.model AND v.number = "
      "queued.number",
      {VersionFlag::kToRecode, last.model, last.number, time});
}

std::optional<VersionRow> NamedBaseOf(Transaction& txn,
                                      const VersionRow& version) {
  const std::string flag = BaseFlagOf(txn, version);
  if (flag.empty()) return std::nullopt;
  const auto base = Ref::Parse(flag.substr(VersionFlag::kBase.size()));
  return base.ok() ? FindUnended(txn, base->model, base->number) : std::nullopt;
}

}  // namespace tensorkeep
