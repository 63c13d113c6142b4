// Makes stored chunks smaller once their versions are committed, and lets
// deltas go on without a base whose versions have ended.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_RECODER_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_RECODER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"
#include "tensorkeep/storage/maintenance/chunk_encoder.h"
#include "tensorkeep/storage/maintenance/chunk_mover.h"
#include "tensorkeep/storage/maintenance/recoding_plan.h"

namespace tensorkeep {

// One run, beside any other traffic. It leaves the rest to the next once its
// time is up. It goes in steps, which are small on a low disk, and fails with
// kDiskFull if there is no room for one. Not thread-safe.
class Recoder {
 public:
  // Called after each step to free the old copies, and says whether to go on.
  // `busy` are the packs that the next step is likely to empty further.
  using Reclaim =
      std::function<absl::StatusOr<bool>(const std::set<int64_t>& busy)>;

  // `cancel_check` outlives it.
  Recoder(Store& store, const CancelCheck& cancel_check, absl::Duration time,
          Reclaim reclaim);

  // Removes the chunks that only deltas still need, by recoding those. That can
  // take more room than it frees, so it recodes none on a low disk.
  absl::Status FreeBases(ChunkTotals& removed);

  // Recodes the chunks of the versions that are marked for it.
  absl::Status RecodeNewVersions();

  // The chunks that RecodeNewVersions has made smaller, and by how much.
  const ChunkTotals& saved() const { return saved_; }

 private:
  // What frees a base: its heir takes its place, and its other deltas are coded
  // against the heir.
  struct Succession {
    std::string space;
    ChunkRow heir;
    std::optional<ChunkRef> heirs_base;
    std::vector<ChunkRow> others;
  };

  struct DueChunk {
    ChunkRow row;
    std::optional<ChunkRow> earlier;
    ChunkToEncode wanted;
    StoredChunk copy;  // Its new form, unless that is plain.
  };

  // Such a run encodes on one core, and any other on all.
  bool in_background() const { return deadline_ != absl::InfiniteFuture(); }
  bool MayGoOn() const { return !stopped_ && absl::Now() < deadline_; }

  static std::optional<Succession> PlanSuccession(Transaction& txn,
                                                  const KeptBase& base);
  absl::Status FreeBasesOnce(ChunkTotals& removed);
  absl::Status Rebase(std::span<const Succession> plans);
  absl::Status RebaseTogether(std::span<const Succession> plans);
  absl::Status RecodeDelta(const std::string& space, const ChunkRow& row,
                           const std::optional<ChunkRef>& base);

  // False if it had to stop.
  absl::StatusOr<bool> RecodeVersion(const VersionRow& version);
  absl::StatusOr<std::vector<DueChunk>> FindDue(const VersionRow& version,
                                                std::span<const Recoding> page);
  // The same, and starts to read them and their bases.
  absl::StatusOr<std::vector<DueChunk>> FetchDue(
      const VersionRow& version, std::span<const Recoding> page);
  absl::Status MakeRoomForBusyPacks();
  // Meanwhile it stores `encoded`, the page before, which mostly waits for the
  // disk. In the background that is empty.
  absl::Status EncodePage(const std::string& space, std::span<DueChunk> due,
                          std::span<const DueChunk> encoded);
  absl::Status StorePage(const std::string& space,
                         std::span<const DueChunk> encoded);
  // Thread-safe.
  absl::Status EncodeDue(const std::string& space, DueChunk& chunk);

  absl::Status EndStepIfDue();

  Store& store_;
  const CancelCheck& cancel_check_;
  const absl::Time deadline_;
  const Reclaim reclaim_;
  bool stopped_ = false;
  std::set<int64_t> busy_packs_;
  uint64_t replaced_bytes_ = 0;  // In this step.
  ChunkReader reader_{store_};
  ChunkMover mover_{store_, PackBuilder::Purpose::kRepacking};
  ChunkTotals saved_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_RECODER_H_
