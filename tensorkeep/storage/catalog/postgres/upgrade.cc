#include "tensorkeep/storage/catalog/postgres/upgrade.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "absl/strings/str_replace.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

// A `word` sorts by its bytes, as text does in SQLite.
constexpr const char* kBeforeFirstTables = R"sql(
CREATE SEQUENCE ids;
CREATE DOMAIN word AS text COLLATE "C";
)sql";

// Logical replication needs a key. Tensors gain nothing from being compressed.
constexpr const char* kAfterFirstTables = R"sql(
ALTER TABLE store ADD PRIMARY KEY (last_id);
ALTER TABLE manifest_pages ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE inline_chunks ALTER bytes SET STORAGE EXTERNAL;
)sql";

std::string InPostgresDialect(std::string_view sql) {
  return absl::StrReplaceAll(std::string(sql), {{" INTEGER", " bigint"},
                                                {" TEXT", " word"},
                                                {" BLOB", " bytea"},
                                                {" STRICT", ""},
                                                {", WITHOUT ROWID", ""}});
}

// 0 for an empty schema.
absl::StatusOr<int64_t> ReadPostgresFormat(PostgresConnection& db,
                                           const std::string& name) {
  if (db.Exists("SELECT 1 FROM pg_tables WHERE schemaname = 'tensorkeep' "
                "AND tablename = 'tensorkeep_layout'")) {
    // The first release on PostgreSQL wrote 1 there, for format 2.
    return std::max<int64_t>(
        2, db.Script("SELECT version FROM tensorkeep_layout"));
  }
  if (db.Exists(
          "SELECT 1 FROM pg_tables WHERE schemaname = 'tensorkeep' LIMIT 1")) {
    return Error(Reason::kStoreMismatch,
                 "the schema 'tensorkeep' of {} is not a Tensorkeep catalog",
                 Quote(name));
  }
  return 0;
}

// A server of format 2 called its sessions just "tensorkeep". Only sessions of
// our own role show their address.
std::vector<std::string> ConnectedServers(PostgresConnection& db,
                                          std::optional<size_t> except) {
  std::vector<std::string> servers;
  db.Each(
      "SELECT DISTINCT application_name::text, coalesce(client_hostname, "
      "host(client_addr), 'an unknown address') FROM pg_stat_activity "
      "WHERE datname = current_database() AND pid <> pg_backend_pid() "
      "AND application_name ~ '^tensorkeep( format |$)' "
      "AND application_name NOT LIKE ?1 ORDER BY 1, 2",
      {except ? fmt::format("tensorkeep format {} %", *except) : ""},
      [&](const Row& row) {
        servers.push_back(fmt::format("{} at {}", Quote(row.View(0)),
                                      Printable(row.View(1))));
      });
  return servers;
}

absl::Status AwaitOlderServers(PostgresConnection& db, const std::string& name,
                               int64_t from, size_t to,
                               absl::Duration timeout) {
  const std::string servers = AwaitServers(db, to, timeout);
  if (servers.empty()) return absl::OkStatus();
  return Error(Reason::kStoreLocked,
               "cannot upgrade catalog {} from format {} to {} while older "
               "servers use it: {}. Stop them, and start this one again",
               Quote(name), from, to, servers);
}

// Logical replication copies the rows, and leaves the sequence where it was.
// Only then are the moves read, which have no index by id.
void CatchUpIds(PostgresConnection& db) {
  const int64_t highest = db.IntOrZero(
      "SELECT greatest((SELECT max(id) FROM chunks), (SELECT max(id) FROM "
      "packs), (SELECT max(id) FROM uploads), "
      "(SELECT max(id) FROM changes), (SELECT max(version) FROM "
      "manifest_pages))");
  const int64_t next = db.NextId();
  if (next > highest && next > 1) return;
  db.SkipIdsTo(
      std::max({next, highest, db.IntOrZero("SELECT max(id) FROM tag_moves")}));
}

absl::Status UpgradeUnderLock(PostgresConnection& db, const std::string& name,
                              const PostgresOptions& options) {
  const Migrations& migrations = options.migrations;
  TK_ASSIGN_OR_RETURN(const int64_t format, ReadPostgresFormat(db, name));
  TK_RETURN_IF_ERROR(db.TakeError());
  TK_RETURN_IF_ERROR(CheckFormatIsKnown(format, migrations, name));
  if (format == std::ssize(migrations)) return absl::OkStatus();
  if (format > 0) {
    if (options.before_upgrade) TK_RETURN_IF_ERROR(options.before_upgrade(db));
    TK_RETURN_IF_ERROR(AwaitOlderServers(db, name, format, migrations.size(),
                                         options.retry_timeout));
  }
  db.Script(
      "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL enable_seqscan = on; "
      "SET LOCAL enable_hashjoin = on; SET LOCAL enable_sort = on");
  // Asked first, since the right to make a schema is needed even if it exists.
  if (!db.Exists("SELECT 1 FROM pg_namespace WHERE nspname = 'tensorkeep'")) {
    db.Script("CREATE SCHEMA tensorkeep");
  }
  // Writes of format 2 locked `write_gate`, and fail without it.
  db.Script(
      fmt::format("DROP TABLE IF EXISTS write_gate, tensorkeep_layout;"
                  "CREATE TABLE tensorkeep_layout (version bigint PRIMARY KEY);"
                  "INSERT INTO tensorkeep_layout VALUES ({})",
                  migrations.size()));
  if (format == 0) db.Script(kBeforeFirstTables);
  for (const Migration& step : std::span(migrations).subspan(format)) {
    step(db, [&](std::string_view sql) { db.Script(InPostgresDialect(sql)); });
  }
  if (format == 0) db.Script(kAfterFirstTables);
  // If the commit fails, the catalog may have either format.
  TK_RETURN_IF_ERROR(UpgradeFailed(format, db.TakeError()));
  db.Commit();
  return absl::OkStatus();
}

}  // namespace

std::string SessionName(size_t format) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("tensorkeep format {} on {}", format, host.data());
}

std::string AwaitServers(PostgresConnection& db, std::optional<size_t> except,
                         absl::Duration timeout) {
  constexpr size_t kMostNamed = 10;
  // The sessions of a server that has just stopped take a moment to end.
  for (RetryTimer retries(timeout);;) {
    const std::vector<std::string> servers = ConnectedServers(db, except);
    if (servers.empty()) return "";
    if (!retries.Wait()) return ShortList(servers, kMostNamed);
  }
}

absl::Status UpgradePostgres(PostgresConnection& db, const std::string& name,
                             const PostgresOptions& options) {
  // A migration may take long, and so may the wait for another server's.
  db.Script("SET statement_timeout = 0; SET lock_timeout = 0");
  db.Exists("SELECT pg_advisory_lock(?1)", {kAdvisoryLocks});
  absl::Status status = UpgradeUnderLock(db, name, options);
  db.Rollback();
  if (status.ok()) CatchUpIds(db);
  db.Run("SELECT pg_advisory_unlock(?1)", {kAdvisoryLocks});
  status.Update(db.TakeError());
  return status;
}

}  // namespace tensorkeep
