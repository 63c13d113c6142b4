#include "tensorkeep/storage/catalog/tables/version_table.h"

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/model/paging.h"

namespace tensorkeep {
namespace {

constexpr size_t kManifestPageBytes = kMiB;

std::optional<VersionRow> Lookup(Transaction& txn, const Ref& ref,
                                 bool deleted) {
  if (ref.number != 0) {
    std::optional<VersionRow> found = txn.One<VersionRow>(
        "SELECT * FROM versions "
        "WHERE model = ?1 AND deleted = ?2 AND ends > ?3 AND number = ?4",
        {ref.model, deleted, txn.now(), ref.number});
    if (found && ref.digest && found->digest != *ref.digest) found.reset();
    return found;
  }
  if (ref.digest) {
    return txn.One<VersionRow>(
        "SELECT * FROM versions "
        "WHERE model = ?1 AND deleted = ?2 AND ends > ?3 AND number IN "
        "(SELECT number FROM versions WHERE model = ?1 AND digest = ?4) "
        "ORDER BY number DESC LIMIT 1",
        {ref.model, deleted, txn.now(), *ref.digest});
  }
  if (!ref.tag.empty()) {
    return txn.One<VersionRow>(
        "SELECT * FROM versions "
        "WHERE model = ?1 AND deleted = ?2 AND ends > ?3 "
        "AND number = (SELECT number FROM tags WHERE model = ?1 AND name = ?4)",
        {ref.model, deleted, txn.now(), ref.tag});
  }
  // The inner query has an index that leaves out the deleted.
  return txn.One<VersionRow>(
      "SELECT * FROM versions WHERE model = ?1 AND number = (SELECT number "
      "FROM versions WHERE model = ?1 AND deleted = ?2 AND ends > ?3 "
      "ORDER BY number DESC LIMIT 1)",
      {ref.model, deleted, txn.now()});
}

}  // namespace

VersionRow VersionRow::From(const Row& row) {
  return {row.Text(0), row.Uint(1), row.Int(2),      row.Hash(3),
          row.Int(4),  row.Int(5),  row.Int(6) != 0, row.Int(7),
          row.Uint(8), row.Uint(9), row.Uint(10)};
}

std::string VersionRow::ref() const {
  return fmt::format("{}@{}", model, number);
}

v1::Version VersionRow::ToProto() const {
  v1::Version out;
  out.set_model(model);
  out.set_number(number);
  out.set_ref(ref());
  out.set_digest(digest.ToString());
  tensorkeep::ToProto(absl::FromUnixMicros(created), out.mutable_create_time());
  if (expires != kNever) {
    tensorkeep::ToProto(absl::FromUnixMicros(expires),
                        out.mutable_expire_time());
  }
  if (deleted) {
    tensorkeep::ToProto(absl::FromUnixMicros(ends), out.mutable_purge_time());
  }
  out.set_blob_count(blob_count);
  out.set_file_count(file_count);
  out.set_size(size);
  return out;
}

std::optional<int64_t> LastNumberOf(Transaction& txn, std::string_view model) {
  return txn.Int("SELECT last_number FROM models WHERE name = ?1", {model});
}

std::optional<std::string> FirstModelFrom(Transaction& txn,
                                          std::string_view name) {
  return txn.Text(
      "SELECT name FROM models WHERE name >= ?1 ORDER BY name LIMIT 1", {name});
}

void TouchModel(Transaction& txn, std::string_view model) {
  txn.Run("UPDATE models SET last_number = last_number WHERE name = ?1",
          {model});
}

absl::StatusOr<VersionRow> FindVersion(Transaction& txn, const Ref& ref,
                                       VersionState state) {
  const bool deleted = state == VersionState::kDeleted;
  if (auto row = Lookup(txn, ref, deleted)) return *std::move(row);
  // The number alone says which version is meant, and is easier to read.
  const Ref numbered{.model = ref.model, .number = ref.number};
  const std::string name = Quote((ref.number != 0 ? numbered : ref).ToString());
  if (deleted) {
    return Error(Reason::kVersionNotFound,
                 "{} is not a deleted version that can still be restored",
                 name);
  }
  const Reason reason =
      ref.tag.empty() ? Reason::kVersionNotFound : Reason::kTagNotFound;
  if (const auto row = Lookup(txn, ref, /*deleted=*/true)) {
    return Error(reason, "{} was deleted; {} can still be restored", name,
                 Quote(row->ref()));
  }
  if (ref.number != 0 && Lookup(txn, numbered, /*deleted=*/false)) {
    return Error(reason,
                 "{} has another digest than was asked for: its number was "
                 "given out again, as after a restore from a backup",
                 name);
  }
  return Error(
      reason, "{} {} not found",
      ref.names_a_version() ? "version" : (ref.tag.empty() ? "model" : "tag"),
      name);
}

std::optional<VersionRow> FindUnended(Transaction& txn, std::string_view model,
                                      uint64_t number) {
  return txn.One<VersionRow>(
      "SELECT * FROM versions WHERE model = ?1 AND number = ?2 AND ends > ?3",
      {model, number, txn.now()});
}

std::optional<VersionRow> VersionBefore(Transaction& txn,
                                        const VersionRow& version) {
  return txn.One<VersionRow>(
      "SELECT * FROM versions WHERE model = ?1 AND number < ?2 AND ends > ?3 "
      "ORDER BY number DESC LIMIT 1",
      {version.model, version.number, txn.now()});
}

std::optional<VersionRow> VersionWithId(Transaction& txn, int64_t id) {
  return txn.One<VersionRow>("SELECT * FROM versions WHERE id = ?1", {id});
}

int64_t NthNewestNumber(Transaction& txn, std::string_view model, Micros time,
                        int64_t skip) {
  return txn.IntOrZero(
      "SELECT number FROM versions WHERE model = ?1 AND deleted = 0 "
      "AND ends > ?2 ORDER BY number DESC LIMIT 1 OFFSET ?3",
      {model, time, skip});
}

std::string ReadManifestBytes(Transaction& txn, int64_t id) {
  std::string bytes;
  txn.Each("SELECT bytes FROM manifest_pages WHERE version = ?1 ORDER BY page",
           {id}, [&](const Row& row) { bytes += row.View(0); });
  return bytes;
}

int64_t ManifestSize(Transaction& txn, int64_t id) {
  return txn.IntOrZero(
      "SELECT sum(length(bytes)) FROM manifest_pages WHERE version = ?1", {id});
}

std::vector<VersionRow> VersionsAfter(Transaction& txn,
                                      const VersionRow& last) {
  return txn.All<VersionRow>(
      "SELECT * FROM versions WHERE (model, number) > (?1, ?2) AND ends > ?3 "
      "ORDER BY model, number LIMIT ?4",
      {last.model, last.number, txn.now(), kMaxPageSize});
}

std::vector<VersionRow> VersionsAbove(Transaction& txn, std::string_view model,
                                      uint64_t number, int limit) {
  return txn.All<VersionRow>(
      "SELECT * FROM versions WHERE model = ?1 AND number > ?2 AND ends > ?3 "
      "ORDER BY number LIMIT ?4",
      {model, number, txn.now(), limit});
}

std::vector<VersionRow> VersionsBelow(Transaction& txn, std::string_view model,
                                      int64_t number, bool include_deleted,
                                      int limit) {
  return txn.All<VersionRow>(
      "SELECT * FROM versions WHERE model = ?1 AND number < ?2 "
      "AND deleted <= ?3 AND ends > ?4 ORDER BY number DESC LIMIT ?5",
      {model, number, include_deleted, txn.now(), limit});
}

std::vector<VersionRow> NewestOfModels(Transaction& txn,
                                       const Scope::Range& range, int limit) {
  return txn.All<VersionRow>(
      "SELECT v.* FROM models m CROSS JOIN versions v "
      "WHERE m.name >= ?1 AND m.name < ?2 AND v.model = m.name "
      "AND v.number = (SELECT number FROM versions "
      "WHERE model = m.name AND deleted = 0 AND ends > ?3 "
      "ORDER BY number DESC LIMIT 1) ORDER BY m.name LIMIT ?4",
      {range.first, range.second, txn.now(), limit});
}

std::vector<VersionAge> AgesBelow(Transaction& txn, std::string_view model,
                                  int64_t number, int64_t limit) {
  return txn.All<VersionAge>(
      "SELECT number, created, ends FROM versions WHERE model = ?1 "
      "AND deleted = 0 AND number < ?2 ORDER BY number DESC LIMIT ?3",
      {model, number, limit});
}

VersionTotals TotalsOfNamespace(Transaction& txn, const std::string& space) {
  VersionTotals totals;
  txn.Each(
      "SELECT deleted, count(DISTINCT model), count(*), sum(size) "
      "FROM versions WHERE model >= ?1 AND model < ?2 AND ends > ?3 "
      "GROUP BY deleted",
      {space + '/', PastNamespace(space), txn.now()}, [&](const Row& row) {
        if (row.Int(0) != 0) {
          totals.deleted_size = row.Uint(3);
        } else {
          totals = {row.Uint(1), row.Uint(2), row.Uint(3), totals.deleted_size};
        }
      });
  return totals;
}

VersionTotals TotalsOfLiveVersions(Transaction& txn) {
  VersionTotals totals;
  txn.Each(
      "SELECT count(*), sum(size) FROM versions "
      "WHERE deleted = 0 AND ends > ?1",
      {txn.now()}, [&](const Row& row) {
        totals = {.count = row.Uint(0), .size = row.Uint(1)};
      });
  return totals;
}

int64_t SizeOfAllVersions(Transaction& txn) {
  return txn.IntOrZero("SELECT sum(size) FROM versions");
}

// The second condition lets it use the index versions_by_end.
int64_t CountEndedVersions(Transaction& txn, Micros horizon) {
  return txn.IntOrZero(
      "SELECT count(*) FROM versions "
      "WHERE ends <= ?1 AND ends < 9223372036854775807",
      {horizon});
}

void InsertVersion(Transaction& txn, const VersionRow& version,
                   std::string_view manifest) {
  txn.Announce(version.model);
  txn.Run(
      "INSERT INTO models VALUES (?1, ?2) "
      "ON CONFLICT (name) DO UPDATE SET last_number = ?2",
      {version.model, version.number});
  txn.Run(
      "INSERT INTO versions VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, ?6, ?7, ?8, ?9)",
      {version.model, version.number, version.id, version.digest,
       version.created, version.expires, version.blob_count, version.file_count,
       version.size});
  for (size_t page = 0; page * kManifestPageBytes < manifest.size(); ++page) {
    txn.Run("INSERT INTO manifest_pages VALUES (?1, ?2, ?3)",
            {version.id, page,
             Binary{manifest.substr(page * kManifestPageBytes,
                                    kManifestPageBytes)}});
  }
}

std::vector<Micros> HideVersions(Transaction& txn, std::string_view model,
                                 NumberRange range, absl::Duration grace,
                                 Micros time, bool again) {
  txn.Announce(model);
  // With no grace they end at the epoch, so that no step of the clock brings
  // them back.
  const Micros ends =
      grace == absl::ZeroDuration() ? 0 : After(txn.now(), grace);
  return txn.Ints(
      "UPDATE versions "
      "SET deleted = 1, ends = CASE WHEN ends < ?6 THEN ends ELSE ?6 END "
      "WHERE model = ?1 AND number BETWEEN ?2 AND ?3 AND deleted <= ?4 "
      "AND ends > ?5 RETURNING ends",
      {model, range.first, range.last, again, time, ends});
}

void UnhideVersion(Transaction& txn, const VersionRow& version) {
  txn.Announce(version.model);
  txn.Run(
      "UPDATE versions SET deleted = 0, ends = expires "
      "WHERE model = ?1 AND number = ?2",
      {version.model, version.number});
}

void EndTimeToLive(Transaction& txn, const VersionRow& version) {
  txn.Announce(version.model);
  txn.Run(
      "UPDATE versions SET expires = ?3, ends = ?3 "
      "WHERE model = ?1 AND number = ?2",
      {version.model, version.number, kNever});
}

std::optional<VersionRow> TakeEndedVersion(Transaction& txn, Micros horizon) {
  return txn.One<VersionRow>(
      "UPDATE versions SET ends = 0 WHERE (model, number) IN "
      "(SELECT model, number FROM versions "
      "WHERE ends <= ?1 AND ends < 9223372036854775807 LIMIT 1) RETURNING *",
      {horizon});
}

void RemoveVersion(Transaction& txn, const VersionRow& version) {
  txn.Run("DELETE FROM versions WHERE model = ?1 AND number = ?2",
          {version.model, version.number});
  txn.Run("DELETE FROM manifest_pages WHERE version = ?1", {version.id});
  txn.Run("DELETE FROM blob_buckets WHERE version = ?1", {version.id});
}

}  // namespace tensorkeep
