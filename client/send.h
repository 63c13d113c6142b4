// The bulk of an upload.

#ifndef TENSORKEEP_CLIENT_SEND_H_
#define TENSORKEEP_CLIENT_SEND_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "tensorkeep/client/jobs.h"
#include "tensorkeep/client/operation.h"
#include "tensorkeep/client/part.h"

namespace tensorkeep::client {

// Makes each of `heads` durable, on a stream of its own, and then puts its size
// in `sent`, by part. It tries only once.
absl::Status SendHeads(Operation& operation, const std::string& upload_id,
                       std::span<const Part> parts,
                       std::span<const Extent> heads, std::span<uint64_t> sent);

// Makes every byte of the declared `parts` durable, on parallel streams; `sent`
// has the size of each one's head that already is. After a transient failure it
// sends only what the server says is missing.
absl::Status SendParts(Operation& operation, const std::string& upload_id,
                       std::span<const Part> parts,
                       std::span<const uint64_t> sent);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_SEND_H_
