// What a manifest lists: a model, or the reason why there is none. All
// functions are pure.

#ifndef TENSORKEEP_CLIENT_TRANSFER_CONTENTS_H_
#define TENSORKEEP_CLIENT_TRANSFER_CONTENTS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tensorkeep/client/types.h"

namespace tensorkeep::client {

// kSetNotFound, saying why, if it was fetched with no selectors and lists no
// blob.
absl::Status CheckHasBlobs(const Manifest& manifest);

// The model that a manifest lists, with a buffer for each blob. A blob that is
// tied to an earlier one takes that one's buffer instead of its own.
absl::StatusOr<Model> AssembleModel(Manifest manifest,
                                    std::vector<Buffer> buffers);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_CONTENTS_H_
