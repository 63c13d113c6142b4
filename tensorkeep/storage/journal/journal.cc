#include "tensorkeep/storage/journal/journal.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/store_table.h"
#include "tensorkeep/storage/catalog/tables/subject_rows.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/disk/disk.h"

namespace tensorkeep {
namespace {

// A smaller journal is not rewritten for its size.
constexpr uint64_t kMinCompactedBytes = 16 * kMiB;
// For the folder, and for the last block of a segment.
constexpr uint64_t kMinSegmentRoom = 16 * kKiB;
constexpr uint64_t kAnyRoom = std::numeric_limits<uint64_t>::max();

struct Backlog {
  static Backlog Read(Transaction& txn) {
    const Pending<std::optional<JournalRow>> row = AskForJournalRow(txn);
    const std::vector<NotedChange> oldest = ChangesAfter(txn, 0, 1);
    Backlog backlog{row->value_or(JournalRow())};
    // A change from the future was made under a wrong clock, and is due too.
    if (!oldest.empty())
      backlog.age = absl::AbsDuration(
          absl::Microseconds(txn.now() - oldest.front().time));
    return backlog;
  }

  JournalRow row;
  std::optional<absl::Duration> age;  // Of the oldest change, if there is one.
};

// A quarter, since one page of a manifest may overshoot it.
uint64_t RoomToRewrite(const Disk& disk, uint64_t keep_free) {
  const Disk::Space space = disk.Measure();
  if (space.size == 0) return kAnyRoom;
  return space.free > keep_free + 2 * kManifestPageBytes
             ? (space.free - keep_free) / 4
             : 0;
}

// The segments that a recovery needs, as far as they are there.
std::vector<SegmentName> NeededSegments(const std::vector<SegmentName>& names,
                                        const JournalRow& row,
                                        uint64_t oldest) {
  const auto newest = std::ranges::find_if(names, [&](const SegmentName& name) {
    return name.sequence == row.sequence && name.token == row.token;
  });
  if (newest == names.end()) return {};
  std::vector<SegmentName> chain = ChainOfSegments(names, *newest);
  std::erase_if(
      chain, [&](const SegmentName& name) { return name.sequence < oldest; });
  return chain;
}

bool IsUnbroken(const std::vector<SegmentName>& chain, uint64_t oldest,
                uint64_t newest) {
  return chain.size() == newest + 1 - oldest &&
         std::ranges::adjacent_find(
             chain, [](const SegmentName& a, const SegmentName& b) {
               return a.token != b.previous;
             }) == chain.end();
}

// Whether a later segment than the catalog's newest shows that it was restored.
// One that merely was never accepted has changes that the catalog still lists.
absl::StatusOr<bool> ShowsRestore(Catalog& catalog, PackStore& packs,
                                  const JournalRow& row,
                                  const SegmentName& name) {
  if (name.sequence <= row.sequence) return false;
  if (name.sequence > row.sequence + 1 || name.previous != row.token)
    return true;
  const absl::StatusOr<Segment> segment = ReadSegment(packs, name);
  if (ReasonOf(segment.status()) == Reason::kDamagedData) return false;
  TK_RETURN_IF_ERROR(segment.status());
  return catalog.Query([&](Transaction& txn) {
    return segment->last_change != 0 && !HasChange(txn, segment->last_change) &&
           ReadJournalRow(txn).token == row.token;
  });
}

absl::StatusOr<bool> IsBehind(Catalog& catalog, PackStore& packs,
                              const JournalRow& row,
                              const std::vector<SegmentName>& names) {
  for (const SegmentName& name : names) {
    TK_ASSIGN_OR_RETURN(const bool restored,
                        ShowsRestore(catalog, packs, row, name));
    if (restored) return true;
  }
  return false;
}

}  // namespace

absl::Status Journal::Flush(const DraftOptions& options) {
  while (true) {
    TK_ASSIGN_OR_RETURN(const std::optional<Draft> written, Step(options));
    if (written && written->has_all_changes) return absl::OkStatus();
  }
}

absl::Status Journal::Advance(absl::Duration min_age,
                              const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const Backlog backlog,
                      store_.catalog().Query(Backlog::Read));
  // A database can be restored under servers that go on running.
  if (backlog.row.sequence < std::exchange(newest_seen_, backlog.row.sequence))
    TK_RETURN_IF_ERROR(Check());
  if (backlog.row.closed) TK_RETURN_IF_ERROR(Open());
  if (backlog.row.rewriting() || !backlog.row.complete()) {
    return Rewrite(store_.pack_disk().Measure().reserve, /*begin=*/false,
                   cancel_check);
  }
  return backlog.age >= min_age ? Flush() : absl::OkStatus();
}

