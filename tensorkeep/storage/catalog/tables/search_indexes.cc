#include "tensorkeep/storage/catalog/tables/search_indexes.h"

#include <tuple>
#include <utility>

namespace tensorkeep {

// Each compares whole rows of its index, so that no other gives its order.
std::vector<SearchKey> SearchIndex::KeysAfter(Transaction& txn,
                                              const Scope::Range& range,
                                              const SearchKey& last,
                                              int limit) const {
  const auto keys = [&](const char* sql, const SqlValue& filter) {
    return txn.All<SearchKey>(
        sql, {filter, last.model, last.number, range.second, limit});
  };
  switch (kind) {
    case Kind::kLabel:
      return keys(
          "SELECT model, number, 0 FROM labels "
          "WHERE (label, model, number) > (?1, ?2, ?3) "
          "AND (label, model) < (?1, ?4) ORDER BY label, model, number LIMIT "
          "?5",
          Binary{value});
    case Kind::kTag:
      return keys(
          "SELECT model, number, 0 FROM tags "
          "WHERE (name, model, number) > (?1, ?2, ?3) "
          "AND (name, model) < (?1, ?4) ORDER BY name, model, number LIMIT ?5",
          value);
    case Kind::kAuthor:
      return keys(
          "SELECT model, number, 0 FROM versions WHERE author <> '' "
          "AND (author, model, number) > (?1, ?2, ?3) "
          "AND (author, model) < (?1, ?4) ORDER BY author, model, number LIMIT "
          "?5",
          value);
    case Kind::kTime:
      return txn.All<SearchKey>(
          "SELECT model, number, created FROM versions "
          "WHERE (created, model, number) > (?1, ?2, ?3) AND created < ?4 "
          "AND model || '' >= ?5 AND model || '' < ?6 "
          "ORDER BY created, model, number LIMIT ?7",
          {last.created, last.model, last.number, before, range.first,
           range.second, limit});
    case Kind::kName:
      break;
  }
  return keys(
      "SELECT model, number, 0 FROM versions WHERE (model, number) > (?2, ?3) "
      "AND model < ?4 ORDER BY model, number LIMIT ?5",
      value);
}

std::vector<VersionRow> LiveVersionsAt(Transaction& txn,
                                       std::span<const SearchKey> keys) {
  const auto found = txn.AskForEach<VersionRow>(
      "SELECT * FROM versions WHERE model = ?1 AND number = ?2", keys,
      [](const SearchKey& key) { return std::tie(key.model, key.number); });
  std::vector<VersionRow> live;
  for (std::optional<VersionRow>& version : *found) {
    if (version && !version->deleted && version->ends > txn.now())
      live.push_back(*std::move(version));
  }
  return live;
}

void KeepThoseIn(Transaction& txn, const SearchIndex& index,
                 std::vector<VersionRow>& versions) {
  const bool is_tag = index.kind == SearchIndex::Kind::kTag;
  const SqlValue value =
      is_tag ? SqlValue(index.value) : SqlValue(Binary{index.value});
  const auto found = txn.AskForEach<int64_t>(
      is_tag ? "SELECT 1 FROM tags WHERE model = ?1 AND number + 0 = ?2 AND "
               "name = ?3"
             : "SELECT 1 FROM labels WHERE model = ?1 AND number = ?2 AND "
               "label = ?3",
      versions, [&](const VersionRow& version) {
        return std::tie(version.model, version.number, value);
      });
  std::vector<VersionRow> kept;
  for (size_t i = 0; i < versions.size(); ++i) {
    if ((*found)[i]) kept.push_back(std::move(versions[i]));
  }
  versions = std::move(kept);
}

}  // namespace tensorkeep
