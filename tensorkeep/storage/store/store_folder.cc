// Store::OpenFolder: choosing the engines, and what they need of a local disk.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/private_folder.h"
#include "tensorkeep/storage/catalog/sqlite/catalog.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/disk/scratch_file.h"
#include "tensorkeep/storage/packs/disk_pack_store.h"
#include "tensorkeep/storage/packs/s3/pack_store.h"
#include "tensorkeep/storage/store/chunk_fetcher.h"
#include "tensorkeep/storage/store/marker.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {
namespace {

constexpr const char* kCatalogFile = "/catalog.sqlite";

absl::StatusOr<File> LockFolder(const std::string& folder) {
  TK_ASSIGN_OR_RETURN(File lock, MakePrivateFolder(folder));
  if (flock(lock.fd(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return ErrnoError("lock", folder);
  return Error(Reason::kStoreLocked,
               "data folder {} is in use by another server", Quote(folder));
}

// The operator may expect the flags to move the data, which would seem lost.
absl::Status RefuseToHideStore(const std::string& folder,
                               const StoreOptions& options) {
  const auto has = [&](const char* name) {
    return access((folder + name).c_str(), F_OK) == 0;
  };
  if ((options.postgres.url.empty() || !has(kCatalogFile)) &&
      (options.s3.url.empty() || !has("/packs/store"))) {
    return absl::OkStatus();
  }
  return Error(Reason::kStoreMismatch,
               "data folder {} holds a store of its own; give this server "
               "another, and move the models with `tensorkeep copy`",
               Quote(folder));
}

absl::StatusOr<std::unique_ptr<Catalog>> OpenCatalog(
    const std::string& folder, const StoreOptions& options,
    std::shared_ptr<Disk> disk, const UpgradeCheck& check) {
  std::function<void(absl::Duration)> on_sync;
  if (options.on_sync) on_sync = std::bind_front(options.on_sync, "catalog");
  if (options.postgres.url.empty()) {
    return OpenSqliteCatalog(
        folder + kCatalogFile, absl::Now,
        {std::move(on_sync), std::move(disk), options.migrations, check});
  }
  PostgresOptions postgres = options.postgres;
  postgres.on_sync = std::move(on_sync);
  postgres.migrations = options.migrations;
  postgres.before_upgrade = check;
  return OpenPostgresCatalog(std::move(postgres), options.counters);
}

// The packs' folder may be a volume of its own.
absl::StatusOr<std::shared_ptr<Disk>> DiskOfPacks(const File& folder,
                                                  std::shared_ptr<Disk> disk,
                                                  const StoreOptions& options) {
  if (!options.s3.url.empty()) return std::make_shared<Disk>();
  TK_ASSIGN_OR_RETURN(const File packs, File::Open(folder.path() + "/packs",
                                                   O_RDONLY | O_DIRECTORY));
  TK_ASSIGN_OR_RETURN(const struct stat outer, folder.Stat());
  TK_ASSIGN_OR_RETURN(const struct stat inner, packs.Stat());
  if (outer.st_dev == inner.st_dev) return disk;
  return Disk::Open(packs.path(), options.disk_reserve);
}

// Under the folder's lock, the writers of pending packs are known to be dead.
absl::Status GiveUpPendingPacks(Catalog& catalog) {
  const absl::Status status =
      catalog.Apply(Lock::All(), EndPendingLeases, Catalog::Sync::kLazy);
  return ReasonOf(status) == Reason::kDiskFull ? absl::OkStatus() : status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::OpenFolder(
    const std::string& folder, StoreOptions options) {
  const bool local_catalog = options.postgres.url.empty();
  const bool local_packs = options.s3.url.empty();
  // What an error of the store as a whole is about.
  const char* const kind = local_packs ? "data folder" : "packs";
  const std::string name = local_packs ? folder : options.s3.url;

  TK_ASSIGN_OR_RETURN(File lock, LockFolder(folder));
  TK_RETURN_IF_ERROR(RefuseToHideStore(folder, options));
  TK_ASSIGN_OR_RETURN(
      auto packs, local_packs
                      ? OpenDiskPackStore(folder + "/packs")
                      : OpenS3PackStore(options.s3, folder, options.counters));
  // Packs of a newer format are refused before a catalog is made for them.
  const auto read = ReadMarker(*packs, options.format());
  TK_ASSIGN_OR_RETURN(const std::optional<Marker> marker,
                      local_packs ? About(kind, name, read) : read);
  // A catalog that belongs to other packs must not be upgraded.
  const auto check = [=](Transaction& txn) {
    return About(kind, name, CheckPairing(ReadStoreRow(txn), marker));
  };
  TK_ASSIGN_OR_RETURN(const std::shared_ptr<Disk> disk,
                      Disk::Open(folder, options.disk_reserve));
  TK_ASSIGN_OR_RETURN(const auto pack_disk, DiskOfPacks(lock, disk, options));
  TK_ASSIGN_OR_RETURN(auto catalog, OpenCatalog(folder, options, disk, check));
  TK_RETURN_IF_ERROR(lock.Sync());
  TK_ASSIGN_OR_RETURN(
      std::unique_ptr<Store> store,
      About(kind, name,
            Open(std::move(catalog), std::move(packs), std::move(options))));
  store->lock_ = std::move(lock);
  store->pack_disk_ = pack_disk;
  if (local_catalog) store->catalog_disk_ = disk;
  if (local_catalog || local_packs) {
    TK_RETURN_IF_ERROR(GiveUpPendingPacks(store->catalog()));
    store->catalog_disk_->RefillBallast();
    pack_disk->RefillBallast();
  }
  if (!local_packs) {
    // The rest is for packs that are being built.
    const uint64_t room = disk->Measure().free / 2;
    TK_RETURN_IF_ERROR(store->FetchThroughCache(
        folder, std::min(store->options().disk_cache_bytes, room)));
  }
  return store;
}

absl::Status Store::FetchThroughCache(const std::string& folder,
                                      uint64_t bytes) {
  TK_ASSIGN_OR_RETURN(File file, MakeScratchFile(folder));
  fetcher_ = std::make_shared<ChunkFetcher>(
      *catalog_, *packs_, *options_.counters, std::move(file), bytes);
  return absl::OkStatus();
}

}  // namespace tensorkeep