absl::Status Journal::Check() {
  // The row is read on both sides of the listing, since others may be adding
  // and removing segments.
  TK_ASSIGN_OR_RETURN(const JournalRow before,
                      store_.catalog().Query(ReadJournalRow));
  TK_ASSIGN_OR_RETURN(const std::vector<SegmentName> names,
                      ListSegments(store_.packs()));
  TK_ASSIGN_OR_RETURN(const JournalRow after,
                      store_.catalog().Query(ReadJournalRow));
  newest_seen_ = after.sequence;
  TK_ASSIGN_OR_RETURN(const bool behind,
                      IsBehind(store_.catalog(), store_.packs(), after, names));
  if (behind) return CatchUp(after, names);

  const uint64_t oldest = after.complete() ? after.oldest : after.rewrite_start;
  if (oldest == 0 || oldest > before.sequence ||
      IsUnbroken(NeededSegments(names, before, oldest), oldest,
                 before.sequence))
    return absl::OkStatus();
  return MarkIncomplete(after);
}

absl::StatusOr<std::optional<std::string>> Journal::Scrub(
    absl::FunctionRef<absl::Status(uint64_t bytes)> pace) {
  TK_ASSIGN_OR_RETURN(const JournalRow before,
                      store_.catalog().Query(ReadJournalRow));
  TK_ASSIGN_OR_RETURN(const std::vector<SegmentName> names,
                      ListSegments(store_.packs()));
  for (const SegmentName& name : NeededSegments(
           names, before,
           before.complete() ? before.oldest : before.sequence + 1)) {
    const absl::StatusOr<Segment> segment = ReadSegment(store_.packs(), name);
    if (ReasonOf(segment.status()) != Reason::kDamagedData) {
      TK_RETURN_IF_ERROR(segment.status());
      uint64_t size = 0;
      for (const Segment::Record& record : segment->records)
        size += record.rows.size();
      TK_RETURN_IF_ERROR(pace(size));
      continue;
    }
    TK_ASSIGN_OR_RETURN(const JournalRow now,
                        store_.catalog().Query(ReadJournalRow));
    if (now.oldest != before.oldest) break;  // It was rewritten meanwhile.
    TK_RETURN_IF_ERROR(MarkIncomplete(now));
    return MessageOf(segment.status());
  }
  return std::nullopt;
}

