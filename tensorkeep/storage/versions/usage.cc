#include "tensorkeep/storage/versions/usage.h"

#include <algorithm>
#include <optional>
#include <string>

#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/model/stored_chunk.h"
#include "tensorkeep/storage/versions/quotas.h"

namespace tensorkeep {
namespace {

uint64_t CountNearQuota(Transaction& txn, const StoreOptions& options) {
  uint64_t count = 0;
  for (const auto& [space, account] : AllAccounts(txn)) {
    const std::optional<int64_t> quota = QuotaOf(txn, options, space);
    if (quota && UsedOf(account, quota) >= *quota - *quota / 10) ++count;
  }
  return count;
}

void AddChunkTotals(Transaction& txn, v1::StoreStats& stats) {
  int64_t distinct = 0;
  stats.clear_chunk_count();
  stats.clear_stored_size();
  for (const auto& [codec, count, size, stored_size] : TotalsByCodec(txn)) {
    stats.set_chunk_count(stats.chunk_count() + count);
    stats.set_stored_size(stats.stored_size() + stored_size);
    distinct += static_cast<int64_t>(size);
    const uint64_t saved = size - stored_size;
    if (codec == kCompressedCodec) stats.set_compression_saved_size(saved);
    if (codec == kDeltaCodec) stats.set_delta_saved_size(saved);
  }
  stats.set_dedup_saved_size(
      std::max<int64_t>(0, SizeOfAllVersions(txn) - distinct));
  stats.set_uncompressed_version_count(CountQueuedForRecoding(txn));
}

// Of two disks, the one that will refuse writes first.
Disk::Space TightestSpace(const Store& store) {
  const Disk::Space catalog = store.catalog_disk().Measure();
  const Disk::Space packs = store.pack_disk().Measure();
  const bool tighter =
      packs.free + catalog.reserve < catalog.free + packs.reserve;
  return packs.size > 0 && (tighter || catalog.size == 0) ? packs : catalog;
}

}  // namespace

v1::Usage UsageOf(Transaction& txn, const StoreOptions& options,
                  const std::string& space) {
  v1::Usage usage;
  usage.set_namespace_(space);
  const VersionTotals versions = TotalsOfNamespace(txn, space);
  usage.set_model_count(versions.model_count);
  usage.set_version_count(versions.count);
  usage.set_logical_size(versions.size);
  usage.set_deleted_size(versions.deleted_size);
  const std::optional<int64_t> quota = QuotaOf(txn, options, space);
  usage.set_stored_size(UsedOf(AccountOf(txn, space), quota));
  if (quota) usage.set_quota_size(*quota);
  return usage;
}

absl::StatusOr<v1::GetUsageResponse> GetUsage(
    Store& store, const v1::GetUsageRequest& request, const Scope& scope) {
  const int limit = PageLimit(request.page_size());
  return store.catalog().Query([&](Transaction& txn) {
    v1::GetUsageResponse out;
    for (std::string space = NextNamespace(txn, request.page_token());
         !space.empty() && out.namespaces_size() < limit;
         space = NextNamespace(txn, space)) {
      if (scope.Contains(space)) {
        *out.add_namespaces() = UsageOf(txn, store.options(), space);
      }
    }
    out.set_next_page_token(
        EndPage(*out.mutable_namespaces(), limit,
                [](const v1::Usage& usage) { return usage.namespace_(); }));
    return out;
  });
}

absl::StatusOr<v1::StoreStats> GetStoreStats(Store& store) {
  TK_ASSIGN_OR_RETURN(v1::StoreStats stats, GetStoreState(store));
  return store.catalog().Query([&](Transaction& txn) {
    const VersionTotals versions = TotalsOfLiveVersions(txn);
    stats.set_version_count(versions.count);
    stats.set_logical_size(versions.size);
    AddChunkTotals(txn, stats);
    const auto [pack_count, pack_size] = TotalsOfPacks(txn);
    stats.set_pack_count(pack_count);
    stats.set_pack_size(pack_size);
    return stats;
  });
}

absl::StatusOr<v1::StoreStats> GetStoreState(Store& store) {
  v1::StoreStats stats;
  const Disk::Space space = TightestSpace(store);
  stats.set_disk_size(space.size);
  stats.set_disk_free_size(space.free);
  stats.set_disk_reserve_size(space.reserve);
  stats.set_catalog_size(store.catalog().Size());
  stats.set_format(store.options().format());
  stats.set_newest_format(store.options().format());
  return store.catalog().Query([&](Transaction& txn) {
    const StoreRow row = ReadStoreRow(txn);
    stats.set_id(row.id);
    stats.set_collection_held(row.suspension);
    // A damaged manifest counts as one chunk.
    stats.set_damaged_chunk_count(CountDamagedChunks(txn) +
                                  CountDamagedManifests(txn));
    stats.set_near_quota_count(CountNearQuota(txn, store.options()));
    stats.set_open_upload_count(CountOpenUploads(txn));
    if (const auto time = GetVariable(txn, Variable::kScrubEnded)) {
      ToProto(absl::FromUnixMicros(*time), stats.mutable_scrub_time());
    }
    if (const auto time = GetVariable(txn, Variable::kBackupTaken)) {
      ToProto(absl::FromUnixMicros(*time), stats.mutable_backup_time());
    }
    return stats;
  });
}

}  // namespace tensorkeep
