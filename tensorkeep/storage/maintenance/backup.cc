// The lease comes first, then the marker, then the catalog. So every pack that
// the copy needs is kept, and its marker is never of a later generation.

#include "tensorkeep/storage/maintenance/backup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <optional>
#include <system_error>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/sqlite/connection.h"
#include "tensorkeep/storage/catalog/sqlite/copy.h"
#include "tensorkeep/storage/catalog/tables/backup_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/maintenance/catalog_check.h"
#include "tensorkeep/storage/model/paging.h"

namespace tensorkeep {
namespace {

constexpr size_t kBackupIdBytes = 16;
constexpr size_t kBackupIdDigits = 2 * kBackupIdBytes;
constexpr absl::Duration kBackupRenewal = absl::Minutes(1);
constexpr const char* kCopiesFolder = "/snapshots";

// The id of a pack's file is kMarkerFileId plus the pack's.
constexpr uint64_t kCatalogFileId = 1;
constexpr uint64_t kMarkerFileId = 2;
constexpr uint64_t kMaxFileId = std::numeric_limits<int64_t>::max();

absl::StatusOr<absl::Duration> BackupLeaseLeft(Store& store,
                                               const std::string& id) {
  return store.catalog().Query([&](Transaction& txn) {
    const std::optional<Micros> expires = ExpiryOfBackup(txn, id);
    return absl::Microseconds(expires.value_or(0) - store.horizon().At(txn));
  });
}

absl::Status CheckDescent(Transaction& txn, const std::string& store_id,
                          const v1::BeginBackupRequest& request) {
  if (!request.store_id().empty() && request.store_id() != store_id) {
    return Error(Reason::kStoreMismatch,
                 "the earlier backup is of store {}, and the server has store "
                 "{}; back up into a new folder",
                 Quote(request.store_id()), store_id);
  }
  if (!request.earlier_backup_id().empty() &&
      !ExpiryOfBackup(txn, request.earlier_backup_id())) {
    return Error(Reason::kStoreMismatch,
                 "the server's catalog was lost, or restored from before the "
                 "earlier backup, which may have versions that the server "
                 "lacks; keep it, and back up into a new folder");
  }
  return absl::OkStatus();
}

absl::Status CheckRoomForCopy(Store& store, uint64_t size) {
  absl::Status room = store.catalog_disk().Admit(size);
  if (ReasonOf(room) != Reason::kDiskFull) return room;
  return Error(Reason::kDiskFull,
               "a backup needs {} on the server for a copy of the catalog: {}",
               FormatBytes(size), MessageOf(room));
}

// Removes only the catalog's copies, since a user may keep files of their own
// in a folder of this name.
std::error_code RemoveCopies(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error);
       !error && entry != fs::directory_iterator();) {
    const std::string name = entry->path().filename();
    if (name.find(".sqlite") == kBackupIdDigits &&
        FromHex(name.substr(0, kBackupIdDigits))) {
      fs::remove(entry->path(), error);
    }
    if (!error) entry.increment(error);
  }
  rmdir(folder.c_str());  // Fails, rightly, if anything else is there.
  return error == std::errc::no_such_file_or_directory ? std::error_code()
                                                       : error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backup>> Backup::Begin(
    Store& store, const std::string& folder,
    const v1::BeginBackupRequest& request, const CancelCheck& cancel_check) {
  if (store.catalog().shared()) {
    return Error(Reason::kInvalidRequest,
                 "this server's catalog is in PostgreSQL: back it up with that "
                 "database's own tools, or use `tensorkeep copy`");
  }
  std::unique_ptr<Backup> backup(new Backup(store));
  TK_RETURN_IF_ERROR(backup->TakeLease(request));
  // SQLite's check of a large catalog can go for minutes without a cancel
  // check.
  Periodic renewer;
  renewer.Every(kBackupRenewal, [&] {
    backup->Renew().IgnoreError();  // The next cancel check will see it.
  });
  const absl::Status status = backup->Capture(folder, [&] {
    TK_RETURN_IF_ERROR(cancel_check());
    return backup->Renew();
  });
  renewer.Stop();
  TK_RETURN_IF_ERROR(status);
  return backup;
}

Backup::Backup(Store& store) : store_(store) {
  summary_.set_backup_id(ToHex(RandomBytes(kBackupIdBytes)));
}

Backup::~Backup() {
  if (!copy_path_.empty()) unlink(copy_path_.c_str());
  if (time_ == 0) return;
  // If this fails, the lease runs out by itself.
  store_.catalog()
      .Apply(
          Lock::OfUpkeep(),
          [&](Transaction& txn) { SetExpiryOfBackup(txn, id(), 0, 0); },
          Catalog::Sync::kLazy)
      .IgnoreError();
}

absl::Status Backup::TakeLease(const v1::BeginBackupRequest& request) {
  return store_.catalog().Write(Lock::OfUpkeep(), [&](Transaction& txn) {
    summary_.set_store_id(ReadStoreRow(txn).id);
    TK_RETURN_IF_ERROR(CheckDescent(txn, summary_.store_id(), request));
    time_ = txn.now();
    ToProto(absl::FromUnixMicros(time_), summary_.mutable_time());
    InsertBackup(txn, id(), After(store_.horizon().At(txn), kBackupLease));
    return absl::OkStatus();
  });
}

absl::Status Backup::Renew() {
  TK_ASSIGN_OR_RETURN(const absl::Duration left, BackupLeaseLeft(store_, id()));
  if (left > kBackupLease - kBackupRenewal) return absl::OkStatus();
  return store_.catalog().Write(
      Lock::OfUpkeep(),
      [&](Transaction& txn) {
        const Micros horizon = store_.horizon().At(txn);
        // Once it has run out, packs may be gone.
        return SetExpiryOfBackup(txn, id(), horizon,
                                 After(horizon, kBackupLease))
                   ? absl::OkStatus()
                   : BackupNotOpen(id());
      },
      Catalog::Sync::kLazy);
}

bool Backup::expired() const {
  const absl::StatusOr<absl::Duration> left = BackupLeaseLeft(store_, id());
  return left.ok() && *left <= absl::ZeroDuration();
}

absl::Status Backup::Capture(const std::string& folder,
                             const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const std::optional<std::string> marker,
                      store_.packs().ReadMarker());
  marker_ = marker.value_or("");
  if (marker_.find(summary_.store_id()) == std::string::npos) {
    return Error(Reason::kDamagedData,
                 "the marker beside the server's packs is missing or damaged");
  }

