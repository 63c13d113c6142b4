// Explains why a version has no tensors, or not all of its weights decoded. All
// functions are pure, and take a manifest that was fetched with no selectors.

#ifndef TENSORKEEP_CLIENT_TRANSFER_CONTENTS_H_
#define TENSORKEEP_CLIENT_TRANSFER_CONTENTS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tensorkeep/client/types.h"

namespace tensorkeep::client {

// kSetNotFound, saying why, if it lists no blob.
absl::Status CheckHasBlobs(const Manifest& manifest);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_CONTENTS_H_
