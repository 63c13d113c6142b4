#include "tensorkeep/storage/ingest/chunk_batch.h"

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/versions/quotas.h"

namespace tensorkeep {
namespace {

// Keeps a commit's transaction short.
constexpr size_t kMaxChunksPerBatch = 4096;

}  // namespace

absl::StatusOr<ChunkRef> ChunkBatch::Add(std::string_view space, Bytes bytes) {
  const ChunkRef ref = ChunkRef::Of(bytes);
  TK_RETURN_IF_ERROR(Add(space, ref, std::move(bytes)));
  return ref;
}

absl::Status ChunkBatch::Add(std::string_view space, const ChunkRef& ref,
                             Bytes bytes) {
  TK_RETURN_IF_ERROR(error_);
  const auto [entry, fresh] = entries_.try_emplace(
      {std::string(space), ref.hash}, Entry{ref, std::move(bytes)});
  if (!fresh) return absl::OkStatus();
  waiting_.push_back(&*entry);
  waiting_bytes_ += ref.size;
  if (waiting_bytes_ > kMaxInlineBytes) error_ = Spill();
  return error_;
}

bool ChunkBatch::full() const {
  return over_quota_ || pack_.chunk_size() >= kPackTargetBytes ||
         entries_.size() >= kMaxChunksPerBatch;
}

absl::Status ChunkBatch::Commit(Catalog::Body body) {
  if (error_.ok()) {
    error_ = pack_.chunk_size() > 0 ? Spill()
                                    : SortWaiting(/*for_pack=*/false).status();
  }
  if (error_.ok() && upload_ != nullptr) {
    error_ = store_.catalog_disk().Admit(waiting_bytes_);
  }
  TK_RETURN_IF_ERROR(error_);
  error_ = pack_.Commit([&](Transaction& txn) {
    return upload_ != nullptr ? CommitForUpload(txn, body) : body(txn);
  });
  entries_.clear();
  waiting_.clear();
  waiting_bytes_ = 0;
  new_bytes_ = 0;
  over_quota_ = false;
  return error_;
}

absl::Status ChunkBatch::CommitForUpload(Transaction& txn,
                                         Catalog::Body body) const {
  TK_RETURN_IF_ERROR(
      RenewUpload(txn, upload_->token, store_.options().upload_lease));
  QuotaGuard quota(txn, store_.options(), upload_->space());
  for (const auto& [key, entry] : entries_) {
    if (!entry.held) Record(txn, upload_->id, key.first, key.second, quota);
  }
  if (quota.healed() > 0) {
    // A repair commits no version, so nothing else would have them compressed.
    TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(upload_->ref));
    QueueModelForRecoding(txn, ref.model);
  }
  if (intake_ == Intake::kDecoded) {
    quota.ExcuseNewChunks(upload_->id, static_cast<int64_t>(upload_->size));
  }
  TK_RETURN_IF_ERROR(body(txn));
  return quota.Check();
}

void ChunkBatch::Record(Transaction& txn, int64_t holder,
                        std::string_view space, const Digest& hash,
                        QuotaGuard& quota) const {
  const Entry& entry = entries_.at({std::string(space), hash});
  // Mark the delta itself. Otherwise it would look sound, and not be replaced,
  // once another write had healed its base.
  if (entry.lost) SetDamaged(txn, *entry.lost, true);
  quota.AllowHealing(
      AddChunk(txn, holder, space, entry.ref, entry.place, entry.bytes.view()));
}

// A stored copy may be damaged unnoticed, and the sender may soon delete its
// own. Reading the copy marks it if so, and the bytes in hand then replace it.
absl::StatusOr<ChunkBatch::Sorted> ChunkBatch::SortWaiting(bool for_pack) {
  Sorted sorted;
  if (waiting_.empty()) return sorted;
  const int64_t bytes_before = new_bytes_;
  std::vector<std::pair<Entries::pointer, ChunkRow>> listed;
  TK_RETURN_IF_ERROR(store_.catalog().Inspect([&](Transaction& txn) {
    listed.clear();
    sorted = {};
    new_bytes_ = bytes_before;
    for (Entries::pointer item : waiting_) {
      const std::optional<ChunkRow> row =
          FindChunk(txn, item->first.first, item->first.second);
      if (row && !row->damaged) {
        listed.emplace_back(item, *row).second.ref = item->second.ref;
      } else {
        item->second.lost = row;
        sorted.fresh.push_back(item);
      }
      if (!row && for_pack) new_bytes_ += item->second.ref.size;
    }
    // Only the commit can refuse: another stream may be storing the same
    // chunks.
    over_quota_ = for_pack && upload_ != nullptr && intake_ == Intake::kSent &&
                  QuotaGuard(txn, store_.options(), upload_->space())
                      .WouldRefuse(new_bytes_);
  }));
  for (const auto& [item, row] : listed) {
    const absl::Status status = reader_.Confirm(item->first.first, row);
    if (!IsLost(status)) TK_RETURN_IF_ERROR(status);
    if (!status.ok()) item->second.lost = row;
    (status.ok() ? sorted.stored : sorted.fresh).push_back(item);
  }
  return sorted;
}

absl::Status ChunkBatch::Spill() {
  TK_ASSIGN_OR_RETURN(Sorted sorted, SortWaiting(/*for_pack=*/true));
  auto& [stored, fresh] = sorted;
  waiting_.clear();
  waiting_bytes_ = 0;
  if (upload_ != nullptr && !stored.empty()) {
    TK_RETURN_IF_ERROR(HoldStored(stored));
    for (Entries::pointer item : stored) {
      if (!item->second.held) fresh.push_back(item);
    }
  }
  for (Entries::pointer item : fresh) {
    Entry& entry = item->second;
    TK_ASSIGN_OR_RETURN(entry.place, pack_.Append(item->first.first, entry.ref,
                                                  entry.bytes.view()));
    entry.bytes = {};
  }
  return absl::OkStatus();
}

absl::Status ChunkBatch::HoldStored(
    const std::vector<Entries::pointer>& stored) {
  // Nothing is promised until Commit, whose sync covers this too.
  TK_RETURN_IF_ERROR(store_.catalog().Write(
      Lock::All(),
      [&](Transaction& txn) {
        TK_RETURN_IF_ERROR(
            RenewUpload(txn, upload_->token, store_.options().upload_lease));
        for (Entries::pointer item : stored) {
          Entry& entry = item->second;
          entry.held =
              HoldChunk(txn, upload_->id, item->first.first, entry.ref.hash)
                  .has_value();
        }
        return absl::OkStatus();
      },
      store_.catalog().SyncToRelyOn()));
  for (Entries::pointer item : stored) {
    if (item->second.held) item->second.bytes = {};
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep
