#include "tensorkeep/storage/store/store_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include <cstdio>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/private_folder.h"
#include "tensorkeep/storage/catalog/postgres/replacement.h"
#include "tensorkeep/storage/catalog/sqlite/catalog.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/packs/disk_pack_store.h"
#include "tensorkeep/storage/packs/s3/pack_store.h"
#include "tensorkeep/storage/store/chunk_fetcher.h"
#include "tensorkeep/storage/store/marker.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {
namespace {

constexpr const char* kCatalogFile = "/catalog.sqlite";

std::string PathOfKeptCatalog(const std::string& folder, int number) {
  return fmt::format("{}/catalog-replaced-{}.sqlite", folder, number);
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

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
  const auto has = [&](const char* name) { return Exists(folder + name); };
  if ((options.postgres.url.empty() || !has(kCatalogFile)) &&
      (options.s3.url.empty() || !has("/packs/store"))) {
    return absl::OkStatus();
  }
  return Error(Reason::kStoreMismatch,
               "data folder {} holds a store of its own; give this server "
               "another, and move the models with `tensorkeep copy`",
               Quote(folder));
}

// Stands in for a catalog that cannot be opened, so that the server can stay up
// and say why.
class BrokenCatalog final : public Catalog {
 public:
  explicit BrokenCatalog(const absl::Status& cause) {
    Catalog::damage().Set(cause);
  }

  absl::Status Read(Body /*body*/) override { return damage().status(); }
  absl::Status Write(const Lock& /*lock*/, Body /*body*/,
                     Sync /*sync*/) override {
    return damage().status();
  }
};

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
      catalog.Apply(Lock::None(), EndPendingLeases, Catalog::Sync::kLazy);
  // The server then starts all the same: to collect, or to say what is damaged.
  const Reason reason = ReasonOf(status);
  return reason == Reason::kDiskFull || reason == Reason::kDamagedData
             ? absl::OkStatus()
             : status;
}

}  // namespace

absl::StatusOr<StoreFolder> StoreFolder::Lock(const std::string& path,
                                              StoreOptions options) {
  StoreFolder folder;
  TK_ASSIGN_OR_RETURN(folder.lock_, LockFolder(path));
  TK_RETURN_IF_ERROR(RefuseToHideStore(path, options));
  folder.options_ = std::move(options);
  TK_ASSIGN_OR_RETURN(folder.packs_,
                      folder.has_local_packs()
                          ? OpenDiskPackStore(path + "/packs")
                          : OpenS3PackStore(folder.options_.s3, path,
                                            folder.options_.counters));
  TK_ASSIGN_OR_RETURN(folder.disk_,
                      Disk::Open(path, folder.options_.disk_reserve));
  return folder;
}

absl::Status StoreFolder::About(const absl::Status& status) const {
  return has_local_packs()
             ? tensorkeep::About("data folder", lock_.path(), status)
             : tensorkeep::About("packs", options_.s3.url, status);
}

absl::StatusOr<std::optional<Marker>> StoreFolder::ReadMarker() const {
  auto marker = tensorkeep::ReadMarker(*packs_, options_.format());
  // S3's errors name the packs already.
  return marker.ok() || !has_local_packs() ? marker : About(marker.status());
}

bool StoreFolder::MayHaveCatalog() const {
  return !has_local_catalog() || Exists(lock_.path() + kCatalogFile);
}

absl::StatusOr<std::unique_ptr<Catalog>> StoreFolder::OpenCatalog(
    const std::optional<Marker>& marker) const {
  const auto check = [&](Transaction& txn) {
    return About(CheckPairing(ReadStoreRow(txn), marker));
  };
  std::function<void(absl::Duration)> on_sync;
  if (options_.on_sync) on_sync = std::bind_front(options_.on_sync, "catalog");
  if (!has_local_catalog()) {
    PostgresOptions postgres = options_.postgres;
    postgres.on_sync = std::move(on_sync);
    postgres.migrations = options_.migrations;
    postgres.before_upgrade = check;
    return OpenPostgresCatalog(std::move(postgres), options_.counters);
  }
  TK_ASSIGN_OR_RETURN(auto catalog,
                      OpenSqliteCatalog(lock_.path() + kCatalogFile, absl::Now,
                                        {std::move(on_sync), disk_,
                                         options_.migrations, check}));
  TK_RETURN_IF_ERROR(lock_.Sync());
  return catalog;
}

absl::Status StoreFolder::AwaitOtherServers() const {
  return has_local_catalog() ? absl::OkStatus()
                             : AwaitAllServers(options_.postgres);
}

