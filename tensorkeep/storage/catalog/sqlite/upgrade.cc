#include "tensorkeep/storage/catalog/sqlite/upgrade.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <span>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/storage/catalog/sqlite/rewrite.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/disk/disk.h"

namespace tensorkeep {
namespace {

constexpr int64_t kApplicationId = 0x544b4350;  // "TKCP"
constexpr int64_t kFirstFormatWithChecksums = 3;

std::string PathOfOlderCatalog(std::filesystem::path path, int64_t format) {
  return path.replace_filename(fmt::format("{}-format-{}{}",
                                           path.stem().string(), format,
                                           path.extension().string()));
}

// 0 for an empty file. It only reads.
absl::StatusOr<int64_t> ReadSqliteFormat(SqliteConnection& db,
                                         const std::string& path,
                                         const Migrations& migrations) {
  const int64_t application = db.IntOrZero("PRAGMA application_id");
  int64_t format = db.IntOrZero("PRAGMA user_version");
  const bool empty = !db.Exists("SELECT 1 FROM sqlite_schema LIMIT 1");
  TK_RETURN_IF_ERROR(db.TakeError());
  if (application == 0 && empty) return 0;
  if (application != kApplicationId || format == 0) {
    return Error(Reason::kStoreMismatch, "{} is not a Tensorkeep catalog",
                 Quote(path));
  }
  // Format 2 left the header at 1, and was told by a row.
  if (format == 1 &&
      db.Exists("SELECT 1 FROM sqlite_schema WHERE name = 'upkeep'") &&
      db.Exists("SELECT 1 FROM upkeep WHERE name = 'format'")) {
    format = 2;
  }
  TK_RETURN_IF_ERROR(db.TakeError());
  TK_RETURN_IF_ERROR(CheckFormatIsKnown(format, migrations, path));
  if (format >= kFirstFormatWithChecksums && !db.has_checksums()) {
    return Error(Reason::kDamagedData,
                 "catalog {} is damaged: its pages have no checksums; {}",
                 Quote(path), kAdviceToRecover);
  }
  return format;
}

absl::Status StartLog(SqliteConnection& db) {
  db.Script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
      "PRAGMA journal_size_limit = 33554432;"
      "PRAGMA cache_size = -16384; PRAGMA secure_delete = FAST");
  TK_RETURN_IF_ERROR(db.TakeError());
  // After a failed sync, the old log may be in the page cache and nowhere else.
  // Whatever was appended to it would be lost with it.
  db.Script("PRAGMA wal_checkpoint(TRUNCATE)");
  const absl::Status folded = db.TakeError();
  return ReasonOf(folded) == Reason::kDiskFull ? absl::OkStatus() : folded;
}

// Runs in the caller's transaction.
void Migrate(SqliteConnection& db, int64_t format,
             const Migrations& migrations) {
  for (const Migration& step : std::span(migrations).subspan(format)) {
    step(db, [&](std::string_view sql) { db.Script(std::string(sql)); });
  }
  db.Script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                        kApplicationId, migrations.size()));
}

absl::Status SyncPath(const std::string& path) {
  TK_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  return file.Sync();
}

absl::Status WriteUpgraded(SqliteConnection& old, int64_t format,
                           const std::string& target,
                           const SqliteOptions& options) {
  const uint64_t size =
      old.IntOrZero("PRAGMA page_count") * old.IntOrZero("PRAGMA page_size");
  if (options.disk != nullptr && !options.disk->MakeRoom(size).ok()) {
    return Error(Reason::kDiskFull,
                 "the disk needs {} free for a copy of the catalog",
                 FormatBytes(size));
  }
  TK_RETURN_IF_ERROR(old.TakeError());
  TK_ASSIGN_OR_RETURN(
      auto db, SqliteConnection::Open(target, SqliteConnection::Access::kWrite,
                                      {.disk = options.disk}));
  // Nothing needs undoing in a file that is thrown away after any failure.
  db->Script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  // This lets Shrink work, and must come before the first page is written.
  db->Script("PRAGMA auto_vacuum = INCREMENTAL");
  db->WriteFreePagesToo();
  db->Script("PRAGMA cache_size = -65536; BEGIN IMMEDIATE");
  int64_t lost = 0;
  if (format > 0) {
    TK_ASSIGN_OR_RETURN(lost, RewriteCatalog(old, *db));
  }
  Migrate(*db, format, options.migrations);
  if (lost > 0) Recount(*db);
  db->Script("COMMIT");
  TK_RETURN_IF_ERROR(db->TakeError());
  db.reset();
  return SyncPath(target);
}

