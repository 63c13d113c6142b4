// Stores a draft by way of an ordinary upload.

#ifndef TENSORKEEP_SERVER_HUB_DRAFT_UPLOAD_H_
#define TENSORKEEP_SERVER_HUB_DRAFT_UPLOAD_H_

#include <string>
#include "tensorkeep/server/hub/draft.h"

namespace tensorkeep::hub {

// Writes the new files, cites the chunks of the others without reading them,
// and commits on the draft's parent. It uses up the draft's sources. If
// `unfinished` is not empty, it says why the files are not yet a model. Fails
// as Committer::Amend does, and then leaves no upload open.
absl::StatusOr<v1::CommitUploadResponse> StoreDraft(
    Call& call, Draft& draft, const v1::WriteOptions& options,
    std::string unfinished);

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_DRAFT_UPLOAD_H_
