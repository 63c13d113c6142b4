#include "tensorkeep/storage/ingest/chunk_batch.h"

#include <algorithm>
#include <atomic>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/versions/quotas.h"

namespace tensorkeep {
namespace {

// Keeps a commit's transaction short.
constexpr size_t kMaxChunksPerBatch = 4096;

// Chunks wait for others to share a look-up and a write: for those that are at
// hand, or, where a look-up takes a round trip, until it is worth one.
constexpr size_t kBytesPerLookUp = 16 * kMiB;
constexpr size_t kMaxWaitingBytes = 64 * kMiB;
std::atomic<size_t> waiting_in_process = 0;

absl::Status HopeFailed() {
  return absl::AlreadyExistsError("a chunk is stored already");
}

}  // namespace

absl::Status ChunkBatch::Add(std::string_view space, const ChunkRef& ref,
                             Bytes bytes, bool more_follow) {
  TK_RETURN_IF_ERROR(error_);
  const auto [entry, fresh] = entries_.try_emplace(
      {std::string(space), ref.hash}, Entry{ref, std::move(bytes)});
  if (fresh) waiting_.Add(&*entry);
  if (ShouldSpill(more_follow)) error_ = Spill();
  return error_;
}

bool ChunkBatch::full() const {
  return over_quota_ || pack_.chunk_size() >= kPackTargetBytes ||
         entries_.size() >= kMaxChunksPerBatch;
}

absl::Status ChunkBatch::Commit(Catalog::Body body) {
  return Commit(Lock::Of(upload_->space()),
                [&](Transaction& txn) { return CommitForUpload(txn, body); });
}

absl::Status ChunkBatch::Commit(const Lock& lock, Catalog::Body body) {
  // Most small puts are new. Hoping so saves a transaction to look them up.
  if (error_.ok() && upload_ == nullptr && !needs_pack()) {
    hoping_ = true;
    const absl::Status status = store_.catalog().Write(lock, body);
    hoping_ = false;
    if (status != HopeFailed()) return status;
  }
  if (error_.ok())
    error_ = needs_pack() ? Spill() : SortWaiting(/*for_pack=*/false).status();
  if (error_.ok() && upload_ != nullptr)
    error_ = store_.catalog_disk().Admit(waiting_.bytes());
  TK_RETURN_IF_ERROR(error_);
  error_ = pack_.Commit(lock, body);
  waiting_.Take();
  entries_.clear();
  new_bytes_ = 0;
  over_quota_ = false;
  return error_;
}

absl::Status ChunkBatch::CommitForUpload(Transaction& txn,
                                         Catalog::Body body) const {
  QuotaGuard quota(txn, store_.options(), upload_->space());
  std::vector<Holding> holdings;
  for (const auto& [key, entry] : entries_) {
    if (!entry.held) holdings.push_back({upload_->id, key.second});
  }
  TK_RETURN_IF_ERROR(Record(txn, upload_->space(), holdings, quota));
  const Pending<int64_t> renewed =
      AskToRenewUpload(txn, upload_->token, store_.options().upload_lease);
  if (quota.healed() > 0) {
    // A repair commits no version, so nothing else would have them compressed.
    TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(upload_->ref));
    QueueModelForRecoding(txn, ref.model);
  }
  if (intake_ == Intake::kDecoded)
    quota.ExcuseNewChunks(upload_->id, static_cast<int64_t>(upload_->size));
  const absl::Status status = body(txn);
  TK_RETURN_IF_ERROR(CheckRenewal(txn, upload_->token, renewed));
  TK_RETURN_IF_ERROR(status);
  return quota.Check();
}

absl::Status ChunkBatch::Record(Transaction& txn, std::string_view space,
                                std::span<const Holding> holdings,
                                QuotaGuard& quota) const {
  std::vector<NewChunk> chunks;
  chunks.reserve(holdings.size());
  for (const auto& [holder, hash] : holdings) {
    const Entry& entry = entries_.at({std::string(space), hash});
    // Mark the delta itself. Otherwise it would look sound, and not be
    // replaced, once another write had healed its base.
    if (entry.lost) SetDamaged(txn, *entry.lost, true);
    chunks.push_back({holder, entry.ref, entry.place, entry.bytes.view()});
  }
  const AddedChunks added = AddChunks(txn, space, chunks);
  quota.AllowHealing(added.growth);
  return added.all_new || !hoping_ ? absl::OkStatus() : HopeFailed();
}

void ChunkBatch::Waiting::Add(Entries::pointer item) {
  items_.push_back(item);
  bytes_ += item->second.ref.size;
  waiting_in_process += item->second.ref.size;
}

