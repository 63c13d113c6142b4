#include "tensorkeep/storage/journal/draft.h"

#include <algorithm>
#include <span>
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/store_table.h"
#include "tensorkeep/storage/catalog/tables/subject_rows.h"

namespace tensorkeep {
namespace {

constexpr uint64_t kSegmentTargetBytes = 8 * kMiB;
constexpr size_t kMaxSubjectsPerSegment = 16'384;
// About what a record takes, apart from a page of a manifest or a chunk.
constexpr uint64_t kRecordBytes = 128;
// Each segment counts as at least this much, so that their number is bounded.
constexpr uint64_t kMinSegmentCost = 64 * kKiB;

// The subjects of one segment.
class SubjectBudget {
 public:
  explicit SubjectBudget(uint64_t bytes) : limit_(bytes) {}

  // Takes those at the front that fit, and returns how many.
  template <typename Sized>
  size_t Take(const std::vector<Sized>& all, std::vector<Subject>& subjects) {
    size_t count = 0;
    for (; count < all.size() && used_ < limit_; ++count) {
      used_ += kRecordBytes + all[count].size;
      subjects.push_back(all[count].subject);
    }
    return count;
  }

  uint64_t used() const { return used_; }

 private:
  const uint64_t limit_;
  uint64_t used_ = 0;
};

void AddChanges(Transaction& txn, const DraftOptions& options, Draft& draft,
                std::vector<Subject>& subjects) {
  const std::vector<NotedChange> changes =
      ChangesAfter(txn, options.after_change, kMaxSubjectsPerSegment);
  SubjectBudget budget(kSegmentTargetBytes);
  const size_t count = budget.Take(changes, subjects);
  for (const NotedChange& change : std::span(changes).first(count))
    draft.changes.push_back(change.id);
  draft.has_all_changes =
      count == changes.size() && count < kMaxSubjectsPerSegment;
  if (count > 0)
    draft.row.added_size += std::max(budget.used(), kMinSegmentCost);
}

// The changes go on being recorded meanwhile, so the subjects need not all be
// read at one moment.
void AddRewrite(Transaction& txn, uint64_t room, Draft& draft,
                std::vector<Subject>& subjects) {
  JournalRow& row = draft.row;
  if (!row.rewriting()) {
    row = {.sequence = row.sequence,
           .token = row.token,
           .oldest = row.oldest,
           .rewrite_start = row.sequence};
  }
  const std::vector<SizedSubject> next =
      SubjectsAfter(txn, row.rewrite_cursor, kMaxSubjectsPerSegment);
  SubjectBudget budget(std::min(room, kSegmentTargetBytes));
  const size_t count = budget.Take(next, subjects);
  row.base_size += budget.used();
  if (count > 0) row.rewrite_cursor = next[count - 1].subject;
  if (count == next.size() && count < kMaxSubjectsPerSegment) {
    row.oldest = std::exchange(row.rewrite_start, 0);
    row.rewrite_cursor = {};
  }
  draft.rewrites = true;
}

void KeepOnlyNumbers(std::vector<Subject>& subjects) {
  std::erase_if(subjects, [](const Subject& one) {
    return one.kind != Subject::Kind::kVersion;
  });
  for (Subject& one : subjects) one = {Subject::Kind::kModel, one.name};
}

}  // namespace

Draft DraftSegment(Transaction& txn, const JournalRow& row,
                   const DraftOptions& options) {
  Draft draft{.row = row};
  ++draft.row.sequence;
  draft.row.token = Checksum(RandomBytes(sizeof row.token));

  std::vector<Subject> subjects;
  AddChanges(txn, options, draft, subjects);
  const bool rewrite = options.rewrite || row.rewriting() || !row.complete();
  if (rewrite && draft.has_all_changes && options.rewrite_room > 0)
    AddRewrite(txn, options.rewrite_room, draft, subjects);
  // A journal that the catalog takes for open may end in a closing segment that
  // was never accepted.
  draft.opens_or_closes = options.closed && !(*options.closed && row.closed);
  if (draft.empty()) return draft;
  draft.row.closed = options.closed.value_or(false) && draft.has_all_changes;
  if (draft.changes.empty() && !draft.rewrites)
    draft.row.added_size += kMinSegmentCost;
  if (options.only_numbers) KeepOnlyNumbers(subjects);
  std::ranges::sort(subjects);
  subjects.erase(std::ranges::unique(subjects).begin(), subjects.end());

  draft.segment = {
      .name = {draft.row.sequence, draft.row.token, row.token},
      .store_id = ReadStoreRow(txn).id,
      .oldest = draft.row.oldest,
      .time = txn.now(),
      .last_change = draft.changes.empty() ? 0 : draft.changes.back(),
      .closes = draft.row.closed};
  // Nothing older than the start of a rewrite will outlast it.
  const bool begins_rewrite = draft.rewrites && !row.rewriting();
  std::vector<std::string> rows = ReadSubjects(txn, subjects);
  for (size_t i = 0; i < subjects.size(); ++i) {
    const bool purged =
        subjects[i].kind == Subject::Kind::kVersion && rows[i].empty();
    if (purged && !begins_rewrite && draft.row.stale_since == 0)
      draft.row.stale_since = txn.now();
    draft.segment.records.push_back(
        {std::move(subjects[i]), std::move(rows[i])});
  }
  return draft;
}

}  // namespace tensorkeep