  const std::string source = folder + "/catalog.sqlite";
  TK_ASSIGN_OR_RETURN(const uint64_t size, SizeOfCatalogCopy(source));
  TK_RETURN_IF_ERROR(CheckRoomForCopy(store_, size));
  TK_ASSIGN_OR_RETURN(const File copies,
                      File::MakeFolder(folder + kCopiesFolder));
  copy_path_ = fmt::format("{}/{}.sqlite", copies.path(), id());
  if (absl::Status copied = CopyCatalog(source, copy_path_, cancel_check);
      !copied.ok()) {
    // Only a check of the catalog itself tells whether it or its copy is
    // damaged.
    if (ReasonOf(copied) == Reason::kDamagedData) {
      TK_RETURN_IF_ERROR(store_.catalog().CheckPages(cancel_check));
    }
    return copied;
  }

  TK_ASSIGN_OR_RETURN(
      std::unique_ptr<SqliteConnection> copy,
      SqliteConnection::Open(copy_path_, SqliteConnection::Access::kWrite));
  copy->time = time_;
  TK_RETURN_IF_ERROR(Tidy(*copy));
  TK_ASSIGN_OR_RETURN(copy_damage_, FindCatalogDamage(*copy, cancel_check));
  TK_RETURN_IF_ERROR(copy->TakeError());

  TK_ASSIGN_OR_RETURN(copy_file_, File::Open(copy_path_, O_RDONLY));
  TK_ASSIGN_OR_RETURN(const struct stat info, copy_file_.Stat());
  copy_size_ = info.st_size;
  const absl::MutexLock lock(&copy_mutex_);
  copy_ = std::move(copy);
  return absl::OkStatus();
}

// Makes it the catalog of a folder that has exactly the packs which it needs.
absl::Status Backup::Tidy(SqliteConnection& copy) {
  copy.Script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  summary_.set_collection_held(CollectionSuspension(copy));
  summary_.set_version_count(TotalsOfLiveVersions(copy).count);
  RemoveRowsOfDeadPacks(copy);
  ResumeCollection(copy);
  EndAllBackups(copy);
  SetVariable(copy, Variable::kBackupTaken, time_);
  return copy.TakeError();
}

