// Makes way for a new catalog in a PostgreSQL database.

#ifndef TENSORKEEP_STORAGE_CATALOG_POSTGRES_REPLACEMENT_H_
#define TENSORKEEP_STORAGE_CATALOG_POSTGRES_REPLACEMENT_H_

#include <string>
#include "tensorkeep/storage/catalog/postgres/catalog.h"

namespace tensorkeep {

// Waits up to the retry timeout for every server to disconnect, and then fails
// with kStoreLocked.
absl::Status AwaitAllServers(const PostgresOptions& options);

// Renames the schema, and returns its new name, in words.
absl::StatusOr<std::string> SetSchemaAside(const PostgresOptions& options);

// Drops what the schema has. The schema itself stays, since our role may have
// no right to make another.
absl::Status EmptySchema(const PostgresOptions& options);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_POSTGRES_REPLACEMENT_H_
