#include "tensorkeep/storage/ingest/imports.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/util/time_util.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/ingest/version_builder.h"
#include "tensorkeep/storage/model/batches.h"
#include "tensorkeep/storage/model/manifest_check.h"
#include "tensorkeep/storage/versions/lineage.h"

namespace tensorkeep {
namespace {

using Hashes = google::protobuf::RepeatedPtrField<std::string>;

constexpr int kMaxChunksToHold = 1024;
constexpr size_t kChunksPerLookUp = 4096;

// Far above any real one, and far enough below the end of the range.
constexpr uint64_t kMaxImportedNumber = uint64_t{1} << 48;

absl::StatusOr<std::vector<Digest>> ParseHashes(const Hashes& hashes) {
  if (hashes.size() > kMaxChunksToHold) {
    return Error(Reason::kLimitExceeded, "one request names at most {} chunks",
                 kMaxChunksToHold);
  }
  std::vector<Digest> digests;
  for (const std::string& bytes : hashes) {
    const std::optional<Digest> digest = Digest::FromBytes(bytes);
    if (!digest) {
      return Error(Reason::kInvalidRequest, "a chunk's SHA-256 has {} bytes",
                   Digest::kBytes);
    }
    digests.push_back(*digest);
  }
  return digests;
}

absl::StatusOr<FoundChunks> LookUpChunks(Store& store, std::string_view space,
                                         std::span<const Digest> hashes) {
  return store.catalog().Query([&](Transaction& txn) {
    return std::move(*AskForChunks(txn, space, hashes));
  });
}

absl::StatusOr<std::vector<ChunkRef>> StoredRefs(
    Store& store, std::string_view space, std::span<const Digest> hashes) {
  TK_ASSIGN_OR_RETURN(const FoundChunks rows,
                      LookUpChunks(store, space, hashes));
  std::vector<ChunkRef> refs;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!rows[i] || rows[i]->damaged) {
      return Error(Reason::kChunkNotFound,
                   "the namespace has no sound chunk {}; send its bytes",
                   hashes[i].ToString());
    }
    refs.push_back(rows[i]->ref);
  }
  return refs;
}

absl::StatusOr<Manifest> ReadSentManifest(
    Store& store, std::string_view space, const Hashes& hashes,
    absl::FunctionRef<absl::Status(uint64_t)> reserve) {
  TK_ASSIGN_OR_RETURN(const std::vector<Digest> digests, ParseHashes(hashes));
  TK_ASSIGN_OR_RETURN(const std::vector<ChunkRef> chunks,
                      StoredRefs(store, space, digests));
  uint64_t size = 0;
  for (const ChunkRef& chunk : chunks) size += chunk.size;
  // The bytes, and their encoding again; and what measuring them takes.
  TK_RETURN_IF_ERROR(reserve(2 * size + MemoryToMeasure(size)));
  std::string bytes;
  bytes.reserve(size);
  for (const ChunkRef& chunk : chunks) {
    TK_ASSIGN_OR_RETURN(const Bytes part,
                        ChunkReader(store).Read(space, chunk));
    bytes += part.view();
  }
  TK_RETURN_IF_ERROR(reserve(MemoryToDecode(bytes)));
  absl::StatusOr<Manifest> manifest = DecodeManifest(bytes);
  if (ReasonOf(manifest.status()) != Reason::kDamagedData) return manifest;
  return Error(Reason::kInvalidRequest, "the version cannot be imported: {}",
               MessageOf(manifest.status()));
}

