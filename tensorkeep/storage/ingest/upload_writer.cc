#include "tensorkeep/storage/ingest/upload_writer.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/versions/quotas.h"

namespace tensorkeep {
namespace {

// A file whose header is longer is cut again at the commit.
constexpr uint64_t kMaxHeadBytes = 128 * kMiB;

// What a stream may buffer without reserving memory.
constexpr uint64_t kOwnBytes = 4 * kMiB;

// This limits what a slow stream loses in a crash.
constexpr absl::Duration kFlushInterval = absl::Seconds(30);

// A stream mostly writes parts in the order of their declaration. Where a
// look-up takes a round trip, it brings this many more.
constexpr int64_t kPartsReadAhead = 512;
constexpr size_t kMaxPendingCitations = 1024;

bool LacksMemory(const absl::Status& status) {
  return ReasonOf(status) == Reason::kOverloaded ||
         ReasonOf(status) == Reason::kLimitExceeded;
}

}  // namespace

absl::StatusOr<std::unique_ptr<UploadWriter>> UploadWriter::Open(
    Store& store, const std::string& upload_id, Planner planner,
    TryToReserve reserve) {
  TK_ASSIGN_OR_RETURN(UploadRow upload, UseUpload(store, upload_id));
  return std::make_unique<UploadWriter>(store, std::move(upload),
                                        std::move(planner), std::move(reserve));
}

absl::Status UploadWriter::Take(const v1::Piece& piece,
                                std::span<const std::string_view> data,
                                const Bytes* owned) {
  TK_RETURN_IF_ERROR(Select(piece));
  uint64_t size = 0;
  for (const std::string_view fragment : data) size += fragment.size();
  if (piece.offset() > part_.size || size > part_.size - piece.offset()) {
    return Error(Reason::kInvalidRequest,
                 "{} has {} bytes, but {} were sent at offset {}",
                 part_.Label(), part_.size, size, piece.offset());
  }
  if (!piece.chunk_sha256().empty()) {
    if (size > 0) {
      return Error(Reason::kInvalidRequest,
                   "a piece of {} has both bytes and a hash", part_.Label());
    }
    TK_RETURN_IF_ERROR(Cite(piece));
  } else if (piece.has_xxh3() && piece.xxh3() != Checksum(data)) {
    return Error(Reason::kChecksumMismatch,
                 "the piece at offset {} of {} does not match its checksum",
                 piece.offset(), part_.Label());
  }

  if (size > 0 && piece.offset() != offset_ + head_.size()) {
    TK_RETURN_IF_ERROR(EndRun());
    offset_ = piece.offset();
  }
  if (size > 0 && piece.offset() == 0 && part_.file && !part_.has_saved_cuts) {
    head_bytes_needed_ = 1;
  }
  const bool is_chunk = size > 0 && filled_ == 0 && head_bytes_needed_ == 0 &&
                        part_.cuts.NextCut(offset_) == offset_ + size;
  if (is_chunk && piece.has_xxh3()) chunk_checksum_ = piece.xxh3();
  if (head_bytes_needed_ > 0) {
    TK_RETURN_IF_ERROR(Gather(data, size));
  } else if (is_chunk && owned != nullptr) {
    offset_ += size;
    TK_RETURN_IF_ERROR(AddChunk(*owned, /*whole=*/true));
  } else {
    for (const std::string_view fragment : data) {
      TK_RETURN_IF_ERROR(Append(fragment));
    }
  }
  // A flush also renews the lease.
  const bool due = absl::Now() - flushed_ >
                   std::min(kFlushInterval, store_.options().upload_lease / 3);
  return due ? Flush() : absl::OkStatus();
}

absl::StatusOr<HeadPlan> UploadWriter::Plan(const std::string& path,
                                            std::string_view head) {
  TK_RETURN_IF_ERROR(SelectFile(path));
  if (head.size() > part_.size) {
    return Error(Reason::kInvalidRequest,
                 "{} has {} bytes, but a head of {} was sent", part_.Label(),
                 part_.size, head.size());
  }
  TK_ASSIGN_OR_RETURN(HeadPlan plan, PlanSelected(head));
  if (plan.head_bytes_needed > 0 && part_.has_saved_cuts)
    return HeadPlan{.cuts = part_.cuts};
  return plan;
}

absl::StatusOr<v1::FileSpec> UploadWriter::Declared(const std::string& path) {
  TK_RETURN_IF_ERROR(SelectFile(path));
  return *part_.file;
}

absl::Status UploadWriter::Adopt(const std::string& path, CutPlan cuts) {
  TK_RETURN_IF_ERROR(SelectFile(path));
  part_.cuts = std::move(cuts);
  return SavePlan();
}

absl::Status UploadWriter::Finish() {
  TK_RETURN_IF_ERROR(EndRun());
  return Flush();
}

absl::Status UploadWriter::Select(const v1::Piece& piece) {
  if (piece.part_case() == v1::Piece::PART_NOT_SET) {
    return Error(Reason::kInvalidRequest, "a piece must name its file or blob");
  }
  std::string key = piece.has_file()
                        ? FileKey(piece.file())
                        : BlobKey(piece.blob(), {piece.tile_start().begin(),
                                                 piece.tile_start().end()});
  if (key == key_) return absl::OkStatus();
  TK_RETURN_IF_ERROR(EndRun());
  TK_ASSIGN_OR_RETURN(part_, FindPart(key, piece));
  key_ = std::move(key);
  offset_ = 0;
  ReserveForCuts();
  return absl::OkStatus();
}

absl::Status UploadWriter::SelectFile(const std::string& path) {
  v1::Piece piece;
  piece.set_file(path);
  return Select(piece);
}

absl::StatusOr<Part> UploadWriter::FindPart(const std::string& key,
                                            const v1::Piece& piece) {
  if (auto next = next_parts_.extract(key)) return std::move(next.mapped());
  Catalog& catalog = store_.catalog();
  std::optional<Part> wanted;
  next_parts_.clear();
  TK_RETURN_IF_ERROR(catalog.Read([&](Transaction& txn) {
    return ForEachPartFrom(
        txn, upload_.id, key, catalog.shared() ? kPartsReadAhead : 0,
        [&](Part part) {
          // Another stream may yet save the cuts of a large file.
          const bool settled =
              !part.file || part.has_saved_cuts || part.size <= kMaxChunkBytes;
          if (std::string own = part.Key(); own == key) {
            wanted = std::move(part);
          } else if (settled) {
            next_parts_[std::move(own)] = std::move(part);
          }
        });
  }));
  if (wanted) return *std::move(wanted);

  TK_ASSIGN_OR_RETURN(const UploadRow upload,
                      LookUpUpload(store_, upload_.token));
  if (upload.result) return AlreadyCommitted(upload.token);
  return Error(
      Reason::kInvalidRequest, "the upload did not declare {} {}",
      piece.has_file()
          ? "file"
          : (piece.tile_start().empty() ? "blob" : "that tile of blob"),
      Quote(piece.has_file() ? piece.file() : piece.blob()));
}

absl::Status UploadWriter::Cite(const v1::Piece& piece) {
  const std::optional<Digest> hash = Digest::FromBytes(piece.chunk_sha256());
  if (!hash)
    return Error(Reason::kInvalidRequest, "a chunk's SHA-256 has {} bytes",
                 Digest::kBytes);
  citations_.push_back(
      {*hash, part_.number, part_.size, part_.Label(), piece.offset()});
  return citations_.size() < kMaxPendingCitations ? absl::OkStatus()
                                                  : ResolveCitations();
}

// It goes on past a chunk that is missing, so that the sender has to send again
// only what the upload then lacks.
absl::Status UploadWriter::ResolveCitations() {
  const std::vector<Citation> citations = std::exchange(citations_, {});
  if (citations.empty()) return absl::OkStatus();
  std::vector<Digest> hashes(citations.size());
  std::ranges::transform(citations, hashes.begin(), &Citation::hash);
  TK_ASSIGN_OR_RETURN(
      const FoundChunks held,
      HoldForUpload(store_, upload_, hashes, store_.catalog().SyncToRelyOn()));
  FoundChunks sound = held;
  if (!trusts_cited_)
    TK_RETURN_IF_ERROR(cited_.Confirm(upload_.space(), sound));

  absl::Status refusal;
  for (size_t i = 0; i < citations.size(); ++i) {
    const auto& [hash, part, size, label, offset] = citations[i];
    if (!held[i]) {
      refusal.Update(Error(Reason::kChunkNotFound,
                           "{}: the namespace has no chunk {}; send its bytes",
                           label, hash.ToString()));
    } else if (held[i]->ref.size > size - offset) {
      refusal.Update(
          Error(Reason::kInvalidRequest,
                "{} has {} bytes, but a chunk of {} was cited at offset {}",
                label, size, held[i]->ref.size, offset));
    } else if (!sound[i]) {
      refusal.Update(
          Error(Reason::kChunkNotFound,
                "{}: the namespace's chunk {} is damaged; send its bytes",
                label, hash.ToString()));
    } else {
      TK_RETURN_IF_ERROR(pipeline_.AddHeld({part, {offset, held[i]->ref}}));
    }
  }
  return refusal;
}

absl::StatusOr<HeadPlan> UploadWriter::PlanSelected(std::string_view head) {
  TK_ASSIGN_OR_RETURN(HeadPlan plan, planner_(*part_.file, head));
  if (plan.head_bytes_needed > 0) return plan;
  part_.cuts = plan.cuts;
  if (head.size() < part_.size || plan.cuts.segments().size() > 1)
    TK_RETURN_IF_ERROR(SavePlan());
  return plan;
}

// A format may ask for more than it turns out to need. If the head shows
// damage, the commit will say so: these bytes are kept either way.
void UploadWriter::PlanEarly() {
  if (!head_.empty()) PlanSelected(head_).IgnoreError();
}

absl::Status UploadWriter::SavePlan() {
  TK_RETURN_IF_ERROR(store_.catalog_disk().Admit(0));
  part_.has_saved_cuts = true;
  return store_.catalog().Write(
      Lock::Of(upload_.space()),
      [&](Transaction& txn) {
        const QuotaGuard quota(txn, store_.options(), upload_.space());
        ChargeUpload(txn, upload_.space(), upload_.id,
                     SaveCuts(txn, upload_.id, part_.number, part_.cuts));
        return quota.Check();
      },
      Catalog::Sync::kLazy);
}

// Buffers a file's first bytes, and stores them once its cuts are known or
// cannot be found.
absl::Status UploadWriter::Gather(std::span<const std::string_view> data,
                                  uint64_t size) {
  // Saving the plain cuts tells the sender not to try again with a longer head.
  const auto give_up = [&] {
    TK_RETURN_IF_ERROR(SavePlan());
    return ReleaseHead();
  };
  if (const uint64_t total = head_.size() + size; total > head_.capacity()) {
    // The buffer grows with the bytes received, not with the size that a header
    // claims.
    const uint64_t capacity = std::max(total, 2 * head_.capacity());
    if (!Reserve(capacity + head_.size())) {
      PlanEarly();
      TK_RETURN_IF_ERROR(give_up());
      for (const std::string_view fragment : data)
        TK_RETURN_IF_ERROR(Append(fragment));
      return absl::OkStatus();
    }
    head_.reserve(capacity);
  }
  for (const std::string_view fragment : data) head_ += fragment;
  if (head_.size() < head_bytes_needed_) return absl::OkStatus();

  const absl::StatusOr<HeadPlan> plan = PlanSelected(head_);
  // The commit can wait for memory, which a stream cannot.
  if (LacksMemory(plan.status()) && reservation_ != nullptr) return give_up();
  TK_RETURN_IF_ERROR(plan.status());
  if (plan->head_bytes_needed == 0) return ReleaseHead();
  head_bytes_needed_ = std::min(plan->head_bytes_needed, kMaxHeadBytes);
  return head_.size() < kMaxHeadBytes ? absl::OkStatus() : give_up();
}

// Replaces the reservation, unless too little memory is free.
bool UploadWriter::Reserve(uint64_t bytes) {
  std::shared_ptr<void> reservation =
      bytes > kOwnBytes ? reserve_(bytes) : nullptr;
  if (bytes > kOwnBytes && reservation == nullptr) return false;
  reservation_ = std::move(reservation);
  return true;
}

void UploadWriter::ReserveForCuts() {
  reservation_.reset();
  if (!Reserve(part_.cuts.segments().capacity() * sizeof(CutPlan::Segment)))
    part_.cuts = CutPlan(part_.size);
}

absl::Status UploadWriter::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    if (filled_ == 0) {
      TK_ASSIGN_OR_RETURN(
          chunk_, HostDevice().Allocate(part_.cuts.NextCut(offset_) - offset_));
    }
    const size_t count =
        bytes.copy(chunk_.data() + filled_, chunk_.size() - filled_);
    bytes.remove_prefix(count);
    filled_ += count;
    offset_ += count;
    if (filled_ == chunk_.size()) TK_RETURN_IF_ERROR(EndChunk());
  }
  return absl::OkStatus();
}