absl::StatusOr<v1::ListBackupFilesResponse> Backup::ListFiles(
    const v1::ListBackupFilesRequest& request) {
  const std::optional<uint64_t> after =
      request.page_token().empty() ? 0 : ParseUint(request.page_token());
  if (!after || *after > kMaxFileId) return BadPageToken(request.page_token());
  TK_RETURN_IF_ERROR(Renew());

  const int limit = PageLimit(request.page_size());
  v1::ListBackupFilesResponse out;
  const auto add = [&](uint64_t id, const std::string& path, uint64_t size) {
    if (id <= *after || out.files_size() == limit) return;
    v1::BackupFile& file = *out.add_files();
    file.set_id(id);
    file.set_path(path);
    file.set_size(size);
  };
  add(kCatalogFileId, "catalog.sqlite", copy_size_);
  add(kMarkerFileId, "packs/store", marker_.size());

  const absl::MutexLock lock(&copy_mutex_);
  for (const PackRow& pack : PacksAfter(
           *copy_, std::max(*after, kMarkerFileId) - kMarkerFileId, limit)) {
    add(kMarkerFileId + pack.id, fmt::format("packs/{}.pack", pack.name),
        pack.size);
  }
  TK_RETURN_IF_ERROR(copy_->TakeError());
  out.set_next_page_token(
      EndPage(*out.mutable_files(), limit,
              [](const v1::BackupFile& file) { return file.id(); }));
  return out;
}

absl::StatusOr<Backup::Reader> Backup::Open(uint64_t file_id) {
  TK_RETURN_IF_ERROR(Renew());
  // Renewed after the read, so that a pack which was collected because the
  // lease ran out is never taken for damage.
  const auto reader = [this](uint64_t size, const auto& read_at) {
    return Reader{size, [this, read_at](uint64_t offset) {
                    absl::StatusOr<CopiedBytes> copied = read_at(offset);
                    if (absl::Status lease = Renew(); !lease.ok()) {
                      copied = std::move(lease);
                    }
                    return copied;
                  }};
  };
  if (file_id == kCatalogFileId) {
    return reader(copy_size_,
                  [this](uint64_t offset) { return ReadCatalog(offset); });
  }
  if (file_id == kMarkerFileId) {
    return reader(marker_.size(), [this](uint64_t offset) {
      return CopiedBytes{Bytes(marker_.substr(offset))};
    });
  }
  const absl::MutexLock lock(&copy_mutex_);
  absl::StatusOr<PackCopy> pack =
      PackCopy::Load(*copy_, static_cast<int64_t>(file_id - kMarkerFileId));
  TK_RETURN_IF_ERROR(copy_->TakeError());
  TK_RETURN_IF_ERROR(pack.status());
  const auto shared = std::make_shared<const PackCopy>(*std::move(pack));
  return reader(shared->size(), [this, shared](uint64_t offset) {
    return shared->ReadAt(store_, offset);
  });
}

absl::StatusOr<CopiedBytes> Backup::ReadCatalog(uint64_t offset) const {
  std::string bytes(std::min<uint64_t>(kMaxChunkBytes, copy_size_ - offset),
                    '\0');
  TK_ASSIGN_OR_RETURN(const size_t count, copy_file_.ReadAt(offset, bytes));
  if (count < bytes.size()) {
    return Error(Reason::kIoError, "{} has shrunk", Quote(copy_path_));
  }
  return CopiedBytes{Bytes(std::move(bytes)), copy_damage_};
}

absl::Status MarkBackupTaken(Store& store, const std::string& backup_id) {
  TK_RETURN_IF_ERROR(
      store.catalog().Write(Lock::OfUpkeep(), [&](Transaction& txn) {
        if (!ExpiryOfBackup(txn, backup_id)) return BackupNotOpen(backup_id);
        SetVariable(txn, Variable::kBackupTaken, txn.now());
        return absl::OkStatus();
      }));
  store.catalog().DropCopyFromBeforeUpgrade();
  return absl::OkStatus();
}

absl::Status ClearBackups(Store& store, const std::string& folder) {
  const std::error_code error = RemoveCopies(folder + kCopiesFolder);
  TK_RETURN_IF_ERROR(store.catalog().Apply(Lock::OfUpkeep(), EndAllBackups,
                                           Catalog::Sync::kLazy));
  if (!error) return absl::OkStatus();
  return Error(Reason::kIoError, "cannot remove {}: {}",
               Quote(folder + kCopiesFolder), error.message());
}

absl::Status BackupNotOpen(const std::string& backup_id) {
  return Error(Reason::kBackupNotFound,
               "backup {} is not open: it was ended or unused for {}, or the "
               "server has restarted",
               Quote(backup_id), absl::FormatDuration(kBackupLease));
}

}  // namespace tensorkeep
