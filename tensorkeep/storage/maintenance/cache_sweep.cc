#include "tensorkeep/storage/maintenance/cache_sweep.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>
#include "absl/container/flat_hash_map.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/model/batches.h"
#include "tensorkeep/storage/store/chunk_fetcher.h"

namespace tensorkeep {
namespace {

constexpr size_t kCachedChunksPerLookUp = 1024;

using CachedNames = std::span<const DiskCache::Name>;

absl::Status FindRemoved(Catalog& catalog, const std::string& space,
                         CachedNames cached,
                         std::vector<DiskCache::Name>& removed) {
  std::vector<Digest> hashes(cached.size());
  std::ranges::transform(cached, hashes.begin(), &DiskCache::Name::second);
  TK_ASSIGN_OR_RETURN(const FoundChunks found,
                      catalog.Query([&](Transaction& txn) {
                        return *AskForChunks(txn, space, hashes);
                      }));
  for (size_t i = 0; i < cached.size(); ++i) {
    if (!found[i]) removed.push_back(cached[i]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SweepDiskCache(Store& store, const CancelCheck& cancel_check) {
  if (!store.has_remote_packs()) return absl::OkStatus();
  DiskCache& cache = *store.fetcher()->disk_cache();
  const std::vector<DiskCache::Name> cached = cache.List();

  TK_ASSIGN_OR_RETURN(const auto accounts, store.catalog().Query(AllAccounts));
  absl::flat_hash_map<DiskCache::SpaceTag, std::string> spaces;
  for (const auto& [space, account] : accounts)
    spaces[DiskCache::TagOf(space)] = space;

  std::vector<DiskCache::Name> removed;
  for (CachedNames rest = cached; !rest.empty();) {
    const DiskCache::SpaceTag tag = rest.front().first;
    const CachedNames alike(
        rest.begin(),
        std::ranges::upper_bound(rest, tag, {}, &DiskCache::Name::first));
    // A namespace that has gone gets the empty name, which has no chunks.
    for (const CachedNames some : BatchesOf(alike, kCachedChunksPerLookUp)) {
      TK_RETURN_IF_ERROR(cancel_check());
      TK_RETURN_IF_ERROR(
          FindRemoved(store.catalog(), spaces[tag], some, removed));
    }
    rest = rest.subspan(alike.size());
  }
  return cache.Erase(removed);
}

}  // namespace tensorkeep