absl::Status UploadWriter::ReleaseHead() {
  if (std::exchange(head_bytes_needed_, 0) == 0) return absl::OkStatus();
  const absl::Status status = Append(std::exchange(head_, {}));
  ReserveForCuts();
  return status;
}

absl::Status UploadWriter::EndChunk() {
  if (filled_ == 0) return absl::OkStatus();
  const bool whole = filled_ == chunk_.size();
  Bytes bytes =
      std::exchange(chunk_, {}).bytes().Sub(0, std::exchange(filled_, 0));
  // A short piece must not keep a whole chunk's buffer alive while it is
  // queued.
  if (!whole) bytes = Bytes(std::string(bytes.view()));
  return AddChunk(std::move(bytes), whole);
}

// It ends at `offset_`.
absl::Status UploadWriter::AddChunk(Bytes chunk, bool whole) {
  if (const auto checksum = std::exchange(chunk_checksum_, {});
      checksum && whole) {
    chunk.set_checksum(*checksum);
  }
  const WritePipeline::Position position{part_.number, offset_ - chunk.size()};
  return pipeline_.Add(std::move(chunk), position);
}

absl::Status UploadWriter::EndRun() {
  PlanEarly();
  TK_RETURN_IF_ERROR(ReleaseHead());
  return EndChunk();
}

absl::Status UploadWriter::Flush() {
  flushed_ = absl::Now();
  absl::Status cited = ResolveCitations();
  TK_RETURN_IF_ERROR(pipeline_.Flush());
  return cited;
}

}  // namespace tensorkeep
