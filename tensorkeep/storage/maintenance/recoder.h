// Makes stored chunks smaller, once their versions are committed.
//
// A chunk is compressed alone, or as a delta of the chunk at the same offset of
// the same tensor in an earlier version. A base is never a delta, so a read
// takes two chunks at most, and no cycle can form.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_RECODER_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_RECODER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"
#include "tensorkeep/storage/maintenance/chunk_mover.h"
#include "tensorkeep/storage/maintenance/recoding_plan.h"

namespace tensorkeep {

// One run, beside any other traffic. It leaves the rest to the next once its
// time is up, or it has taken its share of the disk. Not thread-safe.
class Recoder {
 public:
  // `cancel_check` outlives it.
  Recoder(Store& store, const CancelCheck& cancel_check, absl::Duration time);

  // Removes the chunks that only deltas still need, by recoding those.
  absl::Status FreeBases(ChunkTotals& removed);

  // Recodes the chunks of the versions that are marked for it.
  absl::Status RecodeNewVersions();

  // The chunks that RecodeNewVersions has made smaller, and by how much.
  const ChunkTotals& saved() const { return saved_; }

 private:
  // The deltas of one base, newest first.
  struct DeltaFamily {
    int64_t base = 0;
    std::string space;
    std::vector<ChunkRow> deltas;
  };

  struct DueChunk {
    ChunkRow row;
    std::optional<codec::Element> element;
    std::optional<ChunkRow> earlier;
    StoredChunk copy;  // Its new form, unless that is plain.
  };

  // Such a run keeps to one core, and any other takes them all.
  bool in_background() const { return deadline_ != absl::InfiniteFuture(); }
  bool MayGoOn() const;
  absl::Status Rebase(std::span<const DeltaFamily> families);
  absl::Status RecodeDelta(const std::string& space, const ChunkRow& row,
                           const std::optional<ChunkRow>& against);

  // False if it had to stop.
  absl::StatusOr<bool> RecodeVersion(const VersionRow& version);
  absl::Status RecodePage(const std::string& space,
                          std::span<const Recoding> page);

  // These two are thread-safe.
  absl::Status EncodeDue(const std::string& space, DueChunk& chunk);
  // The smallest form that is worth having; plain if there is none.
  absl::StatusOr<StoredChunk> Encode(const std::string& space,
                                     const ChunkRef& ref,
                                     std::optional<codec::Element> element,
                                     const std::optional<ChunkRow>& earlier);
  absl::Status Move(const std::string& space, const ChunkRow& row,
                    const StoredChunk& copy);

  Store& store_;
  const CancelCheck& cancel_check_;
  const absl::Time deadline_;
  uint64_t room_;
  ChunkReader reader_{store_};
  ChunkMover mover_{store_, PackBuilder::Purpose::kNewData};
  ChunkTotals saved_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_RECODER_H_