absl::Status Journal::Compact(absl::Duration max_staleness,
                              absl::FunctionRef<absl::Status()> vet_catalog,
                              const CancelCheck& cancel_check) {
  TK_RETURN_IF_ERROR(Flush());
  Micros now = 0;
  TK_ASSIGN_OR_RETURN(JournalRow row,
                      store_.catalog().Query([&](Transaction& txn) {
                        const JournalRow read = ReadJournalRow(txn);
                        now = txn.now();
                        return read;
                      }));
  const bool stale =
      row.stale_since != 0 &&
      absl::AbsDuration(absl::Microseconds(now - row.stale_since)) >=
          max_staleness;
  const bool due =
      stale || row.added_size > std::max(row.base_size, kMinCompactedBytes);
  if (due) TK_RETURN_IF_ERROR(vet_catalog());
  if (due || row.rewriting() || !row.complete()) {
    // A rewrite that ends in freeing room may use the reserve, if it is sure to
    // fit. It has no more than the catalog does.
    const Disk::Space space = store_.pack_disk().Measure();
    const uint64_t size = store_.catalog().Size();
    const bool fits = due && size > 0 && size < space.free;
    TK_RETURN_IF_ERROR(Rewrite(fits ? 0 : space.reserve, due, cancel_check));
    TK_ASSIGN_OR_RETURN(row, store_.catalog().Query(ReadJournalRow));
  }

  TK_ASSIGN_OR_RETURN(const std::vector<SegmentName> names,
                      ListSegments(store_.packs()));
  for (const SegmentName& name : names) {
    if (name.sequence >= row.oldest) break;
    TK_RETURN_IF_ERROR(cancel_check());
    TK_RETURN_IF_ERROR(store_.packs().RemoveSegment(name.ToString()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Draft>> Journal::Step(
    const DraftOptions& options) {
  if (unaccepted_) TK_RETURN_IF_ERROR(Accept().status());
  TK_RETURN_IF_ERROR(store_.catalog().damage().status());
  JournalRow before;
  TK_ASSIGN_OR_RETURN(Draft draft,
                      store_.catalog().Query([&](Transaction& txn) {
                        before = ReadJournalRow(txn);
                        return DraftSegment(txn, before, options);
                      }));
  if (draft.empty()) return draft;

  const std::string name = draft.segment.name.ToString();
  const std::string bytes = EncodeSegment(draft.segment);
  draft.segment.records = {};
  absl::Status written = store_.packs().WriteSegment(name, bytes);
  if (ReasonOf(written) == Reason::kDiskFull &&
      store_.pack_disk().MakeRoom(bytes.size() + kMinSegmentRoom).ok()) {
    written = store_.packs().WriteSegment(name, bytes);
  }
  TK_RETURN_IF_ERROR(written);

  unaccepted_ = {before, draft};
  TK_ASSIGN_OR_RETURN(const bool accepted, Accept());
  return accepted ? std::optional(std::move(draft)) : std::nullopt;
}

absl::StatusOr<bool> Journal::Accept() {
  const JournalRow& before = unaccepted_->before;
  const Draft& draft = unaccepted_->draft;
  // Durable, or after a power cut the catalog would look like a restored one.
  TK_ASSIGN_OR_RETURN(
      const bool accepted,
      store_.catalog().Update(Lock::None(), [&](Transaction& txn) {
        if (!SaveJournalRow(txn, before, draft.row)) return false;
        RemoveChanges(txn, draft.changes);
        return true;
      }));
  if (accepted) newest_seen_ = draft.row.sequence;
  unaccepted_.reset();
  return accepted;
}

// It stops, with the changes flushed, when the disk has no room, or when it
// finds that another server is at the same work.
absl::Status Journal::Rewrite(uint64_t keep_free, bool begin,
                              const CancelCheck& cancel_check) {
  while (true) {
    TK_RETURN_IF_ERROR(cancel_check());
    TK_ASSIGN_OR_RETURN(
        const std::optional<Draft> written,
        Step({.rewrite = begin,
              .rewrite_room = RoomToRewrite(store_.pack_disk(), keep_free)}));
    if (!written && !begin) return absl::OkStatus();
    if (!written || !written->has_all_changes) continue;
    if (!written->rewrites || !written->row.rewriting())
      return absl::OkStatus();
    begin = false;
  }
}

// The journal then goes on from its own newest segment. So a recovery finds
// both what the restore lost and what has been written since.
absl::Status Journal::CatchUp(const JournalRow& row,
                              const std::vector<SegmentName>& names) {
  JournalRow next = {.sequence = names.back().sequence,
                     .token = names.back().token};
  int64_t last_id = 0;
  std::map<std::string, int64_t> numbers;
  for (const SegmentName& name : ChainOfSegments(names, names.back())) {
    if (name.sequence <= row.sequence) continue;
    const absl::StatusOr<Segment> segment = ReadSegment(store_.packs(), name);
    if (ReasonOf(segment.status()) == Reason::kDamagedData) continue;
    TK_RETURN_IF_ERROR(segment.status());
    next.oldest = segment->oldest;
    next.closed = segment->closes;
    last_id = std::max(last_id, segment->last_change);
    for (const Segment::Record& record : segment->records)
      NoteLastNumber(record, numbers);
  }
  return store_.catalog().Apply(Lock::All(), [&](Transaction& txn) {
    next.stale_since = txn.now();
    if (!SaveJournalRow(txn, row, next)) return;
    txn.SkipIdsTo(last_id);
    RaiseLastNumbers(txn, {numbers.begin(), numbers.end()});
    StoreRow store = ReadStoreRow(txn);
    if (store.suspension.empty())
      store.suspension =
          "the catalog was lost or restored: it is older than the packs";
    SaveStoreRow(txn, store);
  });
}

// If another server has moved on since `row` was read, the next check does it.
absl::Status Journal::MarkIncomplete(const JournalRow& row) {
  return store_.catalog().Apply(Lock::None(), [&](Transaction& txn) {
    SaveJournalRow(
        txn, row,
        {.sequence = row.sequence, .token = row.token, .closed = row.closed});
  });
}

absl::Status SalvageIntoJournal(Catalog& catalog, PackStore& packs) {
  TK_ASSIGN_OR_RETURN(JournalRow row, catalog.Query(ReadJournalRow));
  TK_ASSIGN_OR_RETURN(const std::vector<SegmentName> names,
                      ListSegments(packs));
  TK_ASSIGN_OR_RETURN(const bool behind, IsBehind(catalog, packs, row, names));
  if (behind) return absl::OkStatus();
  const uint64_t oldest = row.complete() ? row.oldest : row.rewrite_start;
  if (oldest != 0 &&
      !IsUnbroken(NeededSegments(names, row, oldest), oldest, row.sequence))
    row = {row.sequence, row.token};

  absl::Status damage;
  for (DraftOptions options{.rewrite_room = kAnyRoom, .closed = true};;) {
    const absl::StatusOr<Draft> draft =
        catalog.Query(DraftSegment, row, options);
    if (ReasonOf(draft.status()) == Reason::kDamagedData && damage.ok()) {
      damage = draft.status();
      options = {.after_change = options.after_change,
                 .only_numbers = true,
                 .closed = true};
      continue;
    }
    TK_RETURN_IF_ERROR(draft.status());
    if (draft->empty()) return damage;
    TK_RETURN_IF_ERROR(packs.WriteSegment(draft->segment.name.ToString(),
                                          EncodeSegment(draft->segment)));
    row = draft->row;
    options.after_change =
        std::max(options.after_change, draft->segment.last_change);
  }
}

absl::StatusOr<JournalHealth> ReadJournalHealth(Store& store) {
  TK_ASSIGN_OR_RETURN(const Backlog backlog,
                      store.catalog().Query(Backlog::Read));
  return JournalHealth{backlog.row.complete(),
                       backlog.age.value_or(absl::ZeroDuration())};
}

}  // namespace tensorkeep
