// Copies a SQLite catalog row by row, which lets its pages take another layout.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_REWRITE_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_REWRITE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorkeep/storage/catalog/sqlite/connection.h"

namespace tensorkeep {

// Makes the tables and indexes of `from`, in whatever format, in the empty
// `to`. `from` must have no transaction open.
//
// A manifest or inline chunk that cannot be read is left out, which damages
// only its versions; it returns how many were. Other damage is kDamagedData.
absl::StatusOr<int64_t> RewriteCatalog(SqliteConnection& from,
                                       SqliteConnection& to);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_REWRITE_H_
