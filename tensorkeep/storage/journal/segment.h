// The immutable objects that make up the journal.
// docs/internals/storage-format.md defines them.

#ifndef TENSORKEEP_STORAGE_JOURNAL_SEGMENT_H_
#define TENSORKEEP_STORAGE_JOURNAL_SEGMENT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "tensorkeep/storage/catalog/tables/change_table.h"
#include "tensorkeep/storage/packs/pack_store.h"

namespace tensorkeep {

// Two servers may each write the next segment, and a server may die after it
// has. The catalog accepts one for each sequence, and the next names that one.
struct SegmentName {
  static std::optional<SegmentName> Parse(std::string_view text);
  std::string ToString() const;

  auto operator<=>(const SegmentName&) const = default;

  uint64_t sequence = 0;  // From 1.
  uint64_t token = 0;     // Random.
  uint64_t previous = 0;  // The token of the segment before.
};

struct Segment {
  struct Record {
    Subject subject;
    std::string rows;  // From ReadSubjects. They replace any earlier ones.
  };

  SegmentName name;
  std::string store_id;
  // The first segment that a recovery needs; 0 if even all are not enough.
  uint64_t oldest = 0;
  Micros time = 0;          // When its rows were read.
  int64_t last_change = 0;  // The id of the last that it covers, if any.
  // Whether its writer had stopped taking writes, and left none unrecorded. Any
  // other segment may be followed by changes that the journal never got.
  bool closes = false;
  std::vector<Record> records;
};

// Raises the model's entry, if the record shows a number that it has given out.
void NoteLastNumber(const Segment::Record& record,
                    std::map<std::string, int64_t>& numbers);

std::string EncodeSegment(const Segment& segment);

// kDamagedData, or kNewerFormat.
absl::StatusOr<Segment> ReadSegment(PackStore& packs, const SegmentName& name);

// Sorted.
absl::StatusOr<std::vector<SegmentName>> ListSegments(PackStore& packs);

// Of sorted `names`, those that lead up to `newest`, oldest first. Where one is
// missing, it goes on with any segment before that.
std::vector<SegmentName> ChainOfSegments(const std::vector<SegmentName>& names,
                                         const SegmentName& newest);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_JOURNAL_SEGMENT_H_
