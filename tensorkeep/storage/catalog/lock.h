// Which other writes a write must not run beside.

#ifndef TENSORKEEP_STORAGE_CATALOG_LOCK_H_
#define TENSORKEEP_STORAGE_CATALOG_LOCK_H_

#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace tensorkeep {

// Two writes take turns if their locks have a name in common, or if either has
// All. Otherwise an engine may run them together, and each of their statements
// then sees what the other has committed by that time. A plain value.
struct Lock {
  static Lock All() { return {.all = true}; }
  // For a write whose statements each stand alone, such as an UPDATE with its
  // condition in its WHERE.
  static Lock None() { return {}; }
  // For a namespace's chunks, versions, tags, pins, uploads, rules and account.
  static Lock Of(std::string_view space) {
    return {.names = {std::string(space)}};
  }
  // For what belongs to no namespace: the store's row, variables and backups.
  static Lock OfUpkeep() { return Of("@upkeep"); }

  bool all = false;
  std::set<std::string> names;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_LOCK_H_
