// Sends the bytes of an upload, on parallel streams.

#ifndef TENSORKEEP_CLIENT_TRANSFER_SEND_H_
#define TENSORKEEP_CLIENT_TRANSFER_SEND_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/client/transfer/jobs.h"
#include "tensorkeep/client/transfer/part.h"

namespace tensorkeep::client {

// Sends each of `heads` on its own stream, without retries. Once a head is
// durable, its size is stored in `sent[part]`.
absl::Status SendHeads(Operation& operation, const std::string& upload_id,
                       std::span<const Part> parts,
                       std::span<const PartRange> heads,
                       std::span<uint64_t> sent);

// The ranges that follow the first `sent[part]` bytes of each part.
std::vector<PartRange> AfterHeads(std::span<const Part> parts,
                                  std::span<const uint64_t> sent);

// What the server says is not durable yet.
absl::StatusOr<std::vector<PartRange>> FetchMissing(
    Operation& operation, const std::string& upload_id,
    std::span<const Part> parts);

// Makes what is `missing` of the declared `parts` durable, on parallel streams.
// It cites the chunks that the namespace has, and compresses for a slow link.
// After a transient failure it sends only what the server says is missing.
absl::Status SendParts(Operation& operation, const std::string& upload_id,
                       std::span<const Part> parts,
                       std::vector<PartRange> missing);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_SEND_H_
