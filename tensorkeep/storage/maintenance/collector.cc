// A run goes from names to bytes, each step safe to stop after:
//   1. Ended versions and uploads release their chunks.
//   2. Deltas let go of such chunks, and those of new versions are compressed.
//      After each stretch of that, steps 3 to 5 remove the packs it has
//      emptied.
//   3. Mostly dead packs have their live chunks copied to new ones.
//   4. Packs with no live chunk, and those of dead writers, are retired.
//   5. Packs retired long enough ago are removed: the object, then the row.
//   6. The journal is compacted.
//
// What has ended is judged by the horizon, so a jump of the clock ends nothing.
//
// Where the disk is low, a run needs little room and frees it at once: its
// transactions are smaller, and it removes each pack before it copies the next.

#include "tensorkeep/storage/maintenance/collector.h"

#include <algorithm>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/journal/journal.h"
#include "tensorkeep/storage/maintenance/catalog_review.h"
#include "tensorkeep/storage/maintenance/chunk_mover.h"
#include "tensorkeep/storage/maintenance/collection_forecast.h"
#include "tensorkeep/storage/maintenance/purger.h"
#include "tensorkeep/storage/maintenance/recoder.h"
#include "tensorkeep/storage/maintenance/unknown_packs.h"

namespace tensorkeep {
namespace {

constexpr int kMaxCollectionNotices = 20;

// The most that an entry of a pack's index takes.
constexpr uint64_t kMaxIndexEntryBytes = 320;

// Repacking removes the old packs each time that it has copied this much.
constexpr int64_t kRepackingStepBytes = 128 * kMiB;

// Packs that are less dead than the options ask are repacked all the same, from
// this share on, once their dead bytes add up to this many.
constexpr int kLeastDeadPercent = 8;
constexpr int64_t kMaxToleratedBytes = 64 * kMiB;

absl::Status UnlessDiskFull(const absl::Status& status) {
  return ReasonOf(status) == Reason::kDiskFull ? absl::OkStatus() : status;
}

class Collector {
 public:
  Collector(Store& store, const CollectOptions& options)
      : store_(store),
        options_(options),
        mover_(store, PackBuilder::Purpose::kRepacking) {}

  absl::StatusOr<v1::CollectResponse> Run() {
    if (!options_.dry_run) TK_RETURN_IF_ERROR(LookForRestore());
    TK_ASSIGN_OR_RETURN(const std::string suspension,
                        catalog().Query(CollectionSuspension));
    if (!suspension.empty() && !options_.confirm_catalog)
      return Suspended(suspension);
    if (options_.confirm_catalog) {
      TK_ASSIGN_OR_RETURN(report_,
                          GiveUpUnknownPacks(store_, options_.dry_run));
    }
    if (options_.dry_run) return Forecast();
    // This makes older copies of the catalog recognisable, even if no pack has
    // been made or removed since.
    TK_RETURN_IF_ERROR(AdvanceGeneration());
    TK_RETURN_IF_ERROR(store_.horizon().Advance(catalog()));
    TK_ASSIGN_OR_RETURN(const Purged purged,
                        PurgeEnded(store_, options_.cancel_check));
    report_.set_purged_version_count(purged.version_count);
    report_.set_expired_upload_count(purged.upload_count);
    removed_ = purged.chunks;
    TK_RETURN_IF_ERROR(Review());
    TK_RETURN_IF_ERROR(ShrinkCatalog());
    // Before repacking too, which needs space, and may fail for want of it.
    TK_RETURN_IF_ERROR(RemoveDeadPacks());
    const absl::Status recoded = Recode();
    if (ReasonOf(recoded) == Reason::kDiskFull)
      Note("compression waits, since " + MessageOf(recoded));
    TK_ASSIGN_OR_RETURN(const CollectionRules rules, ReadRules());
    TK_ASSIGN_OR_RETURN(const int dead_percent, ChooseDeadPercent(rules));
    TK_RETURN_IF_ERROR(Repack(dead_percent));
    TK_RETURN_IF_ERROR(RemoveDeadPacks());
    TK_RETURN_IF_ERROR(UnlessDiskFull(journal_.Compact(
        options_.journal_staleness, [this] { return VetCatalog(); },
        options_.cancel_check)));
    // Recoding can wait until the disk has room. Its other failures are
    // reported only now, so that they block no other step.
    TK_RETURN_IF_ERROR(UnlessDiskFull(recoded));
    report_.set_removed_chunk_count(removed_.count);
    report_.set_removed_chunk_size(removed_.size);
    TK_ASSIGN_OR_RETURN(const int64_t kept, catalog().Query(SizeOfKeptBases));
    report_.set_kept_base_size(kept);
    return report_;
  }

 private:
  Catalog& catalog() { return store_.catalog(); }

  CollectionRules RulesAt(Transaction& txn) {
    return CollectionRules::Now(txn, store_, options_.dead_percent);
  }

  absl::StatusOr<CollectionRules> ReadRules() {
    return catalog().Query([&](Transaction& txn) { return RulesAt(txn); });
  }

