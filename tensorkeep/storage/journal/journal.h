// The journal: a copy, among the packs, of all in the catalog that the packs do
// not say themselves. recovery.h rebuilds a catalog from the two.
//
// A write only notes what it changed, in its own transaction. The journal takes
// those changes in batches, so no caller waits for it.

#ifndef TENSORKEEP_STORAGE_JOURNAL_JOURNAL_H_
#define TENSORKEEP_STORAGE_JOURNAL_JOURNAL_H_

#include <cstdint>
#include <optional>
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/journal/draft.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// Not thread-safe, but any number may work on one store, in any processes.
class Journal {
 public:
  explicit Journal(Store& store) : store_(store) {}

  // Records every change that was committed before the call.
  absl::Status Flush() { return Flush({}); }

  // These flush too. A server calls the first before it takes writes, and the
  // second after its last. A recovery that finds the journal closed knows that
  // it lacks nothing.
  absl::Status Open() { return Flush({.closed = false}); }
  absl::Status Close() { return Flush({.closed = true}); }

  // For a server to call at intervals. It opens the journal if another has
  // closed it. It flushes, unless the oldest change is younger than `min_age`,
  // and it goes on with a rewrite while the disk has room.
  absl::Status Advance(absl::Duration min_age, const CancelCheck& cancel_check);

  // Compares the segments with the catalog. If some are missing, the journal
  // will be rewritten. If there are newer ones, the catalog was restored: it
  // learns which numbers they gave out, and collection is suspended.
  absl::Status Check();

  // Reads every segment that a recovery needs. If one is damaged, returns
  // which, and the journal will be rewritten. `pace` is told the size of each.
  absl::StatusOr<std::optional<std::string>> Scrub(
      absl::FunctionRef<absl::Status(uint64_t bytes)> pace);

  // Rewrites the journal if it has doubled, or has had something purged for
  // `max_staleness`. Then removes the segments that no recovery needs. A
  // rewrite puts the catalog in the place of its only other copy, so
  // `vet_catalog` must pass first.
  absl::Status Compact(absl::Duration max_staleness,
                       absl::FunctionRef<absl::Status()> vet_catalog,
                       const CancelCheck& cancel_check);

 private:
  struct Unaccepted {
    JournalRow before;
    Draft draft;  // Without its records.
  };

  absl::Status Flush(const DraftOptions& options);
  // Writes a segment, if there is anything for one. Empty if another server's
  // was accepted instead.
  absl::StatusOr<std::optional<Draft>> Step(const DraftOptions& options);
  absl::StatusOr<bool> Accept();
  absl::Status Rewrite(uint64_t keep_free, bool begin,
                       const CancelCheck& cancel_check);
  absl::Status CatchUp(const JournalRow& row,
                       const std::vector<SegmentName>& names);
  absl::Status MarkIncomplete(const JournalRow& row);

  Store& store_;
  // Written, but not known to be accepted. It is tried again before anything
  // else, or a catalog that takes no writes would fill the journal with copies.
  std::optional<Unaccepted> unaccepted_;
  uint64_t newest_seen_ = 0;
};

// Records what it can from a catalog that takes no writes, such as a damaged
// one, and closes the journal if that includes every number given out. It does
// nothing if the journal is ahead of that catalog.
absl::Status SalvageIntoJournal(Catalog& catalog, PackStore& packs);

struct JournalHealth {
  bool complete = false;
  absl::Duration lag;  // The age of the oldest change that it lacks.
};
absl::StatusOr<JournalHealth> ReadJournalHealth(Store& store);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_JOURNAL_JOURNAL_H_
