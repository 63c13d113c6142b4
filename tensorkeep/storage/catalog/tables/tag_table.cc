#include "tensorkeep/storage/catalog/tables/tag_table.h"

#include <algorithm>

#include "tensorkeep/storage/catalog/tables/version_flags.h"

namespace tensorkeep {

uint64_t TaggedNumber(Transaction& txn, const Ref& tag) {
  return txn.IntOrZero(
      "SELECT number FROM tags t WHERE model = ?1 AND name = ?2 "
      "AND (SELECT ends FROM versions v WHERE v.model = ?1 AND v.number = "
      "t.number AND deleted + 0 = 0) > ?3",
      {tag.model, tag.tag, txn.now()});
}

std::vector<TagRow> TagsAfter(Transaction& txn, std::string_view model,
                              std::string_view name, int limit) {
  return txn.All<TagRow>(
      "SELECT name, number FROM tags t WHERE model = ?1 AND name > ?2 "
      "AND (SELECT ends FROM versions v WHERE v.model = ?1 AND v.number = "
      "t.number AND deleted + 0 = 0) > ?3 ORDER BY name LIMIT ?4",
      {model, name, txn.now(), limit});
}

std::vector<std::vector<std::string>> TagsOf(
    Transaction& txn, std::span<const VersionRow> versions) {
  std::vector<std::vector<std::string>> tags(versions.size());
  txn.RunForEach(
      "SELECT name FROM tags WHERE model = ?1 AND number = ?2 LIMIT ?3",
      versions,
      [](const VersionRow& version) {
        return std::tie(version.model, version.number, kMaxTagsListed);
      },
      {[&](size_t run, const Row& row) { tags[run].push_back(row.Text(0)); }});
  txn.Wait();
  for (std::vector<std::string>& names : tags) std::ranges::sort(names);
  return tags;
}

std::optional<TagRow> FindTagIn(Transaction& txn, std::string_view model,
                                NumberRange range) {
  return txn.One<TagRow>(
      "SELECT name, number FROM tags t WHERE model = ?1 AND number BETWEEN ?2 "
      "AND ?3 "
      "AND (SELECT ends FROM versions v WHERE v.model = ?1 AND v.number = "
      "t.number AND deleted + 0 = 0) > ?4 ORDER BY number LIMIT 1",
      {model, range.first, range.last, txn.now()});
}

void SaveTag(Transaction& txn, const Ref& tag, uint64_t number) {
  NoteChange(txn, {Subject::Kind::kTag, tag.model, tag.tag});
  txn.Run("DELETE FROM tags WHERE model = ?1 AND name = ?2",
          {tag.model, tag.tag});
  if (number == 0) return;
  txn.Run("INSERT INTO tags VALUES (?1, ?2, ?3)", {tag.model, tag.tag, number});
}

std::vector<std::vector<Ref>> RemoveTagsOf(
    Transaction& txn, std::span<const VersionRow> versions) {
  std::vector<std::vector<Ref>> tags(versions.size());
  txn.RunForEach(
      "SELECT name FROM tags WHERE model = ?1 AND number = ?2", versions,
      [](const VersionRow& version) {
        return std::tie(version.model, version.number);
      },
      {[&](size_t run, const Row& row) {
        tags[run].push_back({.model = versions[run].model, .tag = row.Text(0)});
      }});
  txn.Wait();
  for (const std::vector<Ref>& of_version : tags) {
    for (const Ref& tag : of_version) SaveTag(txn, tag, 0);
  }
  return tags;
}

std::vector<bool> AreCaredFor(Transaction& txn, std::string_view model,
                              std::span<const int64_t> numbers, Micros time) {
  const auto found = txn.AskForEach<int64_t>(
      "SELECT 1 FROM tags WHERE model = ?1 AND number = ?2 UNION ALL "
      "SELECT 1 FROM pins WHERE model = ?1 AND number = ?2 UNION ALL "
      "SELECT 1 FROM version_marks WHERE model = ?1 AND number = ?2 AND mark = "
      "?4 UNION ALL "
      "SELECT 1 FROM tag_moves WHERE model = ?1 AND from_number = ?2 AND time "
      "> ?3 LIMIT 1",
      numbers, [&](int64_t number) {
        return std::tuple(model, number, time, VersionFlag::kRestored);
      });
  std::vector<bool> cared_for;
  for (const std::optional<int64_t>& one : *found)
    cared_for.push_back(one.has_value());
  return cared_for;
}

}  // namespace tensorkeep
