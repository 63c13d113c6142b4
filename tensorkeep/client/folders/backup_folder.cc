// Publishing goes in an order that leaves a whole backup after any step, each
// of which is durable before the next:
//
//  1. Record the old catalog and the new.
//  2. Move the new packs in.
//  3. Replace the catalog. From here on, the backup is the new one.
//  4. Replace the marker, which must never be newer than the catalog.
//  5. Remove the stale packs.
//  6. Record the new catalog alone.

#include "tensorkeep/client/folders/backup_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/base/private_folder.h"

namespace tensorkeep::client {
namespace {

using ItemState = BackupItem::State;

constexpr const char* kBackupStaging = "incoming";
constexpr size_t kBackupKeyBytes = 16;
constexpr size_t kPackNameDigits = 32;

// The name of a staged file that a later run must not rely on.
std::string PartName(const BackupItem& item) {
  return std::string(BaseNameOf(item.path)) + ".part";
}

std::string StagedName(const BackupItem& item) {
  return item.damage.empty() ? std::string(BaseNameOf(item.path))
                             : PartName(item);
}

// nullopt unless it is a regular file.
std::optional<uint64_t> SizeOfEntry(const File& folder,
                                    const std::string& name) {
  struct stat info{};
  if (fstatat(folder.fd(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(info.st_mode)) {
    return std::nullopt;
  }
  return info.st_size;
}

absl::StatusOr<std::vector<std::string>> NamesIn(const File& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder.path(), error);
       !error && entry != end(entry); entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (!error) return names;
  return Error(Reason::kIoError, "cannot list {}: {}", Quote(folder.path()),
               error.message());
}

absl::StatusOr<File> MakeSubfolder(const File& folder, const char* name) {
  if (mkdirat(folder.fd(), name, 0777) != 0 && errno != EEXIST) {
    return ErrnoError("write in", folder.path());
  }
  return folder.OpenChild(name, O_RDONLY | O_DIRECTORY);
}

absl::Status RemoveEntry(const File& folder, const std::string& name) {
  if (unlinkat(folder.fd(), name.c_str(), 0) == 0) return absl::OkStatus();
  return ErrnoError("remove", folder.path() + "/" + name);
}

absl::Status MoveEntry(const File& from, const std::string& name,
                       const File& to, const std::string& new_name) {
  if (renameat(from.fd(), name.c_str(), to.fd(), new_name.c_str()) == 0) {
    return absl::OkStatus();
  }
  return ErrnoError("write", to.path() + "/" + new_name);
}

// Block by block, each with the checksum so far.
absl::StatusOr<std::string> ChecksumOfEntry(Operation& operation,
                                            const File& folder,
                                            const std::string& name) {
  TK_ASSIGN_OR_RETURN(const File file, folder.OpenChild(name, O_RDONLY));
  std::string block(kMiB, '\0');
  std::string checksum;
  for (uint64_t offset = 0;; offset += block.size()) {
    TK_RETURN_IF_ERROR(operation.Check());
    TK_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(offset, block));
    const std::string_view parts[] = {checksum, {block.data(), count}};
    checksum = fmt::format("{:016x}", Checksum(parts));
    if (count < block.size()) return checksum;
  }
}

}  // namespace

bool BackupItem::IsPack(std::string_view path) {
  constexpr std::string_view kPrefix = "packs/";
  constexpr std::string_view kSuffix = ".pack";
  return path.size() == kPrefix.size() + kPackNameDigits + kSuffix.size() &&
         path.starts_with(kPrefix) && path.ends_with(kSuffix) &&
         FromHex(path.substr(kPrefix.size(), kPackNameDigits)).has_value();
}

absl::StatusOr<BackupFolder> BackupFolder::Open(Operation& operation,
                                                const std::string& path) {
  BackupFolder folder;
  TK_ASSIGN_OR_RETURN(folder.root_, MakePrivateFolder(path));
  // Without file locks the backup goes ahead, since no server can run there.
  if (flock(folder.root_.fd(), LOCK_EX | LOCK_NB) != 0 &&
      errno == EWOULDBLOCK) {
    return Error(Reason::kStoreLocked,
                 "{} is in use by a server or another backup", Quote(path));
  }
  TK_ASSIGN_OR_RETURN(std::optional<BackupRecord> record,
                      BackupRecord::Read(folder.root_));
  if (record) {
    folder.record_ = *std::move(record);
    TK_RETURN_IF_ERROR(folder.IdentifyCatalog(operation));
  } else {
    TK_RETURN_IF_ERROR(folder.CheckUnused());
  }
  if (!folder.record_.unfinished) {
    folder.record_.unfinished = ToHex(RandomBytes(kBackupKeyBytes));
  }
  return folder;
}

absl::Status BackupFolder::CheckUnused() const {
  if (SizeOfEntry(root_, BackupItem::kCatalog)) {
    return Error(Reason::kStoreMismatch,
                 "{} is a server's data folder, not a backup; back up into a "
                 "new folder",
                 Quote(root_.path()));
  }
  TK_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(root_));
  for (const std::string& name : names) {
    // Many new volumes have "lost+found" or ".snapshot" at their root.
    if (name != "lost+found" && name != ".snapshot" &&
        name != BackupRecord::kTemporaryName) {
      return Error(Reason::kStoreMismatch,
                   "{} is neither empty nor a backup: it holds {}",
                   Quote(root_.path()), Quote(name));
    }
  }
  return absl::OkStatus();
}

