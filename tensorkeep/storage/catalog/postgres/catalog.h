// A Catalog in a PostgreSQL database, which any number of servers may share.

#ifndef TENSORKEEP_STORAGE_CATALOG_POSTGRES_CATALOG_H_
#define TENSORKEEP_STORAGE_CATALOG_POSTGRES_CATALOG_H_

#include <functional>
#include <memory>
#include <string>

#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/schema/migrations.h"
#include "tensorkeep/storage/model/engine_counters.h"

namespace tensorkeep {

struct PostgresOptions {
  std::string url;

  // Half are for reads and half for writes. Each duty takes one more,
  // and so does the feed of changes.
  int connections = 8;

  absl::Duration retry_timeout = kEngineRetryTimeout;

  // Told how long each durable commit took.
  std::function<void(absl::Duration)> on_sync;

  // Only tests replace the database's.
  std::function<absl::Time()> clock;

  Migrations migrations = KnownMigrations();
  UpgradeCheck before_upgrade;  // Optional.
};

// Makes or upgrades the tables, in the schema `tensorkeep`. It leaves them
// alone if they are of a newer format (kNewerFormat) or another program's
// (kStoreMismatch), or if an older server is using them (kStoreLocked).
absl::StatusOr<std::unique_ptr<Catalog>> OpenPostgresCatalog(
    PostgresOptions options, std::shared_ptr<EngineCounters> counters);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_POSTGRES_CATALOG_H_
