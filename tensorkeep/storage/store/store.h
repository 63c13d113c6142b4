// A catalog and the packs that belong to it. The folders above this one hold
// the operations on a Store; all are thread-safe unless noted.

#ifndef TENSORKEEP_STORAGE_STORE_STORE_H_
#define TENSORKEEP_STORAGE_STORE_STORE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <thread>
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/postgres/catalog.h"
#include "tensorkeep/storage/catalog/schema/migrations.h"
#include "tensorkeep/storage/catalog/tables/store_table.h"
#include "tensorkeep/storage/packs/pack_store.h"
#include "tensorkeep/storage/packs/s3/options.h"
#include "tensorkeep/storage/store/horizon.h"

namespace tensorkeep {

class ChunkFetcher;
class Disk;

struct StoreOptions {
  // The format that this server writes.
  uint32_t format() const { return migrations.size(); }

  // With a URL, each takes the place of its part of the folder.
  PostgresOptions postgres;
  S3Options s3;

  // For chunks from S3. It takes at most half of the disk's free space.
  uint64_t disk_cache_bytes = 10 * kGiB;

  std::shared_ptr<EngineCounters> counters = std::make_shared<EngineCounters>();

  // How long a deleted version can be restored.
  absl::Duration grace = absl::Hours(24);

  // How long an upload outlives its last write.
  absl::Duration upload_lease = absl::Hours(24);

  // How long retention spares a version after a tag has left it.
  absl::Duration tag_grace = absl::Hours(7 * 24);

  // Whether collection compresses new chunks.
  bool compress = true;

  // The stored bytes of each namespace that has no quota of its own.
  std::optional<uint64_t> default_quota;

  // The free space that writes leave on the disk. By default it follows the
  // disk's size.
  std::optional<uint64_t> disk_reserve;

  // Told, on any thread, how long each sync of a "pack" or the "catalog" took.
  std::function<void(std::string_view what, absl::Duration)> on_sync;

  // Only tests replace these.
  Migrations migrations = KnownMigrations();
  std::function<Uptime()> uptime = SystemUptime;
};

class Store {
 public:
  // By default SQLite and local packs in the folder `path`, which is made if it
  // is
  // missing. An older store is upgraded. kStoreLocked if another process has it
  // open. If the catalog is lost, or too damaged to open, the store has one
  // that is marked as damaged and fails every transaction.
  static absl::StatusOr<std::unique_ptr<Store>> OpenFolder(
      const std::string& path, StoreOptions options);

  // kStoreMismatch if the two do not belong together; kNewerFormat;
  // kDamagedData if
  // the catalog is new and the packs are not. A catalog that is older than they
  // are opens with collection suspended.
  static absl::StatusOr<std::unique_ptr<Store>> Open(
      std::unique_ptr<Catalog> catalog, std::unique_ptr<PackStore> packs,
      StoreOptions options);

  Catalog& catalog() const { return *catalog_; }
  PackStore& packs() const { return *packs_; }
  const StoreOptions& options() const { return options_; }

  // What deletes or destroys by time goes by this, and not by txn.now().
  Horizon& horizon() { return horizon_; }

  // These make reads go through a ChunkFetcher: for local packs, or for remote
  // ones with a cache in `folder`. Call one
  // before the store is used, as OpenFolder does.
  void FetchFromDisk();
  absl::Status FetchThroughCache(const std::string& folder, uint64_t bytes);
  ChunkFetcher* fetcher() const { return fetcher_.get(); }
  bool has_remote_packs() const;

  // For work that keeps a core busy.
  Executor& workers() { return workers_; }

  // Where each lies; usually one and the same. Only OpenFolder finds real ones.
  Disk& catalog_disk() const { return *catalog_disk_; }
  Disk& pack_disk() const { return *pack_disk_; }

  // Counts up in the catalog, then beside the packs, so that every copy of the
  // catalog made before now is known to be old. While collection is suspended,
  // the count beside the packs stays.
  absl::Status AdvanceGeneration();

 private:
  Store(std::unique_ptr<Catalog> catalog, std::unique_ptr<PackStore> packs,
        StoreOptions options);

  // Ties the catalog to the packs, or checks that it is.
  absl::Status Pair();

  File lock_;
  std::shared_ptr<Disk> catalog_disk_;
  std::shared_ptr<Disk> pack_disk_;
  std::unique_ptr<Catalog> catalog_;
  std::unique_ptr<PackStore> packs_;
  StoreOptions options_;
  Horizon horizon_;
  Executor workers_{std::thread::hardware_concurrency()};
  // Last, since its threads use the rest.
  std::shared_ptr<ChunkFetcher> fetcher_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_STORE_STORE_H_