// Leaves in the record only the catalog that is here, if one is. Every start of
// a server changes the catalog, or leaves a log that belongs to it.
absl::Status BackupFolder::IdentifyCatalog(Operation& operation) {
  const std::string name = BackupItem::kCatalog;
  if (!SizeOfEntry(root_, name + "-wal") &&
      !SizeOfEntry(root_, name + "-journal")) {
    const absl::StatusOr<std::string> checksum =
        ChecksumOfEntry(operation, root_, name);
    if (ReasonOf(checksum.status()) == Reason::kFileNotFound) {
      record_.catalogs.clear();
      return absl::OkStatus();
    }
    TK_RETURN_IF_ERROR(checksum.status());
    std::erase_if(record_.catalogs, [&](const BackupRecord::Catalog& catalog) {
      return catalog.checksum != *checksum;
    });
    if (!record_.catalogs.empty()) return absl::OkStatus();
  }
  return Error(Reason::kStoreMismatch,
               "the catalog in {} has changed since it was backed up: a server "
               "was run on it, or it is damaged. Back up into a new folder, or "
               "give up what it holds by removing catalog.sqlite* there",
               Quote(root_.path()));
}

std::string BackupFolder::earlier_backup_id() const {
  return record_.catalogs.empty() ? "" : record_.catalogs.front().backup_id;
}

absl::Status BackupFolder::Prepare(const std::string& store_id,
                                   std::span<BackupItem> items) {
  record_.store_id = store_id;
  TK_RETURN_IF_ERROR(record_.Write(root_));
  TK_ASSIGN_OR_RETURN(packs_, MakeSubfolder(root_, "packs"));
  TK_ASSIGN_OR_RETURN(staging_, MakeSubfolder(root_, kBackupStaging));

  std::set<std::string_view> staged;
  for (BackupItem& item : items) {
    if (!BackupItem::IsPack(item.path)) continue;
    const std::string name = StagedName(item);
    if (SizeOfEntry(packs_, name) == item.size &&
        !record_.damaged.contains(item.path)) {
      item.state = ItemState::kInPlace;
    } else if (SizeOfEntry(staging_, name) == item.size) {
      item.state = ItemState::kStaged;
      staged.insert(BaseNameOf(item.path));
    }
  }
  TK_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(staging_));
  for (const std::string& name : names) {
    if (!staged.contains(name)) TK_RETURN_IF_ERROR(RemoveEntry(staging_, name));
  }
  return absl::OkStatus();
}

absl::StatusOr<File> BackupFolder::Create(const BackupItem& item) const {
  return staging_.OpenChild(PartName(item), O_WRONLY | O_CREAT | O_EXCL);
}

