// The last steps of VersionBuilder: the files' extents, and the transaction.

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/ingest/version_builder.h"
#include "tensorkeep/storage/model/batches.h"
#include "tensorkeep/storage/versions/receipts.h"
#include "tensorkeep/storage/versions/upload_tidier.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxFilesInAnswer = 1000;
constexpr size_t kHoldsPerTransaction = 2048;

// "blob 'a'" or "file 'b'".
std::string LabelOfChunk(const Manifest& manifest, const Digest& hash) {
  for (const BlobEntry& blob : manifest.blobs) {
    for (const Tile& tile : blob.tiles) {
      if (std::ranges::count(tile.chunks, hash, &ChunkRef::hash) > 0)
        return "blob " + Quote(blob.spec.name);
    }
  }
  for (const FileEntry& file : manifest.files) {
    for (const Extent& extent : file.extents) {
      if (extent.literal.hash == hash) return "file " + Quote(file.path);
    }
  }
  return "chunk " + hash.ToString();
}

absl::Status CheckNewest(Transaction& txn, const std::string& model,
                         uint64_t expected) {
  const absl::StatusOr<VersionRow> newest = FindVersion(txn, {.model = model});
  if ((newest.ok() ? newest->number : 0) == expected) return absl::OkStatus();
  return Error(Reason::kTagConflict, "{} has changed since the commit began",
               Quote(model));
}

}  // namespace

absl::StatusOr<v1::CommitUploadResponse> VersionBuilder::Commit(
    const std::vector<std::string>& notices) {
  TK_RETURN_IF_ERROR(CutFiles());
  return Insert(notices, /*cites_others=*/false);
}

absl::StatusOr<Manifest> VersionBuilder::TakeManifest() {
  TK_RETURN_IF_ERROR(CutFiles());
  TK_RETURN_IF_ERROR(batch_.Commit());
  return std::move(manifest_);
}

absl::StatusOr<BlobEntry> VersionBuilder::MakeBlob(BlobSpec spec, Source& bytes,
                                                   PieceFinder find) {
  Tile tile{.box = Box::Whole(spec.shape)};
  TK_ASSIGN_OR_RETURN(tile.chunks, CutBlob(bytes, spec, find));
  TK_RETURN_IF_ERROR(batch_.Commit());
  return BlobEntry{std::move(spec), {std::move(tile)}};
}

absl::Status VersionBuilder::AddLiterals(Source& bytes, FileRange range,
                                         std::vector<Extent>& extents) {
  RangeSource literals(bytes, range.offset, range.size);
  TK_ASSIGN_OR_RETURN(const std::vector<ChunkRef> chunks,
                      Copy(BlobSpec::ForBytes("", "", range.size), literals));
  for (const ChunkRef& chunk : chunks)
    extents.push_back({.literal = chunk, .size = chunk.size});
  return absl::OkStatus();
}

absl::StatusOr<v1::CommitUploadResponse> VersionBuilder::CommitInstead(
    Manifest manifest, const std::vector<std::string>& notices,
    std::optional<Provenance> provenance) {
  provenance_ = std::move(provenance);
  manifest_ = std::move(manifest);
  TK_RETURN_IF_ERROR(HoldCited());
  return Insert(notices, /*cites_others=*/true);
}

// Only once all files are decoded, since a later one may draw on an earlier.
absl::Status VersionBuilder::CutFiles() {
  for (size_t i = 0; i < files_.size(); ++i)
    TK_RETURN_IF_ERROR(About("file", file(i).path(), CutFile(i)));
  return absl::OkStatus();
}

absl::Status VersionBuilder::CutFile(size_t file) {
  const std::unique_ptr<StagedPart> part = OpenFile(file);
  FileEntry& entry = manifest_.files[file];
  uint64_t done = 0;
  const auto keep_literal = [&](uint64_t end) {
    TK_ASSIGN_OR_RETURN(
        const auto chunks,
        Cut(*part, {done, end - done}, kMaxChunkBytes,
            std::bind_front(&StagedPart::FindPiece, part.get())));
    for (const ChunkRef& chunk : chunks) {
      entry.extents.push_back({.literal = chunk, .size = chunk.size});
    }
    return absl::OkStatus();
  };
  std::ranges::sort(places_[file], {}, [](const Place& place) {
    return std::tuple(place.range.offset, ~place.range.size, place.blob);
  });
  for (const auto& [range, blob, blob_offset] : places_[file]) {
    if (range.offset < done) continue;  // It shares bytes with an earlier one.
    TK_RETURN_IF_ERROR(keep_literal(range.offset));
    done = range.offset;
    if (blob) {
      entry.extents.push_back(
          {.blob = blob, .blob_offset = blob_offset, .size = range.size});
    } else {
      TK_RETURN_IF_ERROR(keep_literal(range.end()));
    }
    done = range.end();
  }
  TK_RETURN_IF_ERROR(keep_literal(entry.size));
  return cancel_check_();
}

