#include "tensorkeep/storage/chunks/pack_builder.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/disk/disk.h"

namespace tensorkeep {
namespace {

constexpr size_t kPackNameBytes = 16;

// After this, the collector takes a pending pack for a dead writer's.
constexpr absl::Duration kPendingLease = absl::Hours(1);

// Small chunks share one look at the disk.
constexpr uint64_t kMinAdmittedBytes = 256 * kKiB;
// A spare that is older has too little of its lease left.
constexpr absl::Duration kMaxSpareAge = absl::Minutes(1);

PackRow PendingPack(Transaction& txn, int64_t id, const std::string& name) {
  return {.id = id,
          .name = name,
          .state = "pending",
          .deadline = After(txn.now(), kPendingLease)};
}

std::string NewPackName() { return ToHex(RandomBytes(kPackNameBytes)); }

}  // namespace

absl::StatusOr<std::vector<ChunkPlace>> PackBuilder::Append(
    std::span<const Item> items) {
  std::vector<ChunkPlace> places;
  if (items.empty()) return places;
  std::vector<std::string_view> bytes;
  uint64_t size = 0;
  for (const Item& item : items) size += bytes.emplace_back(item.bytes).size();
  if (error_.ok()) error_ = Admit(size);
  if (error_.ok() && id_ == 0) error_ = Begin();
  TK_RETURN_IF_ERROR(error_);
  const absl::StatusOr<std::vector<uint64_t>> offsets = writer_->Append(bytes);
  error_ = offsets.status();
  TK_RETURN_IF_ERROR(error_);
  for (const Item& item : items) {
    const uint64_t offset = (*offsets)[places.size()];
    index_.Add({std::string(item.space),
                item.ref,
                item.codec,
                {offset, item.bytes.size()}});
    places.push_back({id_, offset});
  }
  chunk_size_ += size;
  return places;
}

absl::Status PackBuilder::Commit(const Lock& lock, Catalog::Body record) {
  TK_RETURN_IF_ERROR(error_);
  if (id_ == 0) return store_.catalog().Write(lock, record);

  const absl::StatusOr<uint64_t> size = Finish();
  Spare spare{.name = NewPackName()};
  const auto seal = [&](Transaction& txn) {
    const Pending<int64_t> sealed = AskToSealPack(txn, id_, *size, chunk_size_);
    const auto ids = txn.AskForIds(chunk_size_ >= kPackTargetBytes ? 1 : 0);
    absl::Status recorded = record(txn);
    if (*sealed == 0)
      return Error(
          Reason::kInterrupted,
          "a pack was collected while it was being written; try again");
    if (!ids->empty()) {
      spare.id = ids->front();
      InsertPack(txn, PendingPack(txn, spare.id, spare.name));
    }
    return recorded;
  };
  error_ = size.ok() ? store_.catalog().Write(lock, seal) : size.status();
  TK_RETURN_IF_ERROR(error_);
  if (spare.id != 0) spare_ = std::move(spare);
  id_ = 0;
  chunk_size_ = 0;
  return absl::OkStatus();
}

absl::Status PackBuilder::Admit(uint64_t bytes) {
  if (purpose_ == Purpose::kRepacking) return absl::OkStatus();
  if (admitted_ < bytes) {
    admitted_ = std::max(bytes, kMinAdmittedBytes);
    TK_RETURN_IF_ERROR(store_.pack_disk().Admit(admitted_));
  }
  admitted_ -= bytes;
  return absl::OkStatus();
}

absl::Status PackBuilder::Begin() {
  if (spare_ && spare_->age.elapsed() > kMaxSpareAge) DropSpare();
  if (spare_) {
    id_ = spare_->id;
    name_ = std::exchange(spare_, std::nullopt)->name;
  } else {
    name_ = NewPackName();
    // Durable first, so that a pack which the catalog does not know proves that
    // the catalog is old.
    TK_ASSIGN_OR_RETURN(
        id_, store_.catalog().Update(Lock::None(), [&](Transaction& txn) {
          const int64_t id = txn.NextId();
          InsertPack(txn, PendingPack(txn, id, name_));
          return id;
        }));
  }
  TK_ASSIGN_OR_RETURN(writer_, store_.packs().Create(name_));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> PackBuilder::Finish() {
  const std::string index = index_.Finish();
  const std::string_view last = index;
  TK_RETURN_IF_ERROR(writer_->Append({&last, 1}).status());
  const absl::Time start = absl::Now();
  TK_ASSIGN_OR_RETURN(const uint64_t size, writer_->Finish());
  if (const auto& on_sync = store_.options().on_sync) {
    on_sync("pack", absl::Now() - start);
  }
  writer_.reset();
  return size;
}

void PackBuilder::Abandon() {
  if (id_ == 0) return;
  const bool finished = writer_ == nullptr;
  writer_.reset();
  // A commit that reported an error may yet have sealed a finished pack, so the
  // row decides. An unfinished one can go at once, which a full disk needs.
  const absl::StatusOr<bool> retired = store_.catalog().Update(
      Lock::None(),
      [&](Transaction& txn) { return RetireAbandonedPack(txn, id_); });
  if (!finished || retired.value_or(false)) {
    store_.packs().Remove(name_).IgnoreError();
  }
}

// If this fails, the collector removes the row.
void PackBuilder::DropSpare() {
  if (!spare_) return;
  const int64_t id = std::exchange(spare_, std::nullopt)->id;
  store_.catalog()
      .Apply(
          Lock::None(), [&](Transaction& txn) { RemovePackRow(txn, id); },
          Catalog::Sync::kLazy)
      .IgnoreError();
}

PackBuilder::~PackBuilder() {
  Abandon();
  DropSpare();
}

}  // namespace tensorkeep
