// The line beside the packs that ties them to their catalog.

#ifndef TENSORKEEP_STORAGE_STORE_MARKER_H_
#define TENSORKEEP_STORAGE_STORE_MARKER_H_

#include <cstdint>
#include <optional>
#include <string>

#include "tensorkeep/storage/catalog/tables/store_table.h"
#include "tensorkeep/storage/packs/pack_store.h"

namespace tensorkeep {

struct Marker {
  std::string id;
  uint64_t generation = 0;
  uint64_t format = 1;
};

// kNewerFormat, or kStoreMismatch if the marker is damaged.
absl::StatusOr<std::optional<Marker>> ReadMarker(PackStore& packs,
                                                 uint64_t newest_format);
absl::Status WriteMarker(PackStore& packs, const Marker& marker);

// kStoreMismatch unless the catalog belongs to the packs that have this marker,
// or is new.
absl::Status CheckPairing(const StoreRow& catalog,
                          const std::optional<Marker>& marker);

// For when the catalog is new or absent: kDamagedData if the packs have had
// one. To go on without it would give out its version numbers again.
absl::Status RefuseIfInUse(PackStore& packs,
                           const std::optional<Marker>& marker);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_STORE_MARKER_H_