absl::StatusOr<v1::CommitUploadResponse> VersionBuilder::Insert(
    const std::vector<std::string>& notices, bool cites_others) {
  TK_ASSIGN_OR_RETURN(const WriteTarget target,
                      WriteTarget::Parse(upload_.ref, upload_.options));
  for (const auto& [key, value] : target.metadata)
    manifest_.metadata[key] = value;
  TK_RETURN_IF_ERROR(ValidateMetadata(manifest_.metadata));
  TK_ASSIGN_OR_RETURN(
      NewVersion version,
      NewVersion::Prepare(target, manifest_, upload_.authorship.author));
  version.annotations = annotations();
  version.provenance = provenance_;
  TK_RETURN_IF_ERROR(store_.catalog_disk().Admit(version.catalog_bytes()));
  v1::CommitUploadResponse decoded;
  for (const std::string& notice : notices) decoded.add_notices(notice);
  for (const FileEntry& file :
       std::span(manifest_.files)
           .first(std::min(manifest_.files.size(), kMaxFilesInAnswer))) {
    v1::FileInfo& info = *decoded.add_files();
    info.set_path(file.path);
    info.set_size(file.size);
    info.set_format(file.format);
  }
  const UploadTidier tidier(upload_.id, &manifest_);
  TK_RETURN_IF_ERROR(CheckHolds(tidier.needed(), cites_others));

  UploadTidier::Progress tidied;
  v1::CommitUploadResponse response;
  TK_RETURN_IF_ERROR(batch_.Commit([&](Transaction& txn) {
    VersionInserter inserter(txn, store_, {version.row.model});
    TK_ASSIGN_OR_RETURN(const UploadRow upload, FindUpload(txn, upload_.token));
    if (upload.result) return AlreadyCommitted(upload.token);
    if (upload.part_count != parts_.size()) {
      return Error(
          Reason::kInterrupted,
          "the upload was extended during its commit; commit it again");
    }
    TK_RETURN_IF_ERROR(target.CheckTag(txn, upload_.authorship.author,
                                       source_ ? &*source_ : nullptr));
    if (expected_newest_)
      TK_RETURN_IF_ERROR(CheckNewest(txn, target.ref.model, *expected_newest_));

    response = decoded;  // The transaction may have run before.
    inserter.Add(version, upload.id, response);
    inserter.Flush();
    SaveUploadResult(
        txn, upload.id, response,
        std::max(upload.expires, After(txn.now(), kReceiptLifetime)));
    tidied = tidier.Step(txn, {});
    return absl::OkStatus();
  }));
  // The version is made. What this leaves undone, the collector does.
  tidier.Finish(store_, upload_.space(), tidied, cancel_check_).IgnoreError();
  return response;
}

// Takes holds on the chunks that the manifest cites. It uses short
// transactions, since one long one would block every other write.
absl::Status VersionBuilder::HoldCited() {
  absl::flat_hash_set<Digest> cited;
  manifest_.ForEachChunk(
      [&](const ChunkRef& chunk) { cited.insert(chunk.hash); });
  TK_RETURN_IF_ERROR(store_.catalog().Inspect([&](Transaction& txn) {
    ForEachHeldChunk(txn, upload_.id, [&](int64_t, const Digest& hash, bool) {
      cited.erase(hash);
    });
  }));
  const std::vector<Digest> hashes(cited.begin(), cited.end());
  for (const auto some : BatchesOf(std::span(hashes), kHoldsPerTransaction)) {
    TK_RETURN_IF_ERROR(cancel_check_());
    TK_RETURN_IF_ERROR(
        HoldForUpload(store_, upload_, some, store_.catalog().SyncToRelyOn())
            .status());
  }
  return absl::OkStatus();
}

// Checks that the upload holds all the version's chunks, and that they are
// sound. An open upload loses no hold, so the commit need not check again.
absl::Status VersionBuilder::CheckHolds(absl::flat_hash_set<Digest> needed,
                                        bool cites_others) {
  TK_RETURN_IF_ERROR(store_.catalog().Read([&](Transaction& txn) {
    // Its holds may be gone because it is.
    TK_RETURN_IF_ERROR(FindUpload(txn, upload_.token).status());
    ForEachHeldChunk(txn, upload_.id,
                     [&](int64_t, const Digest& hash, bool damaged) {
                       if (!damaged) needed.erase(hash);
                     });
    return absl::OkStatus();
  }));
  for (const Digest& hash : needed) {
    if (batch_.Has(upload_.space(), hash)) continue;
    return Error(
        Reason::kDamagedData, "{} {}", LabelOfChunk(manifest_, hash),
        cites_others
            ? "is damaged, or the version that had it was purged"
            : "was damaged after it was uploaded; send the data again");
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep
