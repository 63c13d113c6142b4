// Brings a SQLite catalog to this server's format.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_UPGRADE_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_UPGRADE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "tensorkeep/storage/catalog/sqlite/catalog.h"
#include "tensorkeep/storage/catalog/sqlite/connection.h"

namespace tensorkeep {

// Opens the catalog for writing, in the last format and with an empty log.
// Errors are as those of OpenSqliteCatalog.
//
// An older or empty catalog is rewritten into a new file, which then takes its
// name. The old file is kept, such as catalog.sqlite as
// catalog-format-2.sqlite. After an error or a crash, the catalog is either as
// it was or wholly upgraded.
absl::StatusOr<std::unique_ptr<SqliteConnection>> OpenUpgraded(
    const std::string& path, const SqliteOptions& options);

// Removes the copies that upgrades to `format` have left, as far as it can.
void RemoveOlderCatalogs(const std::string& path, int64_t format);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_UPGRADE_H_
