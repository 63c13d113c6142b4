#include "tensorkeep/storage/catalog/tables/tag_table.h"

namespace tensorkeep {

uint64_t TaggedNumber(Transaction& txn, const Ref& tag) {
  return txn.IntOrZero(
      "SELECT number FROM tags JOIN versions USING (model, number) "
      "WHERE model = ?1 AND name = ?2 AND deleted = 0 AND ends > ?3",
      {tag.model, tag.tag, txn.now()});
}

std::vector<TagRow> TagsAfter(Transaction& txn, std::string_view model,
                              std::string_view name, int limit) {
  return txn.All<TagRow>(
      "SELECT name, number FROM tags JOIN versions USING (model, number) "
      "WHERE model = ?1 AND name > ?2 AND deleted = 0 AND ends > ?3 "
      "ORDER BY name LIMIT ?4",
      {model, name, txn.now(), limit});
}

std::optional<TagRow> FindTagIn(Transaction& txn, std::string_view model,
                                NumberRange range) {
  return txn.One<TagRow>(
      "SELECT name, number FROM tags JOIN versions USING (model, number) "
      "WHERE model = ?1 AND number BETWEEN ?2 AND ?3 "
      "AND deleted = 0 AND ends > ?4 LIMIT 1",
      {model, range.first, range.last, txn.now()});
}

void SaveTag(Transaction& txn, const Ref& tag, uint64_t number) {
  txn.Announce(tag.model);
  txn.Run("DELETE FROM tags WHERE model = ?1 AND name = ?2",
          {tag.model, tag.tag});
  if (number == 0) return;
  txn.Run("INSERT INTO tags VALUES (?1, ?2, ?3)", {tag.model, tag.tag, number});
}

std::vector<TagRow> RemoveTagsOf(Transaction& txn, const VersionRow& version) {
  return txn.All<TagRow>(
      "DELETE FROM tags WHERE model = ?1 AND number = ?2 "
      "RETURNING name, number",
      {version.model, version.number});
}

bool IsTaggedOrPinned(Transaction& txn, std::string_view model, int64_t number,
                      Micros time) {
  return txn.Exists(
      "SELECT 1 FROM tags WHERE model = ?1 AND number = ?2 UNION ALL "
      "SELECT 1 FROM pins WHERE model = ?1 AND number = ?2 UNION ALL "
      "SELECT 1 FROM tag_moves "
      "WHERE model = ?1 AND from_number = ?2 AND time > ?3 LIMIT 1",
      {model, number, time});
}

}  // namespace tensorkeep
