// Brings a PostgreSQL catalog to this server's format.
//
// The one row of the table `tensorkeep_layout` has the format. Every
// transaction checks it, and every write locks that table first. An upgrade
// replaces the table, and so waits for the writes under way, and stops older
// servers for good.

#ifndef TENSORKEEP_STORAGE_CATALOG_POSTGRES_UPGRADE_H_
#define TENSORKEEP_STORAGE_CATALOG_POSTGRES_UPGRADE_H_

#include <cstdint>
#include <string>

#include <optional>
#include "tensorkeep/storage/catalog/postgres/catalog.h"
#include "tensorkeep/storage/catalog/postgres/connection.h"

namespace tensorkeep {

// The key of the lock for an upgrade. Those of the duties follow it.
inline constexpr int64_t kAdvisoryLocks = 0x544b4350'00000000;  // "TKCP"

// What the sessions of a server of `format` on this host are called, so that an
// upgrade can tell who is connected.
std::string SessionName(size_t format);

// Waits up to `timeout` for the other servers to disconnect, but for those of
// the format `except`. Names those that have not; empty if all have.
std::string AwaitServers(PostgresConnection& db, std::optional<size_t> except,
                         absl::Duration timeout);

// Works in one transaction, while other servers may be doing the same. It waits
// up to the retry timeout for servers of another format to disconnect. Errors
// are as OpenPostgresCatalog's.
absl::Status UpgradePostgres(PostgresConnection& db, const std::string& name,
                             const PostgresOptions& options);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_POSTGRES_UPGRADE_H_
