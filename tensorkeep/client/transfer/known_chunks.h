// Finding the chunks of an upload that the namespace has already.

#ifndef TENSORKEEP_CLIENT_TRANSFER_KNOWN_CHUNKS_H_
#define TENSORKEEP_CLIENT_TRANSFER_KNOWN_CHUNKS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/client/transfer/jobs.h"
#include "tensorkeep/client/transfer/part.h"

namespace tensorkeep::client {

inline constexpr size_t kMaxChunksToFind = 1024;

// For each chunk, its hash if the server has it already. Small chunks are not
// looked up, since sending them costs less; nor are those of a remote file,
// which would then be fetched twice.
absl::StatusOr<std::vector<std::optional<Digest>>> FindKnown(
    Operation& operation, const std::string& upload_id,
    std::span<const Part> parts, std::span<const PartRange> chunks);

// Whether the server has any of a sample of the chunks. Hashing them all would
// take as long as sending them over a fast link.
absl::StatusOr<bool> SomeAreKnown(Operation& operation,
                                  const std::string& upload_id,
                                  std::span<const Part> parts,
                                  std::span<const PartRange> missing);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_KNOWN_CHUNKS_H_
