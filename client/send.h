// The bulk of an upload.

#ifndef TENSORKEEP_CLIENT_SEND_H_
#define TENSORKEEP_CLIENT_SEND_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "tensorkeep/client/operation.h"
#include "tensorkeep/client/part.h"

namespace tensorkeep::client {

// Makes every byte of the declared `parts` durable, on parallel streams. After
// a transient failure it sends only what the server says is missing.
absl::Status SendParts(Operation& operation, const std::string& upload_id,
                       std::span<const Part> parts);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_SEND_H_
