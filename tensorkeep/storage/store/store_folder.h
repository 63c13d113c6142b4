// A locked data folder, and the engines that the options choose for it.

#ifndef TENSORKEEP_STORAGE_STORE_STORE_FOLDER_H_
#define TENSORKEEP_STORAGE_STORE_STORE_FOLDER_H_

#include <memory>
#include <optional>
#include <string>
#include "tensorkeep/base/file.h"
#include "tensorkeep/storage/store/marker.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// What opening a store and recovering one have in common. Not thread-safe.
class StoreFolder {
 public:
  // Makes the folder if it is missing. kStoreLocked if another process has it.
  static absl::StatusOr<StoreFolder> Lock(const std::string& path,
                                          StoreOptions options);

  PackStore& packs() const { return *packs_; }
  // Names the store in an error that is about it as a whole.
  absl::Status About(const absl::Status& status) const;

  absl::StatusOr<std::optional<Marker>> ReadMarker() const;

  // False if it is known not to be there, without opening it.
  bool MayHaveCatalog() const;
  // Makes it if it is missing, and upgrades it if it belongs to the packs that
  // have `marker`.
  absl::StatusOr<std::unique_ptr<Catalog>> OpenCatalog(
      const std::optional<Marker>& marker) const;

  // kStoreLocked if replicas are connected to the catalog.
  absl::Status AwaitOtherServers() const;
  // After either, OpenCatalog makes a new one. The first returns where the old
  // one is now, in words.
  absl::StatusOr<std::string> SetCatalogAside() const;
  absl::Status DiscardCatalog() const;

 private:
  friend class Store;

  bool has_local_catalog() const { return options_.postgres.url.empty(); }
  bool has_local_packs() const { return options_.s3.url.empty(); }

  File lock_;
  StoreOptions options_;
  std::unique_ptr<PackStore> packs_;
  std::shared_ptr<Disk> disk_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_STORE_STORE_FOLDER_H_
