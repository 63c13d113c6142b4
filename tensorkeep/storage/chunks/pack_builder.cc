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
constexpr std::string_view kPackMagic = "TKPACK01";

// After this, the collector takes a pending pack for a dead writer's.
constexpr absl::Duration kPendingLease = absl::Hours(1);

// Small chunks share one look at the disk.
constexpr uint64_t kMinAdmittedBytes = 256 * kKiB;

}  // namespace

absl::StatusOr<ChunkPlace> PackBuilder::Append(std::string_view space,
                                               const ChunkRef& ref,
                                               std::string_view bytes,
                                               int64_t codec) {
  if (error_.ok()) error_ = Admit(bytes.size());
  if (error_.ok() && id_ == 0) error_ = Begin();
  TK_RETURN_IF_ERROR(error_);
  const absl::StatusOr<uint64_t> offset = writer_->Append(bytes);
  error_ = offset.status();
  TK_RETURN_IF_ERROR(error_);
  index_.Text(space);
  index_.Hash(ref.hash);
  index_.Uint(ref.size);
  index_.Fixed(ref.checksum);
  index_.Uint(codec);
  index_.Uint(*offset);
  index_.Uint(bytes.size());
  chunk_size_ += bytes.size();
  return ChunkPlace{id_, *offset};
}

absl::Status PackBuilder::Commit(Catalog::Body record) {
  TK_RETURN_IF_ERROR(error_);
  if (id_ == 0) return store_.catalog().Write(Lock::All(), record);
  const absl::StatusOr<uint64_t> size = Finish();
  const auto seal = [&](Transaction& txn) {
    if (SealPack(txn, id_, *size, chunk_size_)) return record(txn);
    return Error(Reason::kInterrupted,
                 "a pack was collected while it was being written; try again");
  };
  error_ =
      size.ok() ? store_.catalog().Write(Lock::All(), seal) : size.status();
  TK_RETURN_IF_ERROR(error_);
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
  name_ = ToHex(RandomBytes(kPackNameBytes));
  // Durable first, so that a pack which the catalog does not know proves that
  // the catalog is old.
  TK_ASSIGN_OR_RETURN(
      id_, store_.catalog().Update(Lock::All(), [&](Transaction& txn) {
        return InsertPack(txn, {.name = name_,
                                .state = "pending",
                                .deadline = After(txn.now(), kPendingLease)});
      }));
  TK_ASSIGN_OR_RETURN(writer_, store_.packs().Create(name_));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> PackBuilder::Finish() {
  RecordWriter tail = std::exchange(index_, {});
  const uint64_t index_size = tail.bytes().size();
  const uint64_t checksum = Checksum(tail.bytes());
  tail.Fixed(index_size);
  tail.Fixed(checksum);
  tail.Raw(kPackMagic);
  TK_RETURN_IF_ERROR(writer_->Append(tail.bytes()).status());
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
      Lock::All(),
      [&](Transaction& txn) { return RetireAbandonedPack(txn, id_); });
  if (!finished || retired.value_or(false)) {
    store_.packs().Remove(name_).IgnoreError();
  }
}

}  // namespace tensorkeep
