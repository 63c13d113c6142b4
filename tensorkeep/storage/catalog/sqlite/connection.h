// One connection to SQLite, as a Transaction. Not thread-safe.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_CONNECTION_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_CONNECTION_H_

#include <forward_list>
#include <memory>
#include <string>
#include <utility>

#include <algorithm>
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

  // A file that it makes has page checksums.
  static absl::StatusOr<std::unique_ptr<SqliteConnection>> Open(
      const std::string& path, Access access, CatalogVfs::Options files = {});

  SqliteConnection(const SqliteConnection&) = delete;
  SqliteConnection& operator=(const SqliteConnection&) = delete;
  ~SqliteConnection();

  // It queues nothing: statements run at once.
  void Submit(const char* sql, size_t runs, Binder binder,
              Receiver receiver) override;
  void Wait() override {}
  Pending<std::vector<int64_t>> AskForIds(size_t count) override;
  void SkipIdsTo(int64_t id) override { last_id = std::max(last_id, id); }
  Micros now() override { return time; }
  void Announce(std::string_view model) override { announced.emplace(model); }

  // Runs statements without keeping them prepared.
  void Script(const std::string& sql);

  // Makes `sql` last as a literal does, so that it can be run like one.
  const char* Keep(std::string sql) {
    return kept_.emplace_front(std::move(sql)).c_str();
  }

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
  // to `timeout`, and returns how many of its pages are now there. A failure
  // loses nothing, since the log stays; only kDamagedData is reported.
  absl::StatusOr<int> FoldLog(absl::Duration timeout);

  // Reads every page that is in use, and compares each index with its table.
  // Each table takes one transaction. kDamagedData.
  absl::Status CheckPages();

  // Without a log, SQLite would skip a page that it has freed. That could leave
  // a hole, with no checksum, which it reads when it uses the page again.
  void WriteFreePagesToo() { Script("PRAGMA secure_delete = ON"); }

  bool has_checksums() const { return vfs_.checked(); }

  // Whether a sync has ever failed on this connection.
  bool sync_failed() const { return sync_failed_; }

  // Kept by whoever begins transactions.
  int64_t last_id = 0;
  Micros time = 0;
  absl::flat_hash_set<std::string> announced;

 private:
  SqliteConnection(std::string path, CatalogVfs::Options files)
      : path_(std::move(path)), vfs_(std::move(files)) {}

  sqlite3_stmt* Prepare(const char* sql);
  void Step(sqlite3_stmt* statement, SqlArgs args, Visitor visit);
  bool Check(int code);
  absl::Status Damaged(std::string_view symptom) const;

  std::string path_;
  CatalogVfs vfs_;
  sqlite3* db_ = nullptr;
  int log_pages_ = 0;
  // By the address of the literal.
  absl::flat_hash_map<const void*, sqlite3_stmt*> statements_;
  std::forward_list<std::string> kept_;
  CancelCheck cancel_check_;
  absl::Status error_;
  bool sync_failed_ = false;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_CONNECTION_H_
