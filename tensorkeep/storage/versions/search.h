// Finds versions by what is known of them.

#ifndef TENSORKEEP_STORAGE_VERSIONS_SEARCH_H_
#define TENSORKEEP_STORAGE_VERSIONS_SEARCH_H_

#include "tensorkeep/storage/model/scope.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/registry.pb.h"

namespace tensorkeep {

// Implements the API's FindVersions. It walks the index of the filter that the
// fewest versions pass, and holds each of those against the other filters.
// Whoever calls it has checked that the caller may read the `parent`.
absl::StatusOr<v1::FindVersionsResponse> FindVersions(
    Store& store, const v1::FindVersionsRequest& request, const Scope& scope);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_SEARCH_H_
