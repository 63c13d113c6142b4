#include "tensorkeep/storage/versions/upload_tidier.h"

#include <memory>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/versions/manifest_index.h"

namespace tensorkeep {
namespace {

constexpr int64_t kRowsPerTidyingStep = 4096;

// Null if it has ended or cannot be read. Its holds then go when it does.
absl::StatusOr<std::shared_ptr<const ManifestIndex>> ManifestOfUpload(
    Store& store, const UploadRow& upload) {
  const v1::Version& made = upload.result->version();
  TK_ASSIGN_OR_RETURN(
      const std::optional<VersionRow> version,
      store.catalog().Query(FindUnended, made.model(), made.number()));
  if (!version || version->id != upload.id) return nullptr;
  auto indexed = ManifestIndex::Load(store, *version);
  const Reason reason = ReasonOf(indexed.status());
  if (reason == Reason::kDamagedData || reason == Reason::kVersionNotFound)
    return nullptr;
  return indexed;
}

}  // namespace

UploadTidier::UploadTidier(int64_t upload, const Manifest* manifest)
    : upload_(upload), releases_holds_(manifest != nullptr) {
  if (manifest == nullptr) return;
  manifest->ForEachChunk(
      [&](const ChunkRef& chunk) { needed_.insert(chunk.hash); });
}

UploadTidier::Progress UploadTidier::Step(Transaction& txn,
                                          Progress from) const {
  std::vector<HeldChunk> held;
  if (releases_holds_)
    held = HeldChunksAfter(txn, upload_, from.chunk, kRowsPerTidyingStep);
  std::vector<Hold> spare;
  for (const HeldChunk& chunk : held) {
    if (!needed_.contains(chunk.hash)) spare.push_back({upload_, chunk.id});
  }
  ChunkTotals removed;
  ReleaseHolds(txn, spare, removed);

  const bool done = DropSomeParts(txn, upload_, kRowsPerTidyingStep) &&
                    std::ssize(held) < kRowsPerTidyingStep;
  if (done) {
    RefundUpload(txn, upload_);
    MarkUploadTidy(txn, upload_);
  } else if (from.chunk == 0) {
    // Its spare chunks stay excused from the quota until they are gone.
    RefundUploadRecords(txn, upload_);
  }
  return {held.empty() ? from.chunk : held.back().id, done};
}

absl::Status UploadTidier::Finish(Store& store, std::string_view space,
                                  Progress from,
                                  const CancelCheck& cancel_check) const {
  while (!from.done) {
    TK_RETURN_IF_ERROR(cancel_check());
    TK_ASSIGN_OR_RETURN(
        from,
        store.catalog().Update(
            Lock::Of(space), [&](Transaction& txn) { return Step(txn, from); },
            Catalog::Sync::kLazy));
  }
  return absl::OkStatus();
}

absl::Status TidyUploads(Store& store, const CancelCheck& cancel_check) {
  while (true) {
    TK_ASSIGN_OR_RETURN(const std::vector<UploadRow> uploads,
                        store.catalog().Query(UntidyUploads, 1));
    if (uploads.empty()) return absl::OkStatus();
    const UploadRow& upload = uploads.front();
    TK_ASSIGN_OR_RETURN(const auto indexed, ManifestOfUpload(store, upload));
    const UploadTidier tidier(upload.id,
                              indexed ? &indexed->manifest() : nullptr);
    TK_RETURN_IF_ERROR(tidier.Finish(store, upload.space(), {}, cancel_check));
  }
}

}  // namespace tensorkeep
