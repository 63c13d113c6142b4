#include "tensorkeep/storage/ingest/promotion.h"

#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/annotation_table.h"
#include "tensorkeep/storage/ingest/imports.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/ingest/version_builder.h"
#include "tensorkeep/storage/ingest/write_pipeline.h"
#include "tensorkeep/storage/model/batches.h"

namespace tensorkeep {
namespace {

constexpr size_t kChunksPerPromotionStep = 1024;

absl::Status CopyMissingChunks(Store& store, VersionReader& source,
                               const UploadRow& upload,
                               const CancelCheck& cancel_check) {
  std::vector<ChunkRef> chunks;
  absl::flat_hash_set<Digest> seen;
  source.indexed().manifest().ForEachChunk([&](const ChunkRef& chunk) {
    if (seen.insert(chunk.hash).second) chunks.push_back(chunk);
  });
  WritePipeline pipeline(store, upload);
  for (const auto some :
       BatchesOf(std::span(chunks), kChunksPerPromotionStep)) {
    v1::HoldChunksRequest request;
    request.set_upload_id(upload.token);
    for (const ChunkRef& chunk : some)
      request.add_sha256(std::string(chunk.hash.bytes()));
    TK_ASSIGN_OR_RETURN(const v1::HoldChunksResponse held,
                        HoldChunks(store, request, cancel_check));
    for (int next = 0; next < held.missing_size(); ++next) {
      TK_RETURN_IF_ERROR(cancel_check());
      const auto list = [&](ReadAhead::Window& window) {
        for (int i = next; i < held.missing_size(); ++i) {
          if (!window.Add(some[held.missing(i)])) return;
        }
      };
      TK_ASSIGN_OR_RETURN(
          Bytes bytes,
          About("version", source.indexed().version().ref(),
                source.ReadChunk(some[held.missing(next)], some.data(), list)));
      TK_RETURN_IF_ERROR(pipeline.Add(std::move(bytes), std::nullopt));
    }
  }
  return pipeline.Flush();
}

absl::Status CommitPromotion(Store& store, VersionReader& source,
                             const UploadRow& upload,
                             const CancelCheck& cancel_check) {
  TK_RETURN_IF_ERROR(CopyMissingChunks(store, source, upload, cancel_check));
  const VersionRow& version = source.indexed().version();
  TK_ASSIGN_OR_RETURN(
      Annotations annotations,
      store.catalog().Query(AnnotationsOf, version.model, version.number));
  VersionBuilder builder(store, upload, cancel_check);
  builder.annotations().notes = std::move(annotations.notes);
  builder.SetSource(version);
  return builder.CommitInstead(source.indexed().manifest(), {}).status();
}

}  // namespace

absl::StatusOr<v1::PromoteResponse> PromoteVersion(
    Store& store, VersionReader& source, const v1::PromoteRequest& request,
    const Caller& caller, const CancelCheck& cancel_check) {
  const VersionRow& version = source.indexed().version();
  v1::BeginUploadRequest begin;
  begin.set_ref(request.to());
  begin.set_idempotency_key(request.idempotency_key());
  begin.mutable_options()->set_message(request.message());
  begin.mutable_options()->add_parents(version.ReadRef());
  TK_ASSIGN_OR_RETURN(const v1::BeginUploadResponse begun,
                      BeginUpload(store, begin, caller, &version));
  TK_ASSIGN_OR_RETURN(UploadRow upload, LookUpUpload(store, begun.upload_id()));
  absl::Status status;
  if (!upload.result) {
    status = CommitPromotion(store, source, upload, cancel_check);
    // An earlier attempt, on any replica, may have come first.
    TK_ASSIGN_OR_RETURN(upload, LookUpUpload(store, begun.upload_id()));
  }
  if (upload.result) {
    v1::PromoteResponse response;
    *response.mutable_version() = upload.result->version();
    return response;
  }
  // What was copied counts against the quota, so it stays only for a retry.
  const bool retried = absl::IsUnavailable(status) ||
                       absl::IsCancelled(status) ||
                       ReasonOf(status) == Reason::kOverloaded;
  if (!retried) {
    v1::AbortUploadRequest abort;
    abort.set_upload_id(upload.token);
    AbortUpload(store, abort).IgnoreError();
  }
  return status;
}

}  // namespace tensorkeep
