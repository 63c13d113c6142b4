#include "tensorkeep/storage/maintenance/collection_forecast.h"

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "tensorkeep/storage/catalog/tables/hold_table.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {
namespace {

using BytesByPack = absl::flat_hash_map<int64_t, int64_t>;

// Returns what would die in each pack.
BytesByPack ForecastChunks(Transaction& txn, const CollectionRules& rules,
                           v1::CollectResponse& report) {
  BytesByPack dying;
  for (const DyingChunks& chunks : FindDyingChunks(txn, rules.horizon)) {
    if (chunks.are_bases && !rules.MayRebase()) {
      report.set_kept_base_size(report.kept_base_size() + chunks.size);
      continue;
    }
    report.set_removed_chunk_count(report.removed_chunk_count() + chunks.count);
    report.set_removed_chunk_size(report.removed_chunk_size() + chunks.size);
    dying[chunks.pack] += chunks.size;
  }
  return dying;
}

// Each with the bytes that it would have left.
std::vector<ReviewedPack> PacksAfterPurge(Transaction& txn, int dead_percent,
                                          const BytesByPack& dying) {
  std::vector<ReviewedPack> packs = ReviewPacks(txn, dead_percent);
  BytesByPack others = dying;
  for (const ReviewedPack& pack : packs) others.erase(pack.id);
  for (const auto& [id, size] : others) {
    if (auto pack = ReviewPack(txn, id)) packs.push_back(*std::move(pack));
  }
  for (ReviewedPack& pack : packs) {
    if (const auto lost = dying.find(pack.id); lost != dying.end()) {
      pack.live_size -= lost->second;
      pack.named_size -= lost->second;
    }
  }
  return packs;
}

void ForecastRemoval(uint64_t size, Micros due, const CollectionRules& rules,
                     v1::CollectResponse& report) {
  if (rules.MayRemove(due)) {
    report.set_freed_size(report.freed_size() + size);
  } else {
    report.set_retired_size(report.retired_size() + size);
  }
}

void ForecastPack(const ReviewedPack& pack, const CollectionRules& rules,
                  v1::CollectResponse& report) {
  if (pack.state == "pending") return;
  if (pack.live_size > 0) {
    if (!rules.MayRepack() || !pack.IsWorthRepacking(rules.dead_percent))
      return;
    report.set_repacked_pack_count(report.repacked_pack_count() + 1);
  }
  ForecastRemoval(pack.size,
                  pack.state == "retired"
                      ? pack.deadline
                      : After(rules.horizon, rules.pack_grace),
                  rules, report);
}

}  // namespace

std::vector<ReviewedPack> ForecastCollection(Transaction& txn,
                                             const CollectionRules& rules,
                                             v1::CollectResponse& report) {
  report.set_purged_version_count(CountEndedVersions(txn, rules.horizon));
  report.set_expired_upload_count(CountExpiredUploads(txn, rules.horizon));
  std::vector<ReviewedPack> packs = PacksAfterPurge(
      txn, rules.dead_percent, ForecastChunks(txn, rules, report));
  for (const ReviewedPack& pack : packs) ForecastPack(pack, rules, report);
  ForecastRemoval(report.unknown_pack_size(), /*due=*/0, rules, report);
  return packs;
}

}  // namespace tensorkeep
