// The table `tags`. A tag shows only while its version is live. Its row stays
// while the version is deleted, so that a restore brings the tag back.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_TAG_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_TAG_TABLE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {

struct TagRow {
  std::string name;
  uint64_t number = 0;

  static TagRow From(const Row& row) { return {row.Text(0), row.Uint(1)}; }
};

// 0 if the tag does not show.
uint64_t TaggedNumber(Transaction& txn, const Ref& tag);

// The model's tags that show, in order of name.
std::vector<TagRow> TagsAfter(Transaction& txn, std::string_view model,
                              std::string_view name, int limit);

// For each version, up to kMaxTagsListed of its tags, in order.
inline constexpr int kMaxTagsListed = 100;
std::vector<std::vector<std::string>> TagsOf(
    Transaction& txn, std::span<const VersionRow> versions);

// Any tag that shows on a version in `range`.
std::optional<TagRow> FindTagIn(Transaction& txn, std::string_view model,
                                NumberRange range);

// With 0, it removes the tag. It records no move: see tag_history.h.
void SaveTag(Transaction& txn, const Ref& tag, uint64_t number);
// Returns the tags that each version had.
std::vector<std::vector<Ref>> RemoveTagsOf(
    Transaction& txn, std::span<const VersionRow> versions);

// For each of the model's versions, whether it has a tag or a pin, has been
// restored, or a tag left it after `time`.
std::vector<bool> AreCaredFor(Transaction& txn, std::string_view model,
                              std::span<const int64_t> numbers, Micros time);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_TAG_TABLE_H_
