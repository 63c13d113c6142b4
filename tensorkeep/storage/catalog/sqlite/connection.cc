#include "tensorkeep/storage/catalog/sqlite/connection.h"

#include <sqlite3.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/sqlite/page_checksum.h"

namespace tensorkeep {
namespace {

constexpr int kBusyTimeoutMillis = 10'000;

class StatementRow final : public Row {
 public:
  explicit StatementRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Int(int column) const override {
    return sqlite3_column_int64(statement_, column);
  }

  std::string_view View(int column) const override {
    const void* data = sqlite3_column_blob(statement_, column);
    return {static_cast<const char*>(data),
            static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

// SQLite takes a null pointer for NULL, even with a length of 0.
const char* NonNull(std::string_view bytes) {
  return bytes.empty() ? "" : bytes.data();
}

int Bind(sqlite3_stmt* statement, int index, const SqlValue& arg) {
  if (const auto* number = std::get_if<int64_t>(&arg.value)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  if (const auto* text = std::get_if<std::string_view>(&arg.value)) {
    return sqlite3_bind_text64(statement, index, NonNull(*text), text->size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  const std::string_view bytes = std::get<Binary>(arg.value).bytes;
  return sqlite3_bind_blob64(statement, index, NonNull(bytes), bytes.size(),
                             SQLITE_STATIC);
}

int NoteLogPages(void* out, sqlite3* /*db*/, const char* /*name*/, int pages) {
  *static_cast<int*>(out) = pages;
  return SQLITE_OK;
}

void GiveNextId(sqlite3_context* call, int /*count*/,
                sqlite3_value** /*args*/) {
  sqlite3_result_int64(call, ++*static_cast<int64_t*>(sqlite3_user_data(call)));
}

bool IsCorruption(int code) {
  return code == SQLITE_IOERR_DATA || (code & 0xff) == SQLITE_CORRUPT ||
         (code & 0xff) == SQLITE_NOTADB;
}

Reason ReasonForCode(int code, int system_error) {
  switch (code & 0xff) {
    case SQLITE_FULL:
      return Reason::kDiskFull;
    case SQLITE_IOERR:
      return system_error == ENOSPC || system_error == EDQUOT
                 ? Reason::kDiskFull
                 : Reason::kIoError;
    default:
      return Reason::kIoError;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<SqliteConnection>> SqliteConnection::Open(
    const std::string& path, Access access, CatalogVfs::Options files) {
  // Counting allocations would put one lock around all connections.
  [[maybe_unused]] static const int kConfigured =
      sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

  std::unique_ptr<SqliteConnection> connection(
      new SqliteConnection(path, std::move(files)));
  const int flags = access == Access::kWrite
                        ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE
                        : SQLITE_OPEN_READONLY;
  if (connection->Check(
          sqlite3_open_v2(SqliteFileName(path).c_str(), &connection->db_,
                          flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE,
                          connection->vfs_.name()))) {
    sqlite3_busy_timeout(connection->db_, kBusyTimeoutMillis);
    sqlite3_wal_hook(connection->db_, NoteLogPages, &connection->log_pages_);
    connection->Check(sqlite3_create_function(
        connection->db_, "next_id", 0, SQLITE_UTF8 | SQLITE_DIRECTONLY,
        &connection->last_id, GiveNextId, nullptr, nullptr));
    connection->Script("PRAGMA temp_store = MEMORY");
    if (access == Access::kWrite && connection->has_checksums()) {
      // These two change nothing once the file has a page.
      connection->Script(
          fmt::format("PRAGMA page_size = {}", kSqlitePageBytes));
      int reserved = kPageChecksumBytes;
      connection->Check(sqlite3_file_control(
          connection->db_, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved));
    }
  }
  TK_RETURN_IF_ERROR(connection->TakeError());
  return connection;
}

SqliteConnection::~SqliteConnection() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(db_);
}

void SqliteConnection::Submit(const char* sql, size_t runs, Binder binder,
                              Receiver receiver) {
  sqlite3_stmt* const statement = Prepare(sql);
  int64_t changed = 0;
  for (size_t run = 0; run < runs && error_.ok(); ++run) {
    binder(run, [&](SqlArgs args) {
      Step(statement, args, [&](const Row& row) {
        if (receiver.row) receiver.row(run, row);
      });
    });
    changed += sqlite3_changes64(db_);
  }
  if (error_.ok() && receiver.end) receiver.end(changed);
}

Pending<std::vector<int64_t>> SqliteConnection::AskForIds(size_t count) {
  std::vector<int64_t> ids(count);
  for (int64_t& id : ids) id = ++last_id;
  return Pending(std::move(ids));
}

void SqliteConnection::Script(const std::string& sql) {
  if (!error_.ok()) return;
  errno = 0;
  Check(sqlite3_exec(db_, sql.c_str(), nullptr, nullptr, nullptr));
}

void SqliteConnection::StopOn(CancelCheck cancel_check) {
  // A few hundred rows, each of which may be a page of a manifest.
  constexpr int kInstructionsPerCheck = 2000;
  cancel_check_ = std::move(cancel_check);
  const auto stop = [](void* self) {
    auto& connection = *static_cast<SqliteConnection*>(self);
    connection.error_.Update(connection.cancel_check_());
    return connection.error_.ok() ? 0 : 1;
  };
  sqlite3_progress_handler(db_, kInstructionsPerCheck, stop, this);
}

absl::Status SqliteConnection::TakeError() {
  return std::exchange(error_, absl::OkStatus());
}

void SqliteConnection::Rollback() {
  if (sqlite3_get_autocommit(db_) == 0) {
    sqlite3_exec(db_, "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

absl::StatusOr<int> SqliteConnection::FoldLog(absl::Duration timeout) {
  const auto millis = static_cast<int>(absl::ToInt64Milliseconds(timeout));
  sqlite3_busy_timeout(db_, millis);
  int folded = 0;
  const int code = sqlite3_wal_checkpoint_v2(
      db_, nullptr,
      millis > 0 ? SQLITE_CHECKPOINT_RESTART : SQLITE_CHECKPOINT_PASSIVE,
      nullptr, &folded);
  sqlite3_busy_timeout(db_, kBusyTimeoutMillis);
  sync_failed_ = sync_failed_ || code == SQLITE_IOERR_FSYNC;
  if (IsCorruption(code)) return Damaged(sqlite3_errmsg(db_));
  return std::max(folded, 0);
}

absl::Status SqliteConnection::CheckPages() {
  std::vector<std::string> tables =
      All<std::string>("SELECT name FROM sqlite_schema WHERE type = 'table'");
  // SQLite checks its list of free pages with this one.
  tables.emplace_back("sqlite_schema");
  for (const std::string& table : tables) {
    const std::optional<std::string> verdict =
        Text(Keep(fmt::format("PRAGMA integrity_check(\"{}\")", table)));
    TK_RETURN_IF_ERROR(TakeError());
    if (verdict != "ok") return Damaged(verdict.value_or(""));
  }
  return absl::OkStatus();
}

sqlite3_stmt* SqliteConnection::Prepare(const char* sql) {
  if (!error_.ok()) return nullptr;
  errno = 0;
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) {
    Check(sqlite3_prepare_v3(db_, sql, -1, SQLITE_PREPARE_PERSISTENT,
                             &statement, nullptr));
  }
  return statement;
}

void SqliteConnection::Step(sqlite3_stmt* statement, SqlArgs args,
                            Visitor visit) {
  // As in PostgreSQL, a statement need not use its last parameters.
  args = args.subspan(0, sqlite3_bind_parameter_count(statement));
  int index = 0;
  for (const SqlValue& arg : args) {
    if (!Check(Bind(statement, ++index, arg))) return;
  }
  errno = 0;
  int code = sqlite3_step(statement);
  for (; code == SQLITE_ROW; code = sqlite3_step(statement)) {
    visit(StatementRow(statement));
  }
  if (code != SQLITE_DONE) Check(code);
  sqlite3_reset(statement);
}

bool SqliteConnection::Check(int code) {
  if (code == SQLITE_OK) return true;
  if (IsCorruption(code)) {
    error_.Update(Damaged(sqlite3_errmsg(db_)));
    return false;
  }
  // sqlite3_system_errno misses the failures of commits and of opening the log.
  const int cause = (code & 0xff) == SQLITE_IOERR ? errno : 0;
  sync_failed_ = sync_failed_ || code == SQLITE_IOERR_FSYNC;
  std::string message = sqlite3_errmsg(db_);
  // SQLite looks for a file that it could not create, which hides the cause.
  if (cause != 0 && cause != ENOENT) {
    message += ": " + std::generic_category().message(cause);
  }
  error_.Update(Error(ReasonForCode(code, cause), "catalog {}: {}",
                      Quote(path_), Printable(message)));
  return false;
}

absl::Status SqliteConnection::Damaged(std::string_view symptom) const {
  constexpr size_t kMaxSymptomBytes = 200;
  if (!vfs_.fault().empty()) symptom = vfs_.fault();
  // A store whose catalog has no checksums is too old to be recovered.
  return Error(Reason::kDamagedData, "catalog {} is damaged: {}; {}",
               Quote(path_), Printable(symptom.substr(0, kMaxSymptomBytes)),
               has_checksums() ? kAdviceToRecover : "restore a backup");
}

}  // namespace tensorkeep
