// A Catalog in one SQLite file.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_CATALOG_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_CATALOG_H_

#include <functional>
#include <memory>
#include <string>

#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/schema/migrations.h"

namespace tensorkeep {

class Disk;

using Clock = std::function<absl::Time()>;

struct SqliteOptions {
  // Told how long each durable commit took.
  std::function<void(absl::Duration)> on_sync;

  // If given, its ballast is spent on writes that find the disk full.
  std::shared_ptr<Disk> disk;

  Migrations migrations = KnownMigrations();
  UpgradeCheck before_upgrade;  // Optional.
};

// Makes the file if it is missing, and upgrades one of an older format. One
// process may have it open at a time; the caller sees to that. A file of a
// newer format (kNewerFormat) or of another program (kStoreMismatch) is left
// untouched. kDamagedData if damage keeps it from opening.
//
// Every page is checked as it is read. Once one fails, damage() is set and
// writes are refused, while reads that need only sound pages go on.
absl::StatusOr<std::unique_ptr<Catalog>> OpenSqliteCatalog(
    const std::string& path, Clock clock = absl::Now,
    SqliteOptions options = {});

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_CATALOG_H_
