#include "tensorkeep/storage/catalog/tables/version_table.h"

#include <algorithm>
#include <functional>
#include <map>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/rename_table.h"
#include "tensorkeep/storage/model/paging.h"

namespace tensorkeep {
namespace {

auto KeyOfVersion(const VersionRow& version) {
  return std::tie(version.model, version.number);
}
auto IdOfVersion(const VersionRow& version) { return std::tie(version.id); }

void NoteVersions(Transaction& txn, std::span<const VersionRow> versions) {
  std::vector<SizedSubject> subjects(versions.size());
  for (size_t i = 0; i < versions.size(); ++i)
    subjects[i] = {versions[i].subject(), versions[i].message.size()};
  NoteChanges(txn, subjects);
}

// The inner query has an index that leaves out the deleted.
constexpr const char* kNewestVersion =
    "SELECT * FROM versions WHERE model = ?1 AND number = (SELECT number "
    "FROM versions WHERE model = ?1 AND deleted = ?2 AND ends > ?3 "
    "ORDER BY number DESC LIMIT 1)";

// Where it can, it compares times afterwards: asking for the time first would
// take a round trip of its own.
std::optional<VersionRow> Lookup(Transaction& txn, const Ref& ref,
                                 bool deleted) {
  std::optional<VersionRow> found;
  if (ref.number != 0) {
    found = txn.One<VersionRow>(
        "SELECT * FROM versions WHERE model = ?1 AND number = ?2",
        {ref.model, ref.number});
    if (found && ref.digest && found->digest != *ref.digest) found.reset();
  } else if (ref.digest) {
    found = txn.One<VersionRow>(
        "SELECT * FROM versions WHERE model = ?1 AND digest BETWEEN ?4 AND ?4 "
        "AND deleted + 0 = ?2 AND ends > ?3 "
        "ORDER BY digest DESC, number DESC LIMIT 1",
        {ref.model, deleted, txn.now(), *ref.digest});
  } else if (!ref.tag.empty()) {
    found = txn.One<VersionRow>(
        "SELECT * FROM versions WHERE model = ?1 "
        "AND number = (SELECT number FROM tags WHERE model = ?1 AND name = ?2)",
        {ref.model, ref.tag});
  } else {
    found = txn.One<VersionRow>(kNewestVersion, {ref.model, deleted, 0});
    if (found && found->ends <= txn.now())
      found =
          txn.One<VersionRow>(kNewestVersion, {ref.model, deleted, txn.now()});
  }
  if (found && (found->deleted != deleted || found->ends <= txn.now()))
    found.reset();
  return found;
}

// The model's own name, unless what `ref` would name went to another.
std::string NameOfRenamed(Transaction& txn, const Ref& ref) {
  return FollowRenames(
      txn, ref.model,
      ref.number != 0 ? ref.number : LastNumberOf(txn, ref.model).value_or(0));
}

}  // namespace

VersionRow VersionRow::From(const Row& row) {
  return {row.Text(0),  row.Uint(1),     row.Int(2),  row.Hash(3), row.Int(4),
          row.Int(5),   row.Int(6) != 0, row.Int(7),  row.Uint(8), row.Uint(9),
          row.Uint(10), row.Text(11),    row.Text(12)};
}

std::string VersionRow::ref() const {
  return fmt::format("{}@{}", model, number);
}

std::string VersionRow::ReadRef() const {
  return fmt::format("{}@{}{}", ref(), digest.ToString(), kOrDeletedSuffix);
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
  out.set_author(author);
  out.set_message(message);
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

Pending<std::vector<std::optional<int64_t>>> AskForLastNumbers(
    Transaction& txn, std::span<const std::string> models) {
  return txn.AskForEach<int64_t>(
      "SELECT last_number FROM models WHERE name = ?1", models, OneArg());
}

void RaiseLastNumbers(Transaction& txn, const LastNumbers& numbers) {
  txn.RunForEach(
      "INSERT INTO models AS m VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE "
      "SET last_number = excluded.last_number WHERE m.last_number < "
      "excluded.last_number",
      numbers, [](const auto& one) { return std::tie(one.first, one.second); });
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
  if (const std::string now = NameOfRenamed(txn, ref); now != ref.model) {
    return Error(reason, "{} not found; its model was renamed to {}", name,
                 Quote(now));
  }
  return Error(
      reason, "{} {} not found",
      ref.names_a_version() ? "version" : (ref.tag.empty() ? "model" : "tag"),
      name);
}

absl::StatusOr<VersionRow> FindToRead(Transaction& txn, const Ref& ref) {
  absl::StatusOr<VersionRow> live = FindVersion(txn, ref);
  if (live.ok() || !ref.or_deleted) return live;
  std::optional<VersionRow> found =
      FindUnended(txn, NameOfRenamed(txn, ref), ref.number);
  if (found && found->digest == ref.digest) return *std::move(found);
  return live;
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

std::optional<int64_t> EndOfRun(Transaction& txn, std::string_view model,
                                int64_t first, int64_t count) {
  return txn.Int(
      "SELECT number FROM versions WHERE model = ?1 AND number >= ?2 ORDER BY "
      "number LIMIT 1 OFFSET ?3",
      {model, first, count - 1});
}

std::string ReadManifestBytes(Transaction& txn, int64_t id) {
  std::string bytes;
  txn.Each("SELECT bytes FROM manifest_pages WHERE version = ?1 ORDER BY page",
           {id}, [&](const Row& row) { bytes += row.View(0); });
  return bytes;
}

int64_t SizeOfManifests(Transaction& txn, std::span<const int64_t> ids) {
  const auto sizes = txn.AskForEach<int64_t>(
      "SELECT sum(length(bytes)) FROM manifest_pages WHERE version = ?1", ids,
      OneArg());
  int64_t total = 0;
  for (const std::optional<int64_t>& size : *sizes) total += size.value_or(0);
  return total;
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
                                       const Scope::Range& range,
                                       std::string_view text, int limit) {
  // The two engines share no function that finds one text in another.
  const std::vector<std::string> models = txn.All<std::string>(
      "SELECT name FROM models WHERE name >= ?1 AND name < ?2 "
      "AND (?5 = '' OR replace(lower(name), ?5, '') <> lower(name)) "
      "AND (SELECT number FROM versions "
      "WHERE model = name AND deleted = 0 AND ends > ?3 ORDER BY number DESC "
      "LIMIT 1) > 0 ORDER BY name LIMIT ?4",
      {range.first, range.second, txn.now(), limit, text});
  const Micros now = txn.now();
  const auto found = txn.AskForEach<VersionRow>(
      kNewestVersion, models, [&](const std::string& model) {
        return std::tuple(std::string_view{model}, false, now);
      });
  std::vector<VersionRow> newest;
  for (std::optional<VersionRow>& version : *found) {
    if (version) newest.push_back(*std::move(version));
  }
  return newest;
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

int64_t CountUnended(Transaction& txn, std::string_view model) {
  return txn.IntOrZero(
      "SELECT count(*) FROM versions WHERE model = ?1 AND ends + 0 > ?2",
      {model, txn.now()});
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

void InsertVersions(Transaction& txn,
                    std::span<const VersionWithManifest> versions) {
  std::map<std::string, int64_t> last;
  std::vector<SizedSubject> subjects;
  for (const auto& [row, manifest] : versions) {
    const auto number = static_cast<int64_t>(row.number);
    last[row.model] = std::max(last[row.model], number);
    for (int64_t page = 0; page * kManifestPageBytes < manifest.size();
         ++page) {
      subjects.push_back(
          {{Subject::Kind::kManifestPage, row.model, "", number, page},
           std::min(kManifestPageBytes,
                    manifest.size() - page * kManifestPageBytes)});
    }
    subjects.push_back({row.subject(), row.message.size()});
  }
  RaiseLastNumbers(txn, {last.begin(), last.end()});
  InsertVersionRows(txn, versions);
  NoteChanges(txn, subjects);
}

void InsertVersionRows(Transaction& txn,
                       std::span<const VersionWithManifest> versions) {
  txn.RunForEach(
      "INSERT INTO versions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, "
      "?11, ?12, ?13)",
      versions, [](const VersionWithManifest& version) {
        const VersionRow& v = version.row;
        return std::tie(v.model, v.number, v.id, v.digest, v.created, v.expires,
                        v.deleted, v.ends, v.blob_count, v.file_count, v.size,
                        v.author, v.message);
      });
  constexpr const char* kInsertPage =
      "INSERT INTO manifest_pages VALUES (?1, ?2, ?3)";
  // Whole pages go one at a time, so that a large manifest is never copied.
  std::vector<std::tuple<int64_t, int64_t, Binary>> last_pages;
  for (auto [row, rest] : versions) {
    int64_t page = 0;
    for (; rest.size() > kManifestPageBytes;
         rest.remove_prefix(kManifestPageBytes)) {
      txn.Run(kInsertPage,
              {row.id, page++, Binary{rest.substr(0, kManifestPageBytes)}});
    }
    if (!rest.empty()) last_pages.emplace_back(row.id, page, Binary{rest});
  }
  txn.RunForEach(kInsertPage, last_pages, std::identity());
}

std::vector<Micros> HideVersions(Transaction& txn, std::string_view model,
                                 std::span<const NumberRange> ranges,
                                 absl::Duration grace, Micros time,
                                 bool again) {
  // With no grace they end at the epoch, so that no step of the clock brings
  // them back.
  const Micros end =
      grace == absl::ZeroDuration() ? 0 : After(txn.now(), grace);
  std::vector<Micros> ends;
  std::vector<SizedSubject> hidden;
  txn.RunForEach(
      "UPDATE versions "
      "SET deleted = 1, ends = CASE WHEN ends < ?6 THEN ends ELSE ?6 END "
      "WHERE model = ?1 AND number BETWEEN ?2 AND ?3 AND deleted + 0 <= ?4 "
      "AND ends > ?5 RETURNING number, ends",
      ranges,
      [&](const NumberRange& range) {
        return std::tie(model, range.first, range.last, again, time, end);
      },
      {[&](size_t, const Row& row) {
        hidden.push_back(
            {{Subject::Kind::kVersion, std::string(model), "", row.Int(0)}});
        ends.push_back(row.Int(1));
      }});
  if (!ranges.empty()) txn.Wait();
  NoteChanges(txn, hidden);
  return ends;
}

void UnhideVersion(Transaction& txn, const VersionRow& version) {
  txn.Run(
      "UPDATE versions SET deleted = 0, ends = expires WHERE model = ?1 AND "
      "number = ?2",
      {version.model, version.number});
  NoteChange(txn, version.subject());
}

void EndTimeToLive(Transaction& txn, const VersionRow& version) {
  txn.Run(
      "UPDATE versions SET expires = ?3, ends = ?3 WHERE model = ?1 AND number "
      "= ?2",
      {version.model, version.number, kNever});
  NoteChange(txn, version.subject());
}

std::vector<VersionRow> SomeEndedVersions(Transaction& txn, Micros horizon,
                                          int64_t limit) {
  return txn.All<VersionRow>(
      "SELECT * FROM versions WHERE ends <= ?1 AND ends < 9223372036854775807 "
      "ORDER BY ends LIMIT ?2",
      {horizon, limit});
}

std::vector<VersionRow> TakeEndedVersions(Transaction& txn,
                                          std::span<const VersionRow> versions,
                                          Micros horizon) {
  const auto found = txn.AskForEach<VersionRow>(
      "SELECT * FROM versions WHERE model = ?1 AND number = ?2", versions,
      KeyOfVersion);
  std::vector<VersionRow> ended;
  std::vector<VersionRow> changed;
  for (const std::optional<VersionRow>& version : *found) {
    if (!version || version->ends > horizon) continue;
    ended.push_back(*version);
    if (version->ends != 0) changed.push_back(*version);
  }
  txn.RunForEach(
      "UPDATE versions SET ends = 0 WHERE model = ?1 AND number = ?2", changed,
      KeyOfVersion);
  NoteVersions(txn, changed);
  return ended;
}

void RemoveVersions(Transaction& txn, std::span<const VersionRow> versions) {
  txn.RunForEach("DELETE FROM versions WHERE model = ?1 AND number = ?2",
                 versions, KeyOfVersion);
  txn.RunForEach("DELETE FROM manifest_pages WHERE version = ?1", versions,
                 IdOfVersion);
  txn.RunForEach("DELETE FROM blob_buckets WHERE version = ?1", versions,
                 IdOfVersion);
  txn.RunForEach("DELETE FROM file_hashes WHERE model = ?1 AND number = ?2",
                 versions, KeyOfVersion);
  NoteVersions(txn, versions);
}

}  // namespace tensorkeep
