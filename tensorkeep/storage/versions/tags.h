// Tags and their history. Each function that takes a request implements the
// API's method of its name. A tag exists only while its version is live: it
// vanishes with a deleted one, and returns with it.

#ifndef TENSORKEEP_STORAGE_VERSIONS_TAGS_H_
#define TENSORKEEP_STORAGE_VERSIONS_TAGS_H_

#include <cstdint>
#include <string>

#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/manage.pb.h"

namespace tensorkeep {

// Puts a valid tag on a version that is being written, by that one's author and
// with its message. It checks no protection.
void TagNewVersion(Transaction& txn, const VersionRow& version,
                   const std::string& tag);

// These three fail with kTagConflict if the tag is not where it is expected,
// as protection.h says, and the first with kVersionExpires.
absl::StatusOr<v1::SetTagResponse> SetTag(Store& store,
                                          const v1::SetTagRequest& request,
                                          const Caller& caller = {});
absl::StatusOr<v1::DeleteTagResponse> DeleteTag(
    Store& store, const v1::DeleteTagRequest& request,
    const Caller& caller = {});
absl::StatusOr<v1::UndoTagResponse> UndoTag(Store& store,
                                            const v1::UndoTagRequest& request,
                                            const Caller& caller = {});

absl::StatusOr<v1::ListTagsResponse> ListTags(
    Store& store, const v1::ListTagsRequest& request);
absl::StatusOr<v1::ListTagMovesResponse> ListTagMoves(
    Store& store, const v1::ListTagMovesRequest& request);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_TAGS_H_