// Leaves the whole catalog in its one file.
absl::Status CloseWithoutLog(std::unique_ptr<SqliteConnection> db,
                             const std::string& path) {
  const bool busy = db->IntOrZero("PRAGMA wal_checkpoint(TRUNCATE)") != 0;
  TK_RETURN_IF_ERROR(db->TakeError());
  if (busy) {
    return Error(Reason::kStoreLocked, "another program is reading catalog {}",
                 Quote(path));
  }
  db.reset();
  for (const char* suffix : {"-wal", "-shm"}) {
    if (unlink((path + suffix).c_str()) != 0 && errno != ENOENT) {
      return ErrnoError("remove", path + suffix);
    }
  }
  return absl::OkStatus();
}

absl::Status KeepOlderCatalog(const std::string& path,
                              const std::string& kept) {
  if (link(path.c_str(), kept.c_str()) == 0) return absl::OkStatus();
  // Not every file system has links.
  const std::string partial = kept + ".partial";
  const absl::Cleanup remove = [&] { unlink(partial.c_str()); };
  std::error_code error;
  std::filesystem::copy_file(
      path, partial, std::filesystem::copy_options::overwrite_existing, error);
  if (error) {
    errno = error.value();
    return ErrnoError("write", partial);
  }
  TK_RETURN_IF_ERROR(SyncPath(partial));
  if (std::rename(partial.c_str(), kept.c_str()) == 0) return absl::OkStatus();
  return ErrnoError("rename", partial);
}

// Every step leaves a catalog that the earlier release can open, until the
// rename.
absl::Status ReplaceWithUpgraded(std::unique_ptr<SqliteConnection> old,
                                 int64_t format, const std::string& path,
                                 const std::string& folder,
                                 const SqliteOptions& options) {
  const std::string kept = PathOfOlderCatalog(path, format);
  const std::string upgraded = path + ".partial";
  // What an earlier attempt left would take the room that this one needs.
  unlink(kept.c_str());
  unlink(upgraded.c_str());
  const absl::Cleanup remove = [&] { unlink(upgraded.c_str()); };
  TK_RETURN_IF_ERROR(WriteUpgraded(*old, format, upgraded, options));
  TK_RETURN_IF_ERROR(CloseWithoutLog(std::move(old), path));
  if (format > 0) {
    TK_RETURN_IF_ERROR(About("cannot keep a copy of catalog", path,
                             KeepOlderCatalog(path, kept)));
  }
  // Or a power cut could bring the old log back, beside the new file.
  TK_RETURN_IF_ERROR(SyncPath(folder));
  if (std::rename(upgraded.c_str(), path.c_str()) == 0) return absl::OkStatus();
  return ErrnoError("rename", upgraded);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SqliteConnection>> OpenUpgraded(
    const std::string& path, const SqliteOptions& options) {
  // SQLite would take it for an empty file, and write over it.
  if (std::error_code absent; std::filesystem::file_size(path, absent) == 1) {
    return Error(Reason::kDamagedData, "catalog {} is cut off; {}", Quote(path),
                 kAdviceToRecover);
  }
  TK_ASSIGN_OR_RETURN(
      auto db,
      SqliteConnection::Open(path, SqliteConnection::Access::kWrite,
                             {.disk = options.disk, .allow_unchecked = true}));
  TK_ASSIGN_OR_RETURN(const int64_t format,
                      ReadSqliteFormat(*db, path, options.migrations));
  if (format < std::ssize(options.migrations)) {
    if (format > 0 && options.before_upgrade) {
      TK_RETURN_IF_ERROR(options.before_upgrade(*db));
    }
    const std::string folder =
        std::filesystem::path(path).replace_filename(".");
    TK_RETURN_IF_ERROR(UpgradeFailed(
        format,
        ReplaceWithUpgraded(std::move(db), format, path, folder, options)));
    TK_RETURN_IF_ERROR(SyncPath(folder));
    return OpenUpgraded(path, options);
  }
  TK_RETURN_IF_ERROR(StartLog(*db));
  return db;
}

void RemoveOlderCatalogs(const std::string& path, int64_t format) {
  for (int64_t older = 1; older < format; ++older) {
    unlink(PathOfOlderCatalog(path, older).c_str());
  }
}

}  // namespace tensorkeep
