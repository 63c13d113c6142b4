// Works out the next segment of the journal, from one moment of the catalog.

#ifndef TENSORKEEP_STORAGE_JOURNAL_DRAFT_H_
#define TENSORKEEP_STORAGE_JOURNAL_DRAFT_H_

#include <cstdint>
#include <optional>
#include <vector>
#include "tensorkeep/storage/catalog/tables/journal_table.h"
#include "tensorkeep/storage/journal/segment.h"

namespace tensorkeep {

struct DraftOptions {
  // Changes up to this id are passed over.
  int64_t after_change = 0;
  // Whether to begin a rewrite. One begins anyway if the journal is incomplete.
  bool rewrite = false;
  // How much of a rewrite the disk has room for.
  uint64_t rewrite_room = 0;
  // Only the last numbers of the models that have changed: the least that a
  // damaged catalog can still give.
  bool only_numbers = false;
  // Whether the journal should end up closed, or open. If this is unset, it is
  // opened only by a segment that is needed anyway.
  std::optional<bool> closed;
};

struct Draft {
  // Whether there is nothing to write.
  bool empty() const {
    return changes.empty() && !rewrites && !opens_or_closes;
  }

  Segment segment;
  JournalRow row;                // As it is once the segment is accepted.
  std::vector<int64_t> changes;  // Those that it covers, rising.
  bool has_all_changes = false;
  bool rewrites = false;
  bool opens_or_closes = false;
};

// A segment has the oldest changes that fit. If it has them all, the rest of it
// goes to a rewrite, which records every subject afresh so that the segments
// before it can go. It only reads.
Draft DraftSegment(Transaction& txn, const JournalRow& row,
                   const DraftOptions& options);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_JOURNAL_DRAFT_H_
