#include "tensorkeep/storage/catalog/sqlite/catalog.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/turns.h"
#include "tensorkeep/storage/catalog/sqlite/connection.h"
#include "tensorkeep/storage/catalog/sqlite/upgrade.h"
#include "tensorkeep/storage/disk/disk.h"

namespace tensorkeep {
namespace {

using Access = SqliteConnection::Access;

constexpr size_t kMaxWritesPerCommit = 256;

// The log is folded into the database, and begun again, at this many pages of
// 4 KiB. On a low disk it must make do with the blocks that it has.
constexpr int kLogPages = 4096;
constexpr int kLogPagesOnLowDisk = 256;
constexpr absl::Duration kReaderTimeout = absl::Milliseconds(100);

// Writers queue up. Whoever is first runs all that are waiting in one
// transaction, each under a savepoint, so that they share its sync.
//
// Only the writing connection checkpoints: before 3.51.3, SQLite can corrupt a
// database when one connection writes while another checkpoints.
class SqliteCatalog final : public Catalog {
 public:
  SqliteCatalog(std::string path, Clock clock, SqliteOptions options,
                std::unique_ptr<SqliteConnection> writer)
      : path_(std::move(path)),
        clock_(std::move(clock)),
        options_(std::move(options)),
        writer_(std::move(writer)) {}

  absl::Status Read(Body body) override {
    TK_ASSIGN_OR_RETURN(std::unique_ptr<SqliteConnection> reader, TakeReader());
    reader->time = absl::ToUnixMicros(clock_());
    reader->Run("BEGIN");
    absl::Status status = body(*reader);
    reader->Run("COMMIT");
    TK_RETURN_IF_ERROR(reader->TakeError());
    const absl::MutexLock lock(&readers_mutex_);
    readers_.push_back(std::move(reader));
    return status;
  }

  // There is one writer, so every write has all the locks.
  absl::Status Write(const Lock& /*lock*/, Body body, Sync sync) override {
    Request request{.body = body, .sync = sync};
    turns_.Take("", request, [this](std::span<Request* const> batch) {
      if (const absl::Status status = Commit(batch); !status.ok()) {
        for (Request* member : batch) member->status = status;
      }
      return batch.size();
    });
    return request.status;
  }

  uint64_t Size() const override {
    uint64_t total = 0;
    for (const char* suffix : {"", "-wal", "-shm"}) {
      std::error_code error;
      const uintmax_t size = std::filesystem::file_size(path_ + suffix, error);
      if (!error) total += size;
    }
    return total;
  }

  absl::StatusOr<bool> Shrink() override {
    return Update(
        Lock::All(),
        [this](Transaction& txn) {
          const auto unused = [&] {
            return txn.Int("PRAGMA freelist_count").value_or(0);
          };
          const int64_t before = unused();
          txn.Run("PRAGMA incremental_vacuum(256)");
          shrunk_ = shrunk_ || unused() < before;
          return unused() > 0 && unused() < before;
        },
        Sync::kLazy);
  }

  void DropCopyFromBeforeUpgrade() override {
    RemoveOlderCatalogs(path_, std::ssize(options_.migrations));
  }

  void DropCached() override {
    if (file_.ok()) posix_fadvise(file_->fd(), 0, 0, POSIX_FADV_DONTNEED);
    const absl::MutexLock lock(&readers_mutex_);
    readers_.clear();
  }

 private:
  struct Request {
    Body body;
    Sync sync;
    absl::Status status;
  };

  absl::StatusOr<std::unique_ptr<SqliteConnection>> TakeReader() {
    if (const absl::MutexLock lock(&readers_mutex_); !readers_.empty()) {
      std::unique_ptr<SqliteConnection> reader = std::move(readers_.back());
      readers_.pop_back();
      return reader;
    }
    return SqliteConnection::Open(path_, Access::kRead);
  }

