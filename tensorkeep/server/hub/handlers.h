// The handlers of the Hub's routes. endpoints.cc has their paths and rights,
// which are checked before they run. docs/reference/hub.md says what they do.

#ifndef TENSORKEEP_SERVER_HUB_HANDLERS_H_
#define TENSORKEEP_SERVER_HUB_HANDLERS_H_

#include "tensorkeep/server/hub/call.h"

namespace tensorkeep::hub {

using AnswerOr = absl::StatusOr<Answer>;

// tree.cc
AnswerOr GetInfo(Call& call);
AnswerOr GetTree(Call& call);
AnswerOr GetPathsInfo(Call& call);
AnswerOr Preupload(Call& call);

// history.cc
AnswerOr GetRefs(Call& call);
AnswerOr GetCommits(Call& call);
AnswerOr CreateTag(Call& call);
AnswerOr RemoveTag(Call& call);
AnswerOr CreateBranch(Call& call);

// repos.cc
AnswerOr WhoAmI(Call& call);
AnswerOr SearchModels(Call& call);
AnswerOr CreateRepo(Call& call);
AnswerOr DeleteRepo(Call& call);
AnswerOr CheckAccess(Call& call);

// downloads.cc: for GET and HEAD.
AnswerOr GetFile(Call& call);
AnswerOr GetTensor(Call& call);

// transfers.cc: the bytes of large files, which arrive before their commit.
AnswerOr GrantXet(Call& call);
AnswerOr PutXorb(Call& call);
AnswerOr PutXetShard(Call& call);
AnswerOr GrantLfs(Call& call);
AnswerOr PutLfsObject(Call& call);

// commits.cc
AnswerOr Commit(Call& call);

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_HANDLERS_H_
