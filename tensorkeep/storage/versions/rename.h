// Giving a model another name.

#ifndef TENSORKEEP_STORAGE_VERSIONS_RENAME_H_
#define TENSORKEEP_STORAGE_VERSIONS_RENAME_H_

#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/registry.pb.h"

namespace tensorkeep {

inline constexpr int64_t kMaxRenamedVersions = 100'000;

// Implements the API's Rename, in one transaction. kModelExists if the new name
// has versions or other rules, or has had the same numbers for others.
// kModelInUse while an upload to the model, or from it, is open.
// kPermissionDenied unless the caller could move each protected tag, and is an
// admin if either name has a rule of its own.
absl::StatusOr<v1::RenameResponse> RenameModel(Store& store,
                                               const v1::RenameRequest& request,
                                               const Caller& caller);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_RENAME_H_
