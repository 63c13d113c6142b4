#include "tensorkeep/storage/catalog/postgres/replacement.h"

#include <memory>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/postgres/connection.h"
#include "tensorkeep/storage/catalog/postgres/upgrade.h"

namespace tensorkeep {
namespace {

absl::StatusOr<std::unique_ptr<PostgresConnection>> ConnectOnce(
    const PostgresOptions& options) {
  TK_ASSIGN_OR_RETURN(PostgresAddress address,
                      PostgresAddress::Parse(options.url));
  address.session_name = SessionName(options.migrations.size());
  return PostgresConnection::Open(address);
}

}  // namespace

absl::Status AwaitAllServers(const PostgresOptions& options) {
  TK_ASSIGN_OR_RETURN(const auto db, ConnectOnce(options));
  const std::string servers =
      AwaitServers(*db, std::nullopt, options.retry_timeout);
  TK_RETURN_IF_ERROR(db->TakeError());
  if (servers.empty()) return absl::OkStatus();
  return Error(
      Reason::kStoreLocked,
      "cannot replace the catalog while servers use it: {}. Stop them first",
      servers);
}

absl::StatusOr<std::string> SetSchemaAside(const PostgresOptions& options) {
  TK_ASSIGN_OR_RETURN(const auto db, ConnectOnce(options));
  std::string name;
  for (int number = 1;
       name.empty() ||
       db->Exists("SELECT 1 FROM pg_namespace WHERE nspname = ?1", {name});
       ++number) {
    name = fmt::format("tensorkeep_replaced_{}", number);
  }
  db->Script("ALTER SCHEMA tensorkeep RENAME TO " + name);
  TK_RETURN_IF_ERROR(db->TakeError());
  return "the schema " + Quote(name);
}

absl::Status EmptySchema(const PostgresOptions& options) {
  TK_ASSIGN_OR_RETURN(const auto db, ConnectOnce(options));
  const std::vector<std::string> tables = db->All<std::string>(
      "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = "
      "'tensorkeep'");
  if (!tables.empty())
    db->Script(fmt::format("DROP TABLE {}; DROP SEQUENCE ids; DROP DOMAIN word",
                           Join(tables, ", ")));
  return db->TakeError();
}

}  // namespace tensorkeep
