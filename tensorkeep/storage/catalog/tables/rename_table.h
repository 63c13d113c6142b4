// The table `renames`, which says where the versions of a renamed model went;
// and the statements that move them there.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_RENAME_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_RENAME_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorkeep/storage/catalog/transaction.h"

namespace tensorkeep {

// The versions of `model` up to `last_number` went to `new_name`, except for
// those that an earlier rename took.
struct RenameRow {
  std::string model;
  int64_t last_number = 0;
  std::string new_name;

  // From all the columns of the table.
  static RenameRow From(const Row& row) {
    return {row.Text(0), row.Int(1), row.Text(2)};
  }
};

// The present name of the model that has, or last had, the version which was
// once `model`@`number`.
std::string FollowRenames(Transaction& txn, std::string model, uint64_t number);

void SaveRename(Transaction& txn, const RenameRow& rename);

// Gives the new name to the model's versions and to all that hangs on them:
// annotations, tags, moves and pins. It leaves rules alone. The new name must
// have no version, and none of its numbers may be above `last_number`.
// `lowest_number` is that of the model's first row.
void RenameRows(Transaction& txn, const RenameRow& rename,
                int64_t lowest_number);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_RENAME_TABLE_H_
