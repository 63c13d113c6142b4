#include "tensorkeep/storage/chunk_batch.h"

#include "tensorkeep/tensor/error.h"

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
  return pack_.chunk_size() >= kPackTargetBytes ||
         entries_.size() >= kMaxChunksPerBatch;
}

absl::Status ChunkBatch::Commit(Catalog::Body body) {
  if (error_.ok() && pack_.chunk_size() > 0) error_ = Spill();
  TK_RETURN_IF_ERROR(error_);
  error_ = pack_.Commit([&](Transaction& txn) {
    if (upload_ != nullptr) {
      TK_RETURN_IF_ERROR(
          RenewUpload(txn, upload_->token, store_.options().upload_lease));
      for (const auto& [key, entry] : entries_) {
        if (!entry.held) Record(txn, upload_->id, key.first, key.second);
      }
    }
    return body(txn);
  });
  entries_.clear();
  waiting_.clear();
  waiting_bytes_ = 0;
  return error_;
}

void ChunkBatch::Record(Transaction& txn, int64_t holder,
                        std::string_view space, const Digest& hash) const {
  const Entry& entry = entries_.at({std::string(space), hash});
  AddChunk(txn, holder, space, entry.ref, entry.place, entry.bytes.view());
}

absl::Status ChunkBatch::Spill() {
  std::vector<Entries::pointer> stored;
  std::vector<Entries::pointer> fresh;
  TK_RETURN_IF_ERROR(store_.catalog().Read([&](Transaction& txn) {
    for (Entries::pointer item : waiting_) {
      const std::optional<ChunkRow> row =
          FindChunk(txn, item->first.first, item->first.second);
      (row && !row->damaged ? stored : fresh).push_back(item);
    }
    return absl::OkStatus();
  }));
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
  return store_.catalog().Write(
      [&](Transaction& txn) {
        TK_RETURN_IF_ERROR(
            RenewUpload(txn, upload_->token, store_.options().upload_lease));
        for (Entries::pointer item : stored) {
          Entry& entry = item->second;
          entry.held =
              HoldChunk(txn, upload_->id, item->first.first, entry.ref.hash)
                  .has_value();
          if (entry.held) entry.bytes = {};
        }
        return absl::OkStatus();
      },
      Catalog::Sync::kLazy);
}

}  // namespace tensorkeep
