// The parameters of a CrossCheck are the page's size, and the model, tag and
// number of the last row. Other tables are reached by subqueries that give one
// value. For a join or an EXISTS, PostgreSQL may read a whole table per page.

#include "tensorkeep/storage/catalog/tables/cross_checks.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/model/scope.h"

namespace tensorkeep {
namespace {

// For passes that read many rows of another table for each of their own.
constexpr int kFewRows = 16;

constexpr CrossCheck kDamageChecks[] = {
    // Collection moves the end of an expired version to 0. Recovery leaves a
    // version so too, with no manifest, to keep its number.
    {"version {0}@{2}", R"sql(
     SELECT model, '', number, CASE
       WHEN number > coalesce(
         (SELECT last_number FROM models WHERE name = v.model), 0)
         THEN 'has a number that would be given out again'
       WHEN deleted <> 0 OR ends = expires THEN ''
       WHEN ends <> 0 OR (expires = 9223372036854775807 AND
         (SELECT 1 FROM manifest_pages WHERE version = v.id LIMIT 1) = 1)
         THEN 'has an end that neither a deletion nor its time to live gave it'
       ELSE '' END
     FROM versions v WHERE (model, number) > (?2, ?4)
     ORDER BY model, number LIMIT ?1)sql"},

    {"tag {0}:{1}", R"sql(
     SELECT model, name, 0, CASE
       WHEN (SELECT 1 FROM versions
         WHERE model = t.model AND number = t.number) IS NULL
         THEN 'is on a version that does not exist'
       WHEN number <> (SELECT to_number FROM tag_moves
         WHERE model = t.model AND name = t.name ORDER BY id DESC LIMIT 1)
         THEN 'is not where its last move left it'
       ELSE '' END
     FROM tags t WHERE (model, name) > (?2, ?3)
     ORDER BY model, name LIMIT ?1)sql"},

    // A tag can leave a version that is hidden with no move that stays on
    // record. So the version must be one that has never been hidden.
    {"tag {0}:{1}", R"sql(
     SELECT model, name, id, CASE
       WHEN undoable <> 1 THEN ''
       WHEN (SELECT 1 FROM tags WHERE model = m.model AND name = m.name) = 1
         THEN ''
       WHEN (SELECT 1 FROM tag_moves WHERE model = m.model AND name = m.name
         AND id > m.id ORDER BY id LIMIT 1) = 1 THEN ''
       WHEN (SELECT 1 FROM version_marks WHERE model = m.model
         AND number = m.to_number AND mark = 'restored') = 1 THEN ''
       WHEN (SELECT ends FROM versions WHERE model = m.model
         AND number = m.to_number) = 9223372036854775807
         THEN 'is gone, though its last move left it on a live version'
       ELSE '' END
     FROM tag_moves m WHERE (model, name, id) > (?2, ?3, ?4)
     ORDER BY model, name, id LIMIT ?1)sql"},

    {"the pin of {0}@{2}", R"sql(
     SELECT model, '', number, CASE WHEN
       (SELECT 1 FROM versions WHERE model = p.model AND number = p.number) = 1
       THEN '' ELSE 'is on a version that does not exist' END
     FROM pins p WHERE (model, number) > (?2, ?4)
     ORDER BY model, number LIMIT ?1)sql"},

    // One that is marked as damaged waits to be pushed again.
    {"chunk {2}", R"sql(
     SELECT '', '', id, CASE
       WHEN codec <> 2 OR damaged <> 0 THEN ''
       WHEN 1 = (SELECT count(*) FROM deltas WHERE delta = c.id AND
         c.namespace = (SELECT namespace FROM chunks WHERE id = base)) THEN ''
       ELSE 'is a delta that has lost track of its base' END
     FROM chunks c WHERE id > ?4 ORDER BY id LIMIT ?1)sql"},
};

constexpr CrossCheck kLeakChecks[] = {
    {"chunk {2}", R"sql(
     SELECT '', '', id, CASE
       WHEN (SELECT 1 FROM holds WHERE chunk = c.id LIMIT 1) IS NULL
         THEN 'has no holder'
       WHEN codec <> 2 AND
         (SELECT 1 FROM deltas WHERE delta = c.id LIMIT 1) = 1
         THEN 'keeps a base, though it is no delta'
       ELSE '' END
     FROM chunks c WHERE id > ?4 ORDER BY id LIMIT ?1)sql"},

    {"inline chunk {2}", R"sql(
     SELECT '', '', chunk, CASE
       WHEN (SELECT pack FROM chunks WHERE id = i.chunk) = 0
       THEN '' ELSE 'is not in use' END
     FROM inline_chunks i WHERE chunk > ?4 ORDER BY chunk LIMIT ?1)sql"},

    {"pack {2}", R"sql(
     SELECT '', '', id, CASE
       WHEN live_size = (SELECT coalesce(sum(stored_size), 0) FROM chunks
         WHERE pack = p.id AND pack <> 0)
       THEN '' ELSE 'counts other live bytes than its chunks have' END
     FROM packs p WHERE id > ?4 ORDER BY id LIMIT ?1)sql",
     kFewRows},

    {"upload {2}", R"sql(
     SELECT '', '', upload, CASE
       WHEN (SELECT 1 FROM uploads WHERE id = p.upload) = 1
       THEN '' ELSE 'is gone, but its parts are not' END
     FROM parts p WHERE upload > ?4 ORDER BY upload LIMIT ?1)sql"},

    {"upload {2}", R"sql(
     SELECT '', '', upload, CASE
       WHEN (SELECT 1 FROM uploads WHERE id = p.upload) = 1
       THEN '' ELSE 'is gone, but its pieces are not' END
     FROM pieces p WHERE upload > ?4 ORDER BY upload LIMIT ?1)sql"},
};

}  // namespace

std::span<const CrossCheck> ChecksForDamage() { return kDamageChecks; }

std::span<const CrossCheck> ChecksForLeaks() { return kLeakChecks; }

std::vector<VersionRow> AnyVersionsAfter(Transaction& txn,
                                         const VersionRow& last) {
  return txn.All<VersionRow>(
      "SELECT * FROM versions WHERE (model, number) > (?1, ?2) "
      "ORDER BY model, number LIMIT ?3",
      {last.model, last.number, kMaxPageSize});
}

std::vector<int64_t> ManifestIdsAfter(Transaction& txn, int64_t id) {
  return txn.Ints(
      "SELECT version FROM manifest_pages WHERE version > ?1 "
      "ORDER BY version LIMIT ?2",
      {id, kMaxPageSize});
}

std::vector<int64_t> HoldersAfter(Transaction& txn, int64_t id) {
  return txn.Ints(
      "SELECT held_by FROM holds WHERE held_by > ?1 ORDER BY held_by LIMIT ?2",
      {id, kMaxPageSize});
}

std::vector<int64_t> IdsWithoutOwner(Transaction& txn,
                                     const std::vector<int64_t>& ids) {
  const auto in_doubt = txn.AskForEach<int64_t>(
      "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM uploads WHERE id = ?1) "
      "AND (EXISTS (SELECT 1 FROM manifest_pages WHERE version = ?1) "
      "OR EXISTS (SELECT 1 FROM holds WHERE held_by = ?1))",
      ids, [](int64_t id) { return std::tuple(id); });
  std::vector<int64_t> orphans;
  for (size_t i = 0; i < ids.size(); ++i) {
    if ((*in_doubt)[i]) orphans.push_back(ids[i]);
  }
  if (orphans.empty()) return orphans;
  const std::vector<int64_t> found =
      txn.Ints("SELECT id FROM versions WHERE id BETWEEN ?1 AND ?2",
               {orphans.front(), orphans.back()});
  const absl::flat_hash_set<int64_t> versions(found.begin(), found.end());
  std::erase_if(orphans, [&](int64_t id) { return versions.contains(id); });
  return orphans;
}

size_t CountUnheldChunks(Transaction& txn, const VersionRow& version,
                         std::span<const Digest> hashes) {
  const std::string_view space = NamespaceOf(version.model);
  const auto held = txn.AskForEach<int64_t>(
      "SELECT 1 FROM holds WHERE held_by = ?1 AND chunk = "
      "(SELECT id FROM chunks WHERE namespace = ?2 AND hash = ?3)",
      hashes,
      [&](const Digest& hash) { return std::tuple(version.id, space, hash); });
  const size_t unheld =
      std::ranges::count_if(*held, [](const auto& hold) { return !hold; });
  return unheld > 0 && FindUnended(txn, version.model, version.number) ? unheld
                                                                       : 0;
}

std::vector<std::string> AccountsAfter(Transaction& txn,
                                       std::string_view space) {
  return txn.All<std::string>(
      "SELECT namespace FROM accounts WHERE namespace > ?1 "
      "ORDER BY namespace LIMIT ?2",
      {space, kMaxPageSize});
}

Account DriftOfAccount(Transaction& txn, const std::string& space) {
  // Each row is a term of the sum.
  Account drift;
  txn.Each(
      "SELECT sum(stored_size), count(*) * ?4, 0 FROM chunks "
      "WHERE namespace = ?1 UNION ALL "
      "SELECT 0, sum(?5 + (SELECT coalesce(sum(length(bytes)), 0) "
      "FROM manifest_pages WHERE version = v.id)), 0 FROM versions v "
      "WHERE model >= ?2 AND model < ?3 UNION ALL "
      "SELECT 0, sum(length(bytes)), 0 FROM annotations "
      "WHERE model >= ?2 AND model < ?3 UNION ALL "
      "SELECT 0, count(*) * ?6, 0 FROM labels "
      "WHERE model >= ?2 AND model < ?3 UNION ALL "
      "SELECT 0, sum(record_size), sum(excused_size) FROM upload_charges "
      "WHERE namespace = ?1 UNION ALL "
      "SELECT -chunk_size, -record_size, -excused_size FROM accounts "
      "WHERE namespace = ?1",
      {space, space + '/', PastNamespace(space), kChunkRecordBytes,
       kVersionRecordBytes, kLabelRecordBytes},
      [&](const Row& row) {
        drift.chunks += row.Int(0);
        drift.records += row.Int(1);
        drift.excused += row.Int(2);
      });
  return drift;
}

}  // namespace tensorkeep