// The database goes first. Without its log it would pass for a sound, older
// one, whereas a log that is left alone is never read.
absl::StatusOr<std::string> StoreFolder::SetCatalogAside() const {
  if (!has_local_catalog()) return SetSchemaAside(options_.postgres);
  int number = 1;
  while (Exists(PathOfKeptCatalog(lock_.path(), number))) ++number;
  const std::string kept = PathOfKeptCatalog(lock_.path(), number);
  for (const char* suffix : {"", "-wal", "-synced"}) {
    const std::string path = lock_.path() + kCatalogFile + suffix;
    if (std::rename(path.c_str(), (kept + suffix).c_str()) != 0 &&
        errno != ENOENT)
      return ErrnoError("rename", path);
    TK_RETURN_IF_ERROR(lock_.Sync());
  }
  TK_RETURN_IF_ERROR(DiscardCatalog());
  return Quote(kept);
}

absl::Status StoreFolder::DiscardCatalog() const {
  if (!has_local_catalog()) return EmptySchema(options_.postgres);
  const std::string catalog = lock_.path() + kCatalogFile;
  for (const char* suffix : {"", "-wal", "-shm", "-synced"}) {
    if (unlink((catalog + suffix).c_str()) != 0 && errno != ENOENT)
      return ErrnoError("remove", catalog + suffix);
  }
  return lock_.Sync();
}

absl::StatusOr<std::unique_ptr<Store>> Store::OpenFolder(
    const std::string& path, StoreOptions options) {
  TK_ASSIGN_OR_RETURN(StoreFolder folder, StoreFolder::Lock(path, options));
  // Packs of a newer format are refused before a catalog is made for them.
  TK_ASSIGN_OR_RETURN(const std::optional<Marker> marker, folder.ReadMarker());
  TK_ASSIGN_OR_RETURN(const auto pack_disk,
                      DiskOfPacks(folder.lock_, folder.disk_, options));

  std::unique_ptr<Store> store(
      new Store(nullptr, std::move(folder.packs_), std::move(options)));
  const auto open = [&] {
    if (!folder.MayHaveCatalog())
      TK_RETURN_IF_ERROR(folder.About(RefuseIfInUse(store->packs(), marker)));
    TK_ASSIGN_OR_RETURN(store->catalog_, folder.OpenCatalog(marker));
    return folder.About(store->Pair());
  };
  const absl::Status opened = open();
  // A store that is still the earlier release's is left for that to open.
  const bool upgrading = marker && marker->format < store->options().format() &&
                         folder.MayHaveCatalog() && store->catalog_ == nullptr;
  const bool broken = ReasonOf(opened) == Reason::kDamagedData && !upgrading;
  if (!broken) TK_RETURN_IF_ERROR(opened);

  store->lock_ = std::move(folder.lock_);
  store->pack_disk_ = pack_disk;
  if (folder.has_local_catalog()) store->catalog_disk_ = folder.disk_;
  if (broken) {
    store->catalog_ = std::make_unique<BrokenCatalog>(opened);
  } else if (folder.has_local_catalog() || folder.has_local_packs()) {
    TK_RETURN_IF_ERROR(GiveUpPendingPacks(store->catalog()));
    store->catalog_disk_->RefillBallast();
    pack_disk->RefillBallast();
  }
  if (folder.has_local_packs()) {
    store->FetchFromDisk();
  } else {
    // The rest is for packs that are being built.
    const uint64_t room =
        (folder.disk_->Measure().free + DiskCache::SizeIn(path)) / 2;
    TK_RETURN_IF_ERROR(store->FetchThroughCache(
        path, std::min(store->options().disk_cache_bytes, room)));
  }
  return store;
}

absl::Status Store::FetchThroughCache(const std::string& folder,
                                      uint64_t bytes) {
  fetcher_.reset();
  TK_ASSIGN_OR_RETURN(std::unique_ptr<DiskCache> cache,
                      DiskCache::Open(folder, bytes));
  fetcher_ = std::make_shared<ChunkFetcher>(
      *catalog_, *packs_, *options_.counters, std::move(cache));
  return absl::OkStatus();
}

void Store::FetchFromDisk() {
  fetcher_ = std::make_shared<ChunkFetcher>(*catalog_, *packs_,
                                            *options_.counters, nullptr);
}

bool Store::has_remote_packs() const {
  return fetcher_ != nullptr && fetcher_->is_remote();
}

}  // namespace tensorkeep
