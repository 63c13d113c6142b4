// What the journal says that the catalog had, worked out from its segments.

#ifndef TENSORKEEP_STORAGE_JOURNAL_REPLAY_H_
#define TENSORKEEP_STORAGE_JOURNAL_REPLAY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "absl/container/btree_map.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/storage/journal/recovery.h"
#include "tensorkeep/storage/journal/segment.h"
#include "tensorkeep/storage/model/manifest.h"

namespace tensorkeep {

// Memory holds only where each subject's rows lie in a scratch file. Not
// thread-safe.
class Replay {
 public:
  struct Span {
    uint64_t offset = 0;
    uint64_t size = 0;
  };
  struct InlineChunk {
    std::string space;
    ChunkRef ref;
    uint64_t offset = 0;  // Of its bytes.
  };

  // Goes on past a segment that is missing or damaged, and adds it to the
  // report's losses. `scratch` is an empty file. kStoreMismatch if a segment is
  // not of `store_id`, unless that is empty.
  static absl::StatusOr<Replay> Run(PackStore& packs, std::string store_id,
                                    File scratch,
                                    const RecoveryProgress& progress,
                                    RecoveryReport& report);

  const std::string& store_id() const { return store_id_; }
  // Of the newest segment; zeros if there is none.
  const SegmentName& newest() const { return newest_; }
  // These two are as the newest sound segment has them.
  uint64_t oldest() const { return oldest_; }
  bool closed() const { return closed_; }
  // Whether the newest segment closes the journal, and none before it is lost.
  bool lacks_nothing() const { return lacks_nothing_; }
  // No id that the journal knows of is higher.
  int64_t last_id() const { return last_id_; }

  const std::map<std::string, int64_t>& last_numbers() const {
    return last_numbers_;
  }
  const std::vector<InlineChunk>& inline_chunks() const {
    return inline_chunks_;
  }

  // Those of one kind that have rows, in order.
  std::vector<const Subject*> SubjectsOf(Subject::Kind kind) const;
  bool Has(const Subject& subject) const { return subjects_.contains(subject); }
  // Visits none if it has none.
  absl::Status ForEachRow(const Subject& subject,
                          absl::FunctionRef<void(const Row&)> visit) const;
  absl::StatusOr<std::string> Read(Span span) const;

 private:
  absl::Status Apply(const Segment& segment);

  File scratch_;
  uint64_t scratch_size_ = 0;
  std::string store_id_;
  SegmentName newest_;
  uint64_t oldest_ = 0;
  bool closed_ = false;
  bool lacks_nothing_ = false;
  int64_t last_id_ = 0;
  std::map<std::string, int64_t> last_numbers_;
  absl::btree_map<Subject, Span> subjects_;
  std::vector<InlineChunk> inline_chunks_;
};

// The newest sound segment, without its records; nullopt if there is none.
// `names` are sorted.
absl::StatusOr<std::optional<Segment>> NewestSoundSegment(
    PackStore& packs, const std::vector<SegmentName>& names);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_JOURNAL_REPLAY_H_
