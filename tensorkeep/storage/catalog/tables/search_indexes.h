// The indexes by which versions are found, whatever their state.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_SEARCH_INDEXES_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_SEARCH_INDEXES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {

// A place in an index.
struct SearchKey {
  std::string model;
  uint64_t number = 0;
  Micros created = 0;  // Only in the index of times.

  static SearchKey From(const Row& row) {
    return {row.Text(0), row.Uint(1), row.Int(2)};
  }
};

// The part of one index that passes one filter. A plain value.
struct SearchIndex {
  enum class Kind : uint8_t { kName, kLabel, kTag, kAuthor, kTime };

  // Its first key in a range of models.
  SearchKey StartOf(const Scope::Range& range) const {
    return {kind == Kind::kTime ? "" : range.first, 0, since};
  }

  // The next keys in `range`: by time for kTime, and else by model and number.
  std::vector<SearchKey> KeysAfter(Transaction& txn, const Scope::Range& range,
                                   const SearchKey& last, int limit) const;

  Kind kind = Kind::kName;
  std::string value;  // The label's bytes, the tag, or the author.
  Micros since = 0;
  Micros before = kNever;
};

// The live versions among `keys`, in their order.
std::vector<VersionRow> LiveVersionsAt(Transaction& txn,
                                       std::span<const SearchKey> keys);

// Removes the versions that `index`, of a label or a tag, does not have.
void KeepThoseIn(Transaction& txn, const SearchIndex& index,
                 std::vector<VersionRow>& versions);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_SEARCH_INDEXES_H_
