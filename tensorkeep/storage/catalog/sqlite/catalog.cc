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
#include "tensorkeep/storage/catalog/sqlite/copy.h"
#include "tensorkeep/storage/catalog/sqlite/synced_log.h"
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
                std::unique_ptr<SyncedLog> synced_log,
                std::unique_ptr<SqliteConnection> writer)
      : path_(std::move(path)),
        clock_(std::move(clock)),
        options_(std::move(options)),
        synced_log_(std::move(synced_log)),
        writer_(std::move(writer)) {}

  absl::Status Read(Body body) override {
    absl::StatusOr<std::unique_ptr<SqliteConnection>> taken = TakeReader();
    TK_RETURN_IF_ERROR(NoteDamage(taken.status()));
    std::unique_ptr<SqliteConnection> reader = *std::move(taken);
    reader->time = absl::ToUnixMicros(clock_());
    reader->Run("BEGIN");
    absl::Status status = body(*reader);
    reader->Run("COMMIT");
    TK_RETURN_IF_ERROR(NoteDamage(reader->TakeError()));
    const absl::MutexLock lock(&readers_mutex_);
    readers_.push_back(std::move(reader));
    return status;
  }

  // There is one writer, so every write has all the locks.
  absl::Status Write(const Lock& /*lock*/, Body body, Sync sync) override {
    return Queue({.body = body, .sync = sync});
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
    bool more = false;
    const auto body = [&](Transaction& txn) {
      const auto unused = [&] {
        return txn.Int("PRAGMA freelist_count").value_or(0);
      };
      const int64_t before = unused();
      txn.Run("PRAGMA incremental_vacuum(256)");
      shrunk_ = shrunk_ || unused() < before;
      more = unused() > 0 && unused() < before;
      return absl::OkStatus();
    };
    // A transaction that grew the file again would read the pages that it had
    // cut off, which need never have been written.
    TK_RETURN_IF_ERROR(
        Queue({.body = body, .sync = Sync::kLazy, .alone = true}));
    return more;
  }

  void DropCopyFromBeforeUpgrade() override {
    RemoveOlderCatalogs(path_, std::ssize(options_.migrations));
  }

  void DropCached() override {
    if (file_.ok()) posix_fadvise(file_->fd(), 0, 0, POSIX_FADV_DONTNEED);
    const absl::MutexLock lock(&readers_mutex_);
    readers_.clear();
  }

  absl::Status CheckPages(const CancelCheck& cancel_check) override {
    DropCached();
    return NoteDamage(CheckCatalogPages(path_, cancel_check));
  }

 private:
  struct Request {
    Body body;
    Sync sync;
    bool alone = false;  // Whether it needs a transaction of its own.
    absl::Status status;
  };

  absl::Status Queue(Request request) {
    turns_.Take("", request, [this](std::span<Request* const> waiting) {
      const auto alone = std::ranges::find(waiting, true, &Request::alone);
      const std::span<Request* const> batch =
          waiting.first(std::max<size_t>(1, alone - waiting.begin()));
      if (const absl::Status status = Commit(batch); !status.ok()) {
        for (Request* member : batch) member->status = status;
      }
      return batch.size();
    });
    return request.status;
  }

  // Takes the engine's errors only: a body's kDamagedData is about a version.
  absl::Status NoteDamage(absl::Status status) {
    if (!status.ok() && ReasonOf(status) == Reason::kDamagedData) {
      damage().Set(status);
    }
    return status;
  }

  absl::StatusOr<std::unique_ptr<SqliteConnection>> TakeReader() {
    if (const absl::MutexLock lock(&readers_mutex_); !readers_.empty()) {
      std::unique_ptr<SqliteConnection> reader = std::move(readers_.back());
      readers_.pop_back();
      return reader;
    }
    return SqliteConnection::Open(path_, Access::kRead);
  }

  absl::Status Commit(std::span<Request* const> batch) {
    TK_RETURN_IF_ERROR(damage().status());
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
    for (Request* request : batch)
      RunBody(*request, /*alone=*/batch.size() == 1);
    const bool undone = batch.size() == 1 && !batch.front()->status.ok();
    if (undone) db.last_id = last_id;
    if (db.last_id != last_id) {
      db.Run("UPDATE store SET last_id = ?1", {db.last_id});
    }
    for (const std::string& model : db.announced) feed().Foretell(model);
    const absl::Time start = absl::Now();
    db.Run("COMMIT");
    db.Rollback();
    absl::Status status = NoteDamage(db.TakeError());
    const int pages = db.TakeLogPages();
    if (status.ok() && durable_ == true) {
      if (options_.on_sync) options_.on_sync(absl::Now() - start);
      synced_log_->Synced(pages);
    }
    if (!status.ok()) durable_.reset();
    for (const std::string& model : std::exchange(db.announced, {}))
      feed().Publish(model);
    TendLog(pages, ReasonOf(status) == Reason::kDiskFull);
    return status;
  }

  // A savepoint copies each page that changes, so a lone request goes without.
  void RunBody(Request& request, bool alone) {
    SqliteConnection& db = *writer_;
    db.time = absl::ToUnixMicros(clock_());
    if (!alone) db.Run("SAVEPOINT request");
    request.status = request.body(db);
    if (!request.status.ok())
      db.Run(alone ? "ROLLBACK" : "ROLLBACK TO request");
    if (!request.status.ok() && alone) db.Run("BEGIN IMMEDIATE");
    if (!alone) db.Run("RELEASE request");
  }

  void TendLog(int pages, bool disk_full) {
    // The file gets shorter only as the log is folded in.
    if (std::exchange(shrunk_, false) || disk_full) {
      return FoldLog(kReaderTimeout);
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
    FoldLog(wait ? kReaderTimeout : absl::ZeroDuration());
  }

  void FoldLog(absl::Duration timeout) {
    const absl::StatusOr<int> folded = writer_->FoldLog(timeout);
    // SQLite syncs the log before it copies from it.
    if (NoteDamage(folded.status()).ok()) synced_log_->Synced(*folded);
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
  const std::unique_ptr<SyncedLog> synced_log_;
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
  auto synced_log = std::make_unique<SyncedLog>(path);
  TK_RETURN_IF_ERROR(synced_log->Check());
  TK_ASSIGN_OR_RETURN(auto db, OpenUpgraded(path, options));
  db->last_id = db->Int("SELECT last_id FROM store").value_or(0);
  TK_RETURN_IF_ERROR(db->TakeError());
  return std::make_unique<SqliteCatalog>(path, std::move(clock),
                                         std::move(options),
                                         std::move(synced_log), std::move(db));
}

}  // namespace tensorkeep
