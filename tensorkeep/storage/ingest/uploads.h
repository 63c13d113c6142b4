// Beginning, inspecting and aborting uploads. Each function implements the
// API's method of its name. An upload's bytes go through UploadWriter, and its
// commit through VersionBuilder.
//
// No BlobInfo here may have `continues_lod`: the caller joins those first.

#ifndef TENSORKEEP_STORAGE_INGEST_UPLOADS_H_
#define TENSORKEEP_STORAGE_INGEST_UPLOADS_H_

#include <string>

#include <span>
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/scope.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep {

// `source` is the version that the upload will be a copy of, if any.
absl::StatusOr<v1::BeginUploadResponse> BeginUpload(
    Store& store, const v1::BeginUploadRequest& request,
    const Caller& caller = {}, const VersionRow* source = nullptr);

// Declares all of one message, or none.
absl::Status ExtendUpload(Store& store, const v1::ExtendUploadRequest& request);

absl::StatusOr<UploadRow> LookUpUpload(Store& store,
                                       const std::string& upload_id);

absl::StatusOr<bool> DeclaresFile(Store& store, const std::string& upload_id,
                                  std::string_view path);

// As LookUpUpload, for one that is about to be used: it renews a lease that has
// run down. kUploadClosed if it is committed.
absl::StatusOr<UploadRow> UseUpload(Store& store, const std::string& upload_id);

// Renews the upload, and holds those chunks that its namespace has and does not
// know to be damaged. Returns their rows.
absl::StatusOr<FoundChunks> HoldForUpload(Store& store, const UploadRow& upload,
                                          std::span<const Digest> hashes,
                                          Catalog::Sync sync);
absl::StatusOr<v1::GetUploadResponse> GetUpload(
    Store& store, const v1::GetUploadRequest& request);
absl::StatusOr<v1::ListUploadsResponse> ListUploads(
    Store& store, const v1::ListUploadsRequest& request, const Scope& scope);

// kUploadClosed if it is committed. The collector frees its space.
absl::StatusOr<v1::AbortUploadResponse> AbortUpload(
    Store& store, const v1::AbortUploadRequest& request);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_UPLOADS_H_