  absl::Status Commit(std::span<Request* const> batch) {
    SqliteConnection& db = *writer_;
    if (db.sync_failed()) {
      // The kernel may have dropped the pages, and a later sync would succeed.
      return Error(Reason::kIoError,
                   "a sync of catalog {} failed, so it takes no more writes; "
                   "check the disk and restart the server",
                   Quote(path_));
    }
    SetDurable(std::ranges::count(batch, Sync::kDurable, &Request::sync) > 0);
    const int64_t last_id = db.last_id;
    db.Run("BEGIN IMMEDIATE");
    for (Request* request : batch) {
      db.time = absl::ToUnixMicros(clock_());
      db.Run("SAVEPOINT request");
      request->status = request->body(db);
      if (!request->status.ok()) db.Run("ROLLBACK TO request");
      db.Run("RELEASE request");
    }
    if (db.last_id != last_id) {
      db.Run("UPDATE store SET last_id = ?1", {db.last_id});
    }
    const absl::Time start = absl::Now();
    db.Run("COMMIT");
    db.Rollback();
    absl::Status status = db.TakeError();
    if (status.ok() && durable_ == true && options_.on_sync) {
      options_.on_sync(absl::Now() - start);
    }
    if (!status.ok()) durable_.reset();
    for (const std::string& model : std::exchange(db.announced, {}))
      feed().Publish(model);
    TendLog(db.TakeLogPages(), ReasonOf(status) == Reason::kDiskFull);
    return status;
  }

  void TendLog(int pages, bool disk_full) {
    // The file gets shorter only as the log is folded in.
    if (std::exchange(shrunk_, false) || disk_full) {
      return writer_->FoldLog(kReaderTimeout);
    }
    if (pages == 0) return;
    if (pages < waited_at_) waited_at_ = 0;
    if (pages < kLogPagesOnLowDisk) return;
    const int limit = options_.disk && options_.disk->IsLow()
                          ? kLogPagesOnLowDisk
                          : kLogPages;
    if (pages < limit) return;
    // Readers that overlap without end would keep the log from beginning again.
    // Waiting for them stalls writers, so it is done seldom, and not for long.
    const bool wait = pages >= std::max(waited_at_, limit) + limit;
    if (wait) waited_at_ = pages;
    writer_->FoldLog(wait ? kReaderTimeout : absl::ZeroDuration());
  }

  void SetDurable(bool durable) {
    if (std::exchange(durable_, durable) == durable) return;
    writer_->Script(durable ? "PRAGMA synchronous = FULL"
                            : "PRAGMA synchronous = NORMAL");
  }

  const std::string path_;
  const Clock clock_;
  const SqliteOptions options_;

  // Closed last: closing any descriptor of the file would end SQLite's locks.
  const absl::StatusOr<File> file_ = File::Open(path_, O_RDONLY);

  // These belong to the thread at the front of the queue.
  const std::unique_ptr<SqliteConnection> writer_;
  std::optional<bool> durable_;
  int waited_at_ = 0;  // The log's pages when readers were last waited for.
  bool shrunk_ = false;

  Turns<Request> turns_{kMaxWritesPerCommit};

  // Declared last, so that the writer closes last and folds in the log.
  absl::Mutex readers_mutex_;
  std::vector<std::unique_ptr<SqliteConnection>> readers_
      ABSL_GUARDED_BY(readers_mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> OpenSqliteCatalog(
    const std::string& path, Clock clock, SqliteOptions options) {
  TK_ASSIGN_OR_RETURN(
      std::unique_ptr<SqliteConnection> db,
      SqliteConnection::Open(path, Access::kWrite, options.disk));
  TK_ASSIGN_OR_RETURN(const int64_t format,
                      ReadSqliteFormat(*db, path, options.migrations));
  // This lets Shrink work, and must come before the first page is written.
  if (format == 0) db->Script("PRAGMA auto_vacuum = INCREMENTAL");
  db->Script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
      "PRAGMA journal_size_limit = 33554432;"
      "PRAGMA cache_size = -16384; PRAGMA secure_delete = FAST");
  TK_RETURN_IF_ERROR(db->TakeError());
  // After a failed sync, the old log may be in the page cache and nowhere else.
  // Whatever was appended to it would be lost with it.
  db->Script("PRAGMA wal_checkpoint(TRUNCATE)");
  if (absl::Status folded = db->TakeError();
      !folded.ok() && ReasonOf(folded) != Reason::kDiskFull) {
    return folded;
  }
  TK_RETURN_IF_ERROR(UpgradeSqlite(*db, path, format, options));
  db->last_id = db->Int("SELECT last_id FROM store").value_or(0);
  TK_RETURN_IF_ERROR(db->TakeError());
  return std::make_unique<SqliteCatalog>(path, std::move(clock),
                                         std::move(options), std::move(db));
}

}  // namespace tensorkeep
