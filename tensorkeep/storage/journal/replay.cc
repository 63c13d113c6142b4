#include "tensorkeep/storage/journal/replay.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/subject_rows.h"

namespace tensorkeep {

absl::StatusOr<std::optional<Segment>> NewestSoundSegment(
    PackStore& packs, const std::vector<SegmentName>& names) {
  std::optional<Segment> newest;
  for (const SegmentName& name : std::views::reverse(names)) {
    if (newest && name.sequence < newest->name.sequence) break;
    absl::StatusOr<Segment> segment = ReadSegment(packs, name);
    if (ReasonOf(segment.status()) == Reason::kDamagedData) continue;
    TK_RETURN_IF_ERROR(segment.status());
    segment->records = {};
    // Of two with one sequence, either could have been accepted.
    const bool closes = segment->closes && (!newest || newest->closes);
    if (!newest || std::tie(segment->time, segment->last_change) >
                       std::tie(newest->time, newest->last_change))
      newest = *std::move(segment);
    newest->closes = closes;
  }
  return newest;
}

absl::StatusOr<Replay> Replay::Run(PackStore& packs, std::string store_id,
                                   File scratch,
                                   const RecoveryProgress& progress,
                                   RecoveryReport& report) {
  Replay replay;
  replay.scratch_ = std::move(scratch);
  replay.store_id_ = std::move(store_id);
  TK_ASSIGN_OR_RETURN(const std::vector<SegmentName> names,
                      ListSegments(packs));
  TK_ASSIGN_OR_RETURN(const std::optional<Segment> newest,
                      NewestSoundSegment(packs, names));
  if (newest) {
    replay.oldest_ = newest->oldest;
    replay.closed_ = newest->closes;
    report.journal_end = absl::FromUnixMicros(newest->time);
    if (replay.store_id_.empty()) replay.store_id_ = newest->store_id;
  }
  if (replay.oldest_ == 0)
    report.AddLoss(
        "the journal does not cover the whole store, so any version may be "
        "missing");
  if (names.empty()) return replay;

  const bool newest_is_sound =
      newest && newest->name.sequence == names.back().sequence;
  replay.newest_ = newest_is_sound ? newest->name : names.back();
  std::vector<SegmentName> chain = ChainOfSegments(names, replay.newest_);
  std::erase_if(chain, [&](const SegmentName& name) {
    return name.sequence < replay.oldest_;
  });
  SegmentName last{
      .sequence =
          (replay.oldest_ != 0 ? replay.oldest_ : chain.front().sequence) - 1,
      .token = chain.front().previous};
  for (size_t i = 0; i < chain.size(); last = chain[i++]) {
    progress("reading the journal", i, chain.size());
    if (chain[i].sequence != last.sequence + 1 ||
        chain[i].previous != last.token) {
      report.AddLoss(
          fmt::format("the journal lacks what came before segment {}",
                      chain[i].ToString()));
    }
    const absl::StatusOr<Segment> segment = ReadSegment(packs, chain[i]);
    if (ReasonOf(segment.status()) == Reason::kDamagedData) {
      report.AddLoss(MessageOf(segment.status()));
      continue;
    }
    TK_RETURN_IF_ERROR(segment.status());
    TK_RETURN_IF_ERROR(replay.Apply(*segment));
    ++report.segment_count;
  }
  replay.lacks_nothing_ = replay.closed_ && report.loss_count == 0;
  return replay;
}

absl::Status Replay::Apply(const Segment& segment) {
  if (segment.store_id != store_id_) {
    return Error(Reason::kStoreMismatch,
                 "the packs are of store {}, but segment {} of their journal "
                 "is of store {}",
                 Quote(store_id_), segment.name.ToString(),
                 Quote(segment.store_id));
  }
  last_id_ = std::max(last_id_, segment.last_change);
  std::string bytes;
  for (const Segment::Record& record : segment.records) {
    const Subject& subject = record.subject;
    NoteLastNumber(record, last_numbers_);
    if (subject.kind == Subject::Kind::kMove)
      last_id_ = std::max(last_id_, subject.number);
    const bool sound =
        ForEachSavedRow(subject.kind, record.rows, [&](const Row& row) {
          if (subject.kind != Subject::Kind::kInlineChunk) return;
          inline_chunks_.push_back({row.Text(0), ChunkRef::Of(row.View(1)),
                                    scratch_size_ + bytes.size()});
          bytes += row.View(1);
        });
    if (!sound)
      return Error(Reason::kNewerFormat,
                   "segment {} of the journal has a record that this server "
                   "does not know; upgrade it",
                   segment.name.ToString());
    if (subject.kind == Subject::Kind::kInlineChunk ||
        subject.kind == Subject::Kind::kModel)
      continue;
    if (record.rows.empty()) {
      subjects_.erase(subject);
    } else {
      subjects_[subject] = {scratch_size_ + bytes.size(), record.rows.size()};
      bytes += record.rows;
    }
  }
  return scratch_.WriteAt(
      std::exchange(scratch_size_, scratch_size_ + bytes.size()), bytes);
}

std::vector<const Subject*> Replay::SubjectsOf(Subject::Kind kind) const {
  std::vector<const Subject*> subjects;
  for (auto entry = subjects_.lower_bound({kind});
       entry != subjects_.end() && entry->first.kind == kind; ++entry) {
    subjects.push_back(&entry->first);
  }
  return subjects;
}

absl::Status Replay::ForEachRow(
    const Subject& subject, absl::FunctionRef<void(const Row&)> visit) const {
  const auto found = subjects_.find(subject);
  if (found == subjects_.end()) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(const std::string rows, Read(found->second));
  ForEachSavedRow(subject.kind, rows, visit);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Replay::Read(Span span) const {
  std::string bytes(span.size, '\0');
  TK_RETURN_IF_ERROR(scratch_.ReadAt(span.offset, bytes).status());
  return bytes;
}

}  // namespace tensorkeep