std::vector<ChunkBatch::Entries::pointer> ChunkBatch::Waiting::Take() {
  waiting_in_process -= std::exchange(bytes_, 0);
  return std::exchange(items_, {});
}

bool ChunkBatch::ShouldSpill(bool more_follow) const {
  if (waiting_.bytes() <= kMaxInlineBytes) return false;
  return (!more_follow && !store_.catalog().shared()) ||
         waiting_.bytes() >= kBytesPerLookUp ||
         waiting_in_process > kMaxWaitingBytes ||
         pack_.chunk_size() + waiting_.bytes() >= kPackTargetBytes;
}

absl::StatusOr<ChunkBatch::Sorted> ChunkBatch::SortWaiting(bool for_pack) {
  Sorted sorted;
  for (std::span rest(waiting_.items()); !rest.empty();) {
    const auto other_space =
        std::ranges::find_if(rest, [&](Entries::pointer item) {
          return item->first.first != rest.front()->first.first;
        });
    TK_RETURN_IF_ERROR(Sort({rest.begin(), other_space}, for_pack, sorted));
    rest = {other_space, rest.end()};
  }
  return sorted;
}

// A stored copy may be damaged unnoticed, and the sender may soon delete its
// own. Reading the copy marks it if so, and the bytes in hand then replace it.
absl::Status ChunkBatch::Sort(std::span<const Entries::pointer> items,
                              bool for_pack, Sorted& sorted) {
  const std::string& space = items.front()->first.first;
  std::vector<Digest> hashes;
  for (Entries::pointer item : items) hashes.push_back(item->first.second);
  FoundChunks rows;
  int64_t new_bytes = 0;
  TK_RETURN_IF_ERROR(store_.catalog().Inspect([&](Transaction& txn) {
    std::optional<QuotaGuard> quota;
    if (for_pack && upload_ != nullptr && intake_ == Intake::kSent)
      quota.emplace(txn, store_.options(), space);
    rows = std::move(*AskForChunks(txn, space, hashes));
    new_bytes = new_bytes_;
    for (size_t i = 0; i < items.size() && for_pack; ++i) {
      if (!rows[i]) new_bytes += items[i]->second.ref.size;
    }
    // Only the commit can refuse: another stream may be storing the same
    // chunks.
    over_quota_ = quota && quota->WouldRefuse(new_bytes);
  }));
  new_bytes_ = new_bytes;

  FoundChunks sound = rows;
  for (size_t i = 0; i < items.size(); ++i) {
    if (sound[i] && sound[i]->damaged) sound[i].reset();
    if (sound[i]) sound[i]->ref = items[i]->second.ref;
  }
  TK_RETURN_IF_ERROR(reader_.Confirm(space, sound));
  for (size_t i = 0; i < items.size(); ++i) {
    if (!sound[i]) items[i]->second.lost = rows[i];
    (sound[i] ? sorted.stored : sorted.fresh).push_back(items[i]);
  }
  return absl::OkStatus();
}

absl::Status ChunkBatch::Spill() {
  TK_ASSIGN_OR_RETURN(Sorted sorted, SortWaiting(/*for_pack=*/true));
  auto& [stored, fresh] = sorted;
  waiting_.Take();
  if (upload_ != nullptr && !stored.empty()) {
    TK_RETURN_IF_ERROR(HoldStored(stored));
    for (Entries::pointer item : stored) {
      if (!item->second.held) fresh.push_back(item);
    }
  }
  std::vector<PackBuilder::Item> items;
  items.reserve(fresh.size());
  for (Entries::pointer item : fresh)
    items.push_back(
        {item->first.first, item->second.ref, item->second.bytes.view()});
  TK_ASSIGN_OR_RETURN(const std::vector<ChunkPlace> places,
                      pack_.Append(items));
  for (size_t i = 0; i < fresh.size(); ++i) {
    fresh[i]->second.place = places[i];
    fresh[i]->second.bytes = {};
  }
  return absl::OkStatus();
}

absl::Status ChunkBatch::HoldStored(
    const std::vector<Entries::pointer>& stored) {
  std::vector<Digest> hashes;
  hashes.reserve(stored.size());
  for (Entries::pointer item : stored) hashes.push_back(item->first.second);
  // Nothing is promised until Commit, whose sync covers this too.
  TK_ASSIGN_OR_RETURN(
      const FoundChunks held,
      HoldForUpload(store_, *upload_, hashes, store_.catalog().SyncToRelyOn()));
  for (size_t i = 0; i < stored.size(); ++i) {
    Entry& entry = stored[i]->second;
    entry.held = held[i].has_value();
    if (entry.held) entry.bytes = {};
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep
