// Derives a version from another by replacing some of its blobs.

#ifndef TENSORKEEP_SERVER_FORMATS_DERIVATION_H_
#define TENSORKEEP_SERVER_FORMATS_DERIVATION_H_

#include <string>
#include <vector>

#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/server/formats/decode_memory.h"
#include "tensorkeep/storage/ingest/version_builder.h"
#include "tensorkeep/storage/versions/manifest_index.h"

namespace tensorkeep {

// Loads the version that `ref` derives from. kVersionNotFound, kSetNotFound, or
// kInvalidRequest if it is in another namespace, which cannot share chunks.
absl::StatusOr<std::shared_ptr<const ManifestIndex>> LoadBase(
    Store& store, const std::string& ref, const v1::Derivation& from);

// Commits an upload that has `derive_from`, once `builder` has its decoded
// files. No unchanged tensor is copied. Fails as LoadBase and Registry::Encode
// do, as ApplyEdits does, or with kBlobNotFound for a blob that replaces none.
// After kTagConflict, another write came first, and it may be tried again.
absl::StatusOr<v1::CommitUploadResponse> CommitDerived(
    Store& store, const Registry& registry, const UploadRow& upload,
    VersionBuilder& builder, const ReserveMemory& reserve,
    std::vector<std::string> notices);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_FORMATS_DERIVATION_H_