absl::Status BackupFolder::Keep(const File& file, BackupItem& item) const {
  if (!item.damage.empty() && !record_.catalogs.empty()) {
    // What the earlier backup has may be less damaged.
    if (Tolerates(item)) item.state = ItemState::kInPlace;
    return RemoveEntry(staging_, PartName(item));
  }
  TK_RETURN_IF_ERROR(file.Sync());
  item.state = ItemState::kStaged;
  return MoveEntry(staging_, PartName(item), staging_, StagedName(item));
}

bool BackupFolder::Tolerates(const BackupItem& item) const {
  return record_.catalogs.empty() ||
         (BackupItem::IsPack(item.path) &&
          record_.damaged.contains(item.path) &&
          SizeOfEntry(packs_, std::string(BaseNameOf(item.path))) == item.size);
}

absl::Status BackupFolder::Place(const BackupItem& item) const {
  if (item.state == ItemState::kInPlace) return absl::OkStatus();
  return MoveEntry(staging_, StagedName(item),
                   item.path == BackupItem::kCatalog ? root_ : packs_,
                   std::string(BaseNameOf(item.path)));
}

absl::StatusOr<uint64_t> BackupFolder::Publish(
    Operation& operation, std::span<const BackupItem> items,
    const std::string& backup_id, absl::Time time) {
  const BackupItem& catalog = *std::ranges::find(
      items, std::string_view{BackupItem::kCatalog}, &BackupItem::path);
  const BackupItem& marker = *std::ranges::find(
      items, std::string_view{BackupItem::kMarker}, &BackupItem::path);
  BackupRecord next{.store_id = record_.store_id};
  TK_ASSIGN_OR_RETURN(
      const std::string checksum,
      ChecksumOfEntry(operation, staging_, StagedName(catalog)));
  next.catalogs.push_back(
      {absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone()),
       backup_id, checksum});
  for (const BackupItem& item : items) {
    if (!item.damage.empty()) next.damaged.insert(item.path);
  }

  record_.catalogs.push_back(next.catalogs.front());
  record_.damaged.insert(next.damaged.begin(), next.damaged.end());
  TK_RETURN_IF_ERROR(record_.Write(root_));

  for (const BackupItem& item : items) {
    if (BackupItem::IsPack(item.path)) TK_RETURN_IF_ERROR(Place(item));
  }
  // A server that was run here left a journal, which is not the new catalog's.
  std::error_code error;
  std::filesystem::remove_all(packs_.path() + "/journal", error);
  if (error)
    return Error(Reason::kIoError, "cannot remove {}: {}",
                 Quote(packs_.path() + "/journal"), error.message());
  TK_RETURN_IF_ERROR(packs_.Sync());
  TK_RETURN_IF_ERROR(Place(catalog));
  TK_RETURN_IF_ERROR(root_.Sync());
  TK_RETURN_IF_ERROR(Place(marker));
  TK_RETURN_IF_ERROR(packs_.Sync());
  uint64_t removed = 0;
  // A damaged catalog may need packs that the server did not list.
  if (catalog.damage.empty()) {
    TK_ASSIGN_OR_RETURN(removed, RemoveStalePacks(items));
  }

  unlinkat(root_.fd(), kBackupStaging, AT_REMOVEDIR);  // Harmless if it stays.
  TK_RETURN_IF_ERROR(next.Write(root_));
  return removed;
}

absl::StatusOr<uint64_t> BackupFolder::RemoveStalePacks(
    std::span<const BackupItem> items) {
  std::set<std::string_view> needed;
  for (const BackupItem& item : items) needed.insert(BaseNameOf(item.path));
  TK_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(packs_));
  uint64_t removed = 0;
  for (const std::string& name : names) {
    if (needed.contains(name) || !BackupItem::IsPack("packs/" + name)) continue;
    TK_RETURN_IF_ERROR(RemoveEntry(packs_, name));
    ++removed;
  }
  TK_RETURN_IF_ERROR(packs_.Sync());
  return removed;
}

}  // namespace tensorkeep::client
