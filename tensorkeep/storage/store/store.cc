#include "tensorkeep/storage/store/store.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/store/marker.h"

namespace tensorkeep {
namespace {

constexpr size_t kStoreIdBytes = 16;

// Returns how many of `names` the catalog does not know. The chunks of packs
// that are not among them are marked, so that no upload relies on them.
size_t ComparePacks(Transaction& txn, const std::vector<std::string>& names) {
  absl::flat_hash_set<std::string> unknown(names.begin(), names.end());
  for (const PackRow& pack : AllPacks(txn)) {
    if (unknown.erase(pack.name) == 0) MarkPackDamaged(txn, pack.id);
  }
  return unknown.size();
}

// A folder of packs is one server's, whatever the catalog.
bool HasReplicas(const Catalog& catalog, const StoreOptions& options) {
  return catalog.shared() && !options.s3.url.empty();
}

// What the packs showed, before the catalog's transaction.
struct SeenPacks {
  std::optional<Marker> marker;
  std::optional<std::vector<std::string>> names;  // If they were listed.
  // What to say if the catalog is new, since the packs are not.
  absl::Status if_new;
};

// While other servers work, a listing is out of date before it is compared. It
// would also make the start of a replica as slow as its store is large.
absl::StatusOr<SeenPacks> LookAtPacks(Catalog& catalog, PackStore& packs,
                                      const StoreOptions& options) {
  // First: a server writes the marker before it counts its generation.
  TK_ASSIGN_OR_RETURN(const StoreRow ours, catalog.Query(ReadStoreRow));
  SeenPacks seen;
  TK_ASSIGN_OR_RETURN(seen.marker, ReadMarker(packs, options.format()));
  TK_RETURN_IF_ERROR(CheckPairing(ours, seen.marker));
  if (ours.id.empty()) seen.if_new = RefuseIfInUse(packs, seen.marker);
  if (!HasReplicas(catalog, options) || ours.id.empty()) {
    TK_ASSIGN_OR_RETURN(seen.names, packs.List());
  }
  return seen;
}

absl::Status Reconcile(Transaction& txn, const SeenPacks& seen) {
  const std::optional<Marker>& marker = seen.marker;
  StoreRow ours = ReadStoreRow(txn);
  if (ours.id.empty()) TK_RETURN_IF_ERROR(seen.if_new);
  if (marker) TK_RETURN_IF_ERROR(CheckPairing(ours, marker));

  if (const size_t unknown = seen.names ? ComparePacks(txn, *seen.names) : 0;
      unknown > 0) {
    ours.suspension = fmt::format(
        "the catalog was lost or restored: it does not know {} of the packs",
        unknown);
  } else if (marker && marker->generation > ours.generation) {
    ours.suspension =
        "the catalog was lost or restored: it is older than the packs";
  }
  if (ours.id.empty()) {
    ours.id = marker ? marker->id : ToHex(RandomBytes(kStoreIdBytes));
  }
  if (marker) ours.generation = std::max(ours.generation, marker->generation);
  SaveStoreRow(txn, ours);
  return absl::OkStatus();
}

}  // namespace

Store::Store(std::unique_ptr<Catalog> catalog, std::unique_ptr<PackStore> packs,
             StoreOptions options)
    : catalog_disk_(std::make_shared<Disk>()),
      pack_disk_(catalog_disk_),
      catalog_(std::move(catalog)),
      packs_(std::move(packs)),
      options_(std::move(options)),
      horizon_(options_.uptime, options_.grace) {}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(
    std::unique_ptr<Catalog> catalog, std::unique_ptr<PackStore> packs,
    StoreOptions options) {
  std::unique_ptr<Store> store(
      new Store(std::move(catalog), std::move(packs), std::move(options)));
  TK_RETURN_IF_ERROR(store->Pair());
  return store;
}

absl::Status Store::Pair() {
  TK_ASSIGN_OR_RETURN(const SeenPacks seen,
                      LookAtPacks(*catalog_, *packs_, options_));
  StoreRow row;
  TK_RETURN_IF_ERROR(catalog_->Write(
      seen.names ? Lock::All() : Lock::OfUpkeep(), [&](Transaction& txn) {
        // Another server came first, and may have written since the listing.
        const bool late =
            HasReplicas(*catalog_, options_) && !ReadStoreRow(txn).id.empty();
        TK_RETURN_IF_ERROR(
            Reconcile(txn, late ? SeenPacks{seen.marker} : seen));
        row = ReadStoreRow(txn);
        return absl::OkStatus();
      }));
  if (!seen.marker) {
    // Written while the generation is 0, so that a crash here is harmless.
    TK_RETURN_IF_ERROR(
        WriteMarker(*packs_, {row.id, row.generation, options_.format()}));
  }
  TK_RETURN_IF_ERROR(horizon_.Advance(*catalog_));
  return AdvanceGeneration();
}

absl::Status Store::AdvanceGeneration() {
  // A database can be restored under servers that go on running.
  SeenPacks seen;
  if (catalog_->shared()) {
    TK_ASSIGN_OR_RETURN(seen.marker, ReadMarker(*packs_, options_.format()));
    if (seen.marker) seen.if_new = RefuseIfInUse(*packs_, seen.marker);
  }
  StoreRow row;
  TK_RETURN_IF_ERROR(catalog_->Write(Lock::OfUpkeep(), [&](Transaction& txn) {
    if (seen.marker) TK_RETURN_IF_ERROR(Reconcile(txn, seen));
    row = ReadStoreRow(txn);
    ++row.generation;
    SaveStoreRow(txn, row);
    return absl::OkStatus();
  }));
  // A catalog that may be the wrong one must not advance the marker, or the
  // right one would look old when it is put back.
  if (!row.suspension.empty()) return absl::OkStatus();
  // A store on a full disk must still open, and collect.
  const absl::Status status =
      WriteMarker(*packs_, {row.id, row.generation, options_.format()});
  return ReasonOf(status) == Reason::kDiskFull ? absl::OkStatus() : status;
}

}  // namespace tensorkeep