  static absl::Status Suspended(const std::string& suspension) {
    return Error(Reason::kCollectionHeld,
                 "nothing is collected, because {}. Put the right catalog "
                 "back, or rebuild it with tensorkeep-server --recover, or "
                 "give up what it lacks with gc --confirm-catalog; "
                 "add --dry-run first, to see how much that deletes",
                 suspension);
  }

  // By the journal and by the marker, so that one confirmation answers both.
  absl::Status LookForRestore() {
    TK_RETURN_IF_ERROR(journal_.Check());
    return options_.confirm_catalog ? store_.AdvanceGeneration()
                                    : absl::OkStatus();
  }

  // It may find that a shared catalog has been restored.
  absl::Status AdvanceGeneration() {
    TK_RETURN_IF_ERROR(store_.AdvanceGeneration());
    TK_ASSIGN_OR_RETURN(const std::string suspension,
                        catalog().Query(CollectionSuspension));
    return suspension.empty() ? absl::OkStatus() : Suspended(suspension);
  }

  // SQLite's pages are checked as they are read. PostgreSQL's may not be.
  absl::Status VetCatalog() {
    if (!catalog().shared()) return absl::OkStatus();
    TK_ASSIGN_OR_RETURN(const std::vector<absl::Status> damage,
                        ReviewCatalog(catalog(), options_.cancel_check));
    return damage.empty() ? absl::OkStatus() : damage.front();
  }

  // Reports what is in doubt, and corrects the rows of packs where that is
  // safe.
  absl::Status Review() {
    std::vector<ReviewedPack> packs;
    std::optional<std::string> jump;
    TK_RETURN_IF_ERROR(catalog().Inspect([&](Transaction& txn) {
      packs = ReviewPacks(txn, options_.dead_percent);
      jump = store_.horizon().Notice(txn);
    }));
    Note(jump);
    for (const ReviewedPack& pack : packs) {
      Note(pack.Notice());
      if (!pack.corrected) continue;
      TK_RETURN_IF_ERROR(catalog().Apply(
          Lock::All(), [&](Transaction& txn) { CorrectPack(txn, pack.id); }));
    }
    return absl::OkStatus();
  }

  void Note(const std::optional<std::string>& notice) {
    if (notice && report_.notices_size() < kMaxCollectionNotices) {
      report_.add_notices(*notice);
    }
  }

  // With room to spare, it is cheaper to let the catalog reuse its pages.
  absl::Status ShrinkCatalog() {
    for (bool more = store_.catalog_disk().IsLow(); more;) {
      TK_RETURN_IF_ERROR(options_.cancel_check());
      TK_ASSIGN_OR_RETURN(more, catalog().Shrink());
    }
    return absl::OkStatus();
  }

  absl::Status Recode() {
    TK_ASSIGN_OR_RETURN(const CollectionRules rules, ReadRules());
    Recoder recoder(
        store_, options_.cancel_check,
        rules.MayRecode() ? options_.recoding_time : absl::ZeroDuration(),
        [this](const std::set<int64_t>& busy) { return Reclaim(busy); });
    TK_RETURN_IF_ERROR(recoder.FreeBases(removed_));
    if (!store_.options().compress) return absl::OkStatus();
    absl::Status status = recoder.RecodeNewVersions();
    report_.set_compressed_chunk_count(recoder.saved().count);
    report_.set_saved_size(recoder.saved().size);
    return status;
  }

  // See Recoder::Reclaim.
  absl::StatusOr<bool> Reclaim(const std::set<int64_t>& busy) {
    TK_ASSIGN_OR_RETURN(const CollectionRules rules, ReadRules());
    if (!rules.MayRecode()) return false;
    TK_RETURN_IF_ERROR(RemoveDeadPacks());
    TK_ASSIGN_OR_RETURN(const int dead_percent, ChooseDeadPercent(rules));
    // On a low disk, any old copy that stayed would make recoding a loss.
    TK_RETURN_IF_ERROR(Repack(rules.disk_low ? 1 : dead_percent, busy));
    TK_RETURN_IF_ERROR(RemoveDeadPacks());
    return true;
  }

  absl::StatusOr<int> ChooseDeadPercent(const CollectionRules& rules) {
    if (options_.dead_percent <= kLeastDeadPercent || rules.backing_up)
      return options_.dead_percent;
    TK_ASSIGN_OR_RETURN(const std::vector<ReviewedPack> packs,
                        catalog().Query(ReviewPacks, kLeastDeadPercent));
    int64_t tolerated = 0;
    for (const ReviewedPack& pack : packs) {
      if (pack.IsWorthRepacking(kLeastDeadPercent) &&
          !pack.IsWorthRepacking(options_.dead_percent)) {
        tolerated +=
            std::min(pack.chunk_size - pack.live_size, kMaxToleratedBytes);
      }
    }
    return tolerated > kMaxToleratedBytes ? kLeastDeadPercent
                                          : options_.dead_percent;
  }

  absl::Status Repack(int dead_percent, const std::set<int64_t>& spared = {}) {
    TK_ASSIGN_OR_RETURN(std::vector<ReviewedPack> packs,
                        catalog().Query(ReviewPacks, dead_percent));
    if (store_.pack_disk().IsLow()) {
      // Those that need least make room for the rest.
      std::ranges::sort(packs, {}, &ReviewedPack::live_size);
    }
    int64_t copied = 0;
    for (const ReviewedPack& pack : packs) {
      if (!pack.IsWorthRepacking(dead_percent) || spared.contains(pack.id))
        continue;
      TK_RETURN_IF_ERROR(options_.cancel_check());
      TK_RETURN_IF_ERROR(store_.pack_disk().IsLow() ? ReplacePack(pack)
                                                    : CopyLiveChunks(pack.id));
      copied += pack.live_size;
      if (copied < kRepackingStepBytes) continue;
      copied = 0;
      TK_RETURN_IF_ERROR(mover_.Commit());
      TK_RETURN_IF_ERROR(RemoveDeadPacks());
    }
    return mover_.Commit();
  }

  absl::Status ReplacePack(const ReviewedPack& pack) {
    TK_RETURN_IF_ERROR(mover_.Commit());
    TK_ASSIGN_OR_RETURN(const CollectionRules rules, ReadRules());
    if (!rules.MayRepack()) return absl::OkStatus();
    // With its padding and index, and a MiB for the catalog meanwhile.
    TK_RETURN_IF_ERROR(store_.pack_disk().MakeRoom(
        pack.live_size + pack.live_size / 32 +
        pack.chunk_count * kMaxIndexEntryBytes + kMiB));
    TK_RETURN_IF_ERROR(CopyLiveChunks(pack.id));
    TK_RETURN_IF_ERROR(mover_.Commit());
    return RemoveDeadPacks();
  }

  absl::Status CopyLiveChunks(int64_t pack) {
    TK_ASSIGN_OR_RETURN(const bool any, mover_.Evacuate(pack));
    if (any) report_.set_repacked_pack_count(report_.repacked_pack_count() + 1);
    return absl::OkStatus();
  }

  absl::Status RemoveDeadPacks() {
    std::vector<PackRow> due;
    TK_RETURN_IF_ERROR(catalog().Apply(Lock::OfUpkeep(), [&](Transaction& txn) {
      const CollectionRules rules = RulesAt(txn);
      due.clear();
      report_.clear_retired_size();
      for (PackRow& pack :
           RetireDeadPacks(txn, rules.horizon, rules.pack_grace)) {
        if (rules.MayRemove(pack.deadline)) {
          due.push_back(std::move(pack));
        } else {
          report_.set_retired_size(report_.retired_size() + pack.size);
        }
      }
    }));
    if (due.empty()) return absl::OkStatus();
    TK_RETURN_IF_ERROR(AdvanceGeneration());
    // A recovery must not find versions whose packs are gone. But on a disk
    // that has no room even for that, only removing packs can make any.
    TK_RETURN_IF_ERROR(UnlessDiskFull(journal_.Flush()));
    for (const PackRow& pack : due) {
      TK_RETURN_IF_ERROR(options_.cancel_check());
      TK_RETURN_IF_ERROR(store_.packs().Remove(pack.name));
      store_.pack_disk().RefillBallast();  // Before another program takes it.
      TK_ASSIGN_OR_RETURN(
          const int64_t size,
          catalog().Update(
              Lock::None(),
              [&](Transaction& txn) { return RemovePackRow(txn, pack.id); },
              Catalog::Sync::kLazy));
      report_.set_freed_size(report_.freed_size() + size);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<v1::CollectResponse> Forecast() {
    const v1::CollectResponse before = report_;
    TK_RETURN_IF_ERROR(catalog().Inspect([&](Transaction& txn) {
      report_ = before;
      Note(store_.horizon().Notice(txn));
      const std::vector<ReviewedPack> packs =
          ForecastCollection(txn, RulesAt(txn), report_);
      for (const ReviewedPack& pack : packs) Note(pack.Notice());
    }));
    return report_;
  }

  Store& store_;
  const CollectOptions& options_;
  v1::CollectResponse report_;
  ChunkTotals removed_;

  ChunkMover mover_;
  Journal journal_{store_};
};

}  // namespace

absl::StatusOr<bool> TakeCollectionTurn(Store& store, absl::Duration interval) {
  if (!store.catalog().shared()) return true;
  // Each replica measures time for itself, whether or not it gets the turn.
  TK_RETURN_IF_ERROR(store.horizon().Advance(store.catalog()));
  return store.catalog().Update(
      Lock::OfUpkeep(),
      [&](Transaction& txn) {
        const Micros last =
            GetVariable(txn, Variable::kCollectionBegan).value_or(0);
        if (last <= txn.now() && txn.now() < After(last, interval * 0.9))
          return false;
        SetVariable(txn, Variable::kCollectionBegan, txn.now());
        return true;
      },
      Catalog::Sync::kLazy);
}

absl::StatusOr<v1::CollectResponse> Collect(Store& store,
                                            const CollectOptions& options) {
  absl::StatusOr<v1::CollectResponse> report = Collector(store, options).Run();
  store.catalog_disk().RefillBallast();
  store.pack_disk().RefillBallast();
  return report;
}

}  // namespace tensorkeep