// A wrong size or checksum would make a reader mark a sound chunk as damaged.
absl::Status CheckStoredRefs(Store& store, std::string_view space,
                             const Manifest& manifest) {
  std::vector<ChunkRef> named;
  manifest.ForEachChunk([&](const ChunkRef& chunk) { named.push_back(chunk); });
  for (const auto some : BatchesOf(std::span(named), kChunksPerLookUp)) {
    std::vector<Digest> hashes(some.size());
    std::ranges::transform(some, hashes.begin(), &ChunkRef::hash);
    TK_ASSIGN_OR_RETURN(const std::vector<ChunkRef> stored,
                        StoredRefs(store, space, hashes));
    for (size_t i = 0; i < stored.size(); ++i) {
      if (stored[i].size == some[i].size &&
          stored[i].checksum == some[i].checksum)
        continue;
      return Error(Reason::kInvalidRequest,
                   "the manifest has a wrong size or checksum for chunk {}",
                   hashes[i].ToString());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Provenance> ProvenanceOf(const v1::Version& version) {
  using google::protobuf::util::TimeUtil;
  const auto is_sane = [](const google::protobuf::Timestamp& time) {
    return time.seconds() >= 0 &&
           time.seconds() <= TimeUtil::kTimestampMaxSeconds &&
           time.nanos() >= 0 && time.nanos() < 1'000'000'000;
  };
  if (version.number() > kMaxImportedNumber || !version.has_create_time() ||
      !is_sane(version.create_time()) || !is_sane(version.expire_time())) {
    return Error(Reason::kInvalidRequest,
                 "the version's number or times are out of range");
  }
  TK_RETURN_IF_ERROR(ValidateMessage(version.message()));
  if (version.author().size() > kMaxWordBytes ||
      Printable(version.author()) != version.author()) {
    return Error(Reason::kInvalidRequest, "{} cannot be the name of a token",
                 Quote(version.author()));
  }
  return Provenance{
      version.number(),
      TimeUtil::TimestampToMicroseconds(version.create_time()),
      version.has_expire_time()
          ? TimeUtil::TimestampToMicroseconds(version.expire_time())
          : kNever,
      version.author(), version.message()};
}

absl::StatusOr<v1::CommitUploadResponse> CommitImport(
    Store& store, const UploadRow& upload,
    const v1::ImportVersionRequest& request,
    absl::FunctionRef<absl::Status(uint64_t)> reserve) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(upload.ref));
  if (upload.part_count != 0 || upload.options.ByteSizeLong() != 0 ||
      !ref.tag.empty()) {
    return Error(
        Reason::kInvalidRequest,
        "an import takes an upload with no tag, files, blobs or options");
  }
  TK_ASSIGN_OR_RETURN(const Provenance provenance,
                      ProvenanceOf(request.version()));
  TK_ASSIGN_OR_RETURN(Manifest manifest,
                      ReadSentManifest(store, upload.space(),
                                       request.manifest_chunks(), reserve));
  TK_RETURN_IF_ERROR(CheckManifest(manifest));
  if (DigestOf(manifest).ToString() != request.version().digest()) {
    return Error(Reason::kInvalidRequest,
                 "the manifest does not match the digest {}",
                 Quote(request.version().digest()));
  }
  TK_RETURN_IF_ERROR(CheckStoredRefs(store, upload.space(), manifest));
  VersionBuilder builder(store, upload, absl::OkStatus);
  TK_ASSIGN_OR_RETURN(builder.annotations(),
                      ParseAnnotations(request.annotations()));
  return builder.CommitInstead(std::move(manifest), {}, provenance);
}

}  // namespace

absl::StatusOr<v1::FindChunksResponse> FindChunks(
    Store& store, const v1::FindChunksRequest& request) {
  TK_ASSIGN_OR_RETURN(const std::vector<Digest> hashes,
                      ParseHashes(request.sha256()));
  TK_ASSIGN_OR_RETURN(const UploadRow upload,
                      LookUpUpload(store, request.upload_id()));
  TK_ASSIGN_OR_RETURN(const FoundChunks rows,
                      LookUpChunks(store, upload.space(), hashes));
  v1::FindChunksResponse out;
  for (const std::optional<ChunkRow>& row : rows)
    out.add_found(row && !row->damaged);
  return out;
}

absl::StatusOr<v1::HoldChunksResponse> HoldChunks(
    Store& store, const v1::HoldChunksRequest& request,
    const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const std::vector<Digest> hashes,
                      ParseHashes(request.sha256()));
  TK_ASSIGN_OR_RETURN(const UploadRow upload,
                      LookUpUpload(store, request.upload_id()));
  TK_ASSIGN_OR_RETURN(FoundChunks rows, HoldForUpload(store, upload, hashes,
                                                      Catalog::Sync::kDurable));
  TK_RETURN_IF_ERROR(
      ChunkReader(store).Confirm(upload.space(), rows, cancel_check));
  v1::HoldChunksResponse response;
  for (uint32_t i = 0; i < rows.size(); ++i) {
    if (!rows[i]) response.add_missing(i);
  }
  return response;
}

absl::StatusOr<v1::ImportVersionResponse> ImportVersion(
    Store& store, const v1::ImportVersionRequest& request,
    absl::FunctionRef<absl::Status(uint64_t bytes)> reserve) {
  TK_ASSIGN_OR_RETURN(UploadRow upload,
                      LookUpUpload(store, request.upload_id()));
  if (!upload.result) {
    const auto result = CommitImport(store, upload, request, reserve);
    // An earlier attempt, on any replica, may have come first.
    TK_ASSIGN_OR_RETURN(upload, LookUpUpload(store, request.upload_id()));
    if (!upload.result) return result.status();
  }
  const v1::Version& made = upload.result->version();
  if (made.digest() != request.version().digest()) {
    return Error(Reason::kUploadClosed,
                 "upload {} is already committed, as another version",
                 Quote(upload.token));
  }
  v1::ImportVersionResponse response;
  *response.mutable_version() = made;
  return response;
}

}  // namespace tensorkeep
