#include "tensorkeep/storage/catalog/schema/migrations.h"

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/schema/schema.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/annotation_table.h"

namespace tensorkeep {
namespace {

void ToFormat1(Transaction& /*txn*/, DefineTables define) {
  define(kFormat1Tables);
}

// Chunks may be compressed, or deltas. What was stored before is compressed
// like any new version.
void ToFormat2(Transaction& txn, DefineTables define) {
  define(kFormat2Tables);
  txn.Run(
      "INSERT INTO version_marks SELECT model, number, 'recode' FROM versions "
      "WHERE size > 262144 ON CONFLICT DO NOTHING");
}

void ToFormat3(Transaction& txn, DefineTables define) {
  define(kFormat3Tables);
  // In format 2 a delta held its base, under the negative of its own id.
  txn.Run(
      "INSERT INTO deltas SELECT -holder, chunk FROM holds WHERE holder < 0");
  txn.Run("DELETE FROM holds WHERE holder < 0");
  // An older replica that the upgrade did not see would now miss those bases,
  // and call its deltas damaged. Its queries fail on the new name instead.
  define("ALTER TABLE holds RENAME COLUMN holder TO held_by");
  // A server of format 1 kept no accounts. One of format 2 noted the generation
  // in which it had, which spares a scan of tables that may be damaged.
  if (!txn.Exists("SELECT 1 FROM upkeep, store "
                  "WHERE name = 'counted_generation' AND value = generation")) {
    Recount(txn);
  }
  txn.Run("DELETE FROM upkeep WHERE name IN ('format', 'counted_generation')");
  LabelStoredMetadata(txn);
}

}  // namespace

// To add a format, append its step, and add a store in that format beside
// tests/storage/format-1. A step never changes once it is released, so it may
// then no longer call the code in tables/.
Migrations KnownMigrations() { return {ToFormat1, ToFormat2, ToFormat3}; }

absl::Status CheckFormatIsKnown(int64_t format, const Migrations& migrations,
                                std::string_view name) {
  if (format >= 0 && format <= std::ssize(migrations)) return absl::OkStatus();
  return Error(
      Reason::kNewerFormat,
      "catalog {} has format {}, and this server knows up to {}; upgrade it",
      Quote(name), format, migrations.size());
}

absl::Status UpgradeFailed(int64_t format, const absl::Status& cause) {
  if (cause.ok() || format == 0) return cause;
  return Error(ReasonOf(cause),
               "cannot upgrade the store from format {}, in which the earlier "
               "release can still open it: {}",
               format, MessageOf(cause));
}

}  // namespace tensorkeep
