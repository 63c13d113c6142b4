// One connection to SQLite, as a Transaction. Not thread-safe.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_CONNECTION_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_CONNECTION_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/sqlite/vfs.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tensorkeep {

// `path` as SQLite must be given it, which would take "file:..." for a URI.
inline std::string SqliteFileName(const std::string& path) {
  return path.starts_with('/') ? path : "./" + path;
}

class SqliteConnection final : public Transaction {
 public:
  enum class Access : uint8_t { kRead, kWrite };

  // With a `disk`, writes spend its ballast when they must.
  static absl::StatusOr<std::unique_ptr<SqliteConnection>> Open(
      const std::string& path, Access access,
      std::shared_ptr<Disk> disk = nullptr);

  SqliteConnection(const SqliteConnection&) = delete;
  SqliteConnection& operator=(const SqliteConnection&) = delete;
  ~SqliteConnection();

  // It queues nothing: statements run at once.
  void Submit(const char* sql, size_t runs, Binder binder,
              Receiver receiver) override;
  void Wait() override {}
  Pending<std::vector<int64_t>> AskForIds(size_t count) override;
  Micros now() override { return time; }
  void Announce(std::string_view model) override { announced.emplace(model); }

  // Runs statements without keeping them prepared.
  void Script(const std::string& sql);

  // From now on, a long statement fails as soon as `cancel_check` does.
  void StopOn(CancelCheck cancel_check);

  // The first error since the last call, which lets statements run again.
  absl::Status TakeError();

  // Ends the open transaction, if there is one.
  void Rollback();

  // The pages in the log after the last commit; 0 if none has written since the
  // last call. No commit checkpoints by itself.
  int TakeLogPages() { return std::exchange(log_pages_, 0); }

  // Copies what it can of the log into the database, waiting for readers for up
  // to `timeout`. A failure loses nothing: the log stays.
  void FoldLog(absl::Duration timeout);

  // Writes the database to the new file `path`, unsynced. It does not look into
  // the pages, so it copies a damaged database too.
  absl::Status CopyPagesTo(const std::string& path);

  // Whether a sync has ever failed on this connection.
  bool sync_failed() const { return sync_failed_; }

  // Kept by whoever begins transactions.
  int64_t last_id = 0;
  Micros time = 0;
  absl::flat_hash_set<std::string> announced;

 private:
  explicit SqliteConnection(std::string path) : path_(std::move(path)) {}

  sqlite3_stmt* Prepare(const char* sql);
  void Step(sqlite3_stmt* statement, SqlArgs args, Visitor visit);
  bool Check(int code);

  std::string path_;
  std::unique_ptr<BallastVfs> vfs_;
  sqlite3* db_ = nullptr;
  int log_pages_ = 0;
  // By the address of the literal.
  absl::flat_hash_map<const void*, sqlite3_stmt*> statements_;
  CancelCheck cancel_check_;
  absl::Status error_;
  bool sync_failed_ = false;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_CONNECTION_H_
